import { BillingButton } from "@/components/features/billing/billing-button";
import { PlanCards } from "@/components/features/billing/plan-cards";
import { PageHeading } from "@/components/page-heading";
import { Button } from "@/components/ui/button";
import { Card } from "@/components/ui/card";
import { type PlanId, plans, resourceIds, resources } from "@/config/plans";
import { requireUser } from "@/lib/auth";
import { BILLING_VARIABLES } from "@/lib/billing";
import { missing } from "@/lib/env";
import { usage } from "@/lib/limits";

export const metadata = { title: "Billing" };

export default async function Billing({ searchParams }: { searchParams: Promise<{ paid?: string }> }) {
  const user = await requireUser();
  const { name, limits } = plans[user.plan];
  const used = await Promise.all(resourceIds.map(async (id) => `${await usage(user, id)} of ${limits[id]} ${resources[id]}`));
  const unset = missing(BILLING_VARIABLES);
  const confirming = Boolean((await searchParams).paid) && user.plan === "free";
  const disabled = unset.length > 0 || confirming;

  function action(plan: PlanId) {
    if (user.plan !== "free") return <BillingButton disabled={disabled} />;
    if (plan !== "free") return <BillingButton plan={plan} disabled={disabled} />;
    return (
      <Button variant="outline" disabled>
        Your plan
      </Button>
    );
  }

  return (
    <>
      <PageHeading title="Billing">
        You are on the {name} plan, using {used.join(" and ")}.
      </PageHeading>
      {disabled && (
        <Card role="status" className="bg-muted py-4 text-sm shadow-none">
          {confirming ? "Your payment is being confirmed. Reload in a moment." : `Payments are not set up yet. Set ${unset.join(", ")}.`}
        </Card>
      )}
      <PlanCards action={action} />
    </>
  );
}
