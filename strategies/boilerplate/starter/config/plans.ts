/** What plans limit, and what users call it. The pricing and billing pages list each one. */
export const resources = { notes: "notes" };

export type Resource = keyof typeof resources;
export type PlanId = "free" | "pro";

export interface Plan {
  name: string;
  summary: string;
  /** Shown only: Stripe charges the price that `priceVariable` names. */
  dollarsPerMonth: number;
  priceVariable?: string;
  limits: Record<Resource, number>;
  perks: string[];
}

export const plans: Record<PlanId, Plan> = {
  free: {
    name: "Free",
    summary: "Everything you need to begin.",
    dollarsPerMonth: 0,
    limits: { notes: 10 },
    perks: ["Works on every device", "No card needed"],
  },
  pro: {
    name: "Pro",
    summary: "For when it becomes part of your day.",
    dollarsPerMonth: 8,
    priceVariable: "STRIPE_PRICE_PRO",
    limits: { notes: 1000 },
    perks: ["Everything in Free", "Cancel at any time"],
  },
};

export const planIds = Object.keys(plans) as PlanId[];
export const resourceIds = Object.keys(resources) as Resource[];
