import { Check } from "lucide-react";
import type { ReactNode } from "react";
import { Card } from "@/components/ui/card";
import { type PlanId, planIds, plans, resourceIds, resources } from "@/config/plans";
import { cn } from "@/lib/utils";

export function PlanCards({ action }: { action: (plan: PlanId) => ReactNode }) {
  return (
    <div className="grid gap-5 text-left sm:auto-cols-fr sm:grid-flow-col">
      {planIds.map((id) => {
        const { name, summary, dollarsPerMonth, limits, perks } = plans[id];
        const allowances = resourceIds.map((resource) => `Up to ${limits[resource].toLocaleString("en")} ${resources[resource]}`);
        return (
          <Card key={id} className={cn("flex flex-col p-8", dollarsPerMonth > 0 && "border-primary ring-4 ring-accent")}>
            <h2 className="text-lg">{name}</h2>
            <p className="mt-1 text-sm text-muted-foreground">{summary}</p>
            <p className="mt-6 text-sm text-muted-foreground">
              <span className="text-5xl font-semibold tracking-tight text-foreground">${dollarsPerMonth}</span> a month
            </p>
            <ul className="my-8 grow space-y-3 text-sm">
              {[...allowances, ...perks].map((line) => (
                <li key={line} className="flex items-center gap-3">
                  <Check className="size-4 shrink-0 text-primary" />
                  {line}
                </li>
              ))}
            </ul>
            {action(id)}
          </Card>
        );
      })}
    </div>
  );
}
