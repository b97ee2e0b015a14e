import Link from "next/link";
import { PlanCards } from "@/components/features/billing/plan-cards";
import { PageHeading } from "@/components/page-heading";
import { Button } from "@/components/ui/button";
import { plans } from "@/config/plans";

export const metadata = { title: "Pricing" };

export default function Pricing() {
  return (
    <div className="page max-w-3xl space-y-12 py-20 text-center">
      <PageHeading eyebrow="Pricing" title="Start free. Pay when you need more.">
        If you stop paying, you keep everything that you made.
      </PageHeading>
      <PlanCards
        action={(plan) => (
          <Button asChild variant={plan === "free" ? "outline" : "default"}>
            {plan === "free" ? <Link href="/dashboard">Start for free</Link> : <Link href="/billing">Get {plans[plan].name}</Link>}
          </Button>
        )}
      />
    </div>
  );
}
