"use client";

import { FormError } from "@/components/form-error";
import { Button } from "@/components/ui/button";
import { type PlanId, plans } from "@/config/plans";
import { useApi } from "@/lib/api/use-api";

/** Opens Stripe's checkout for `plan`, or with none its customer portal. */
export function BillingButton({ plan, disabled }: { plan?: PlanId; disabled: boolean }) {
  const { send, pending, error } = useApi();

  async function open() {
    const result = await send<{ url: string }>("POST", plan ? "/api/billing/checkout" : "/api/billing/portal", { plan });
    if (result.ok) window.location.assign(result.data.url);
  }

  return (
    <div>
      <Button className="w-full" variant={plan ? "default" : "outline"} disabled={disabled || pending} onClick={open}>
        {plan ? `Upgrade to ${plans[plan].name}` : "Manage billing"}
      </Button>
      <FormError message={error} />
    </div>
  );
}
