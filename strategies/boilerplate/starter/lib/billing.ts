import Stripe from "stripe";
import { type PlanId, planIds, plans } from "@/config/plans";
import { ApiError } from "@/lib/api/response";
import { env } from "@/lib/env";
import { db } from "@/lib/mongodb";
import type { User } from "@/lib/types";

export const BILLING_VARIABLES = [
  "STRIPE_SECRET_KEY",
  "STRIPE_WEBHOOK_SECRET",
  ...planIds.flatMap((id) => plans[id].priceVariable ?? []),
];

/** `past_due` keeps its plan while Stripe retries the card. */
const PAYING: Stripe.Subscription.Status[] = ["active", "trialing", "past_due"];

function stripe(): Stripe {
  // The acceptance tests answer in Stripe's place, on this loopback port.
  const port = process.env.TEST_STRIPE_PORT;
  return new Stripe(env("STRIPE_SECRET_KEY"), port ? { host: "127.0.0.1", port, protocol: "http" } : {});
}

async function customerOf(user: User): Promise<string> {
  const { accounts } = await db();
  const account = await accounts.findOne({ _id: user.id });
  if (account) return account.stripeCustomerId;
  const { id } = await stripe().customers.create({ metadata: { userId: user.id } }, { idempotencyKey: `customer-${user.id}` });
  await accounts.updateOne({ _id: user.id }, { $setOnInsert: { plan: "free", stripeCustomerId: id } }, { upsert: true });
  return id;
}

function billingPage(request: Request): string {
  return new URL("/billing", request.headers.get("origin") ?? request.url).href;
}

export async function startCheckout(user: User, plan: PlanId, request: Request): Promise<{ url: string | null }> {
  const { priceVariable } = plans[plan];
  if (!priceVariable) throw new ApiError("invalid", "That plan needs no payment.");
  if (user.plan !== "free") throw new ApiError("conflict", "You already subscribe. Change your plan under Manage billing.");
  const price = env(priceVariable);
  // Without the webhook a customer would pay and never get the plan.
  env("STRIPE_WEBHOOK_SECRET");
  const { url } = await stripe().checkout.sessions.create({
    mode: "subscription",
    customer: await customerOf(user),
    line_items: [{ price, quantity: 1 }],
    success_url: `${billingPage(request)}?paid=1`,
    cancel_url: billingPage(request),
  });
  return { url };
}

export async function openPortal(user: User, request: Request): Promise<{ url: string }> {
  const customer = await customerOf(user);
  const { url } = await stripe().billingPortal.sessions.create({ customer, return_url: billingPage(request) });
  return { url };
}

/** Events arrive late, twice and out of order, so one only prompts us to ask Stripe how things stand. */
async function syncPlan(customer: string): Promise<void> {
  const { data } = await stripe().subscriptions.list({ customer, limit: 100 });
  const prices = data.filter(({ status }) => PAYING.includes(status)).flatMap(({ items }) => items.data.map(({ price }) => price.id));
  const plan = planIds.findLast((id) => {
    const { priceVariable } = plans[id];
    return priceVariable && prices.includes(env(priceVariable));
  });
  await (await db()).accounts.updateOne({ stripeCustomerId: customer }, { $set: { plan: plan ?? "free" } });
}

export async function handleWebhook(request: Request): Promise<{ received: true }> {
  const secret = env("STRIPE_WEBHOOK_SECRET");
  const event = await stripe()
    .webhooks.constructEventAsync(await request.text(), request.headers.get("stripe-signature") ?? "", secret)
    .catch(() => Promise.reject(new ApiError("invalid", "The signature does not match.")));
  if (event.type.startsWith("customer.subscription.")) {
    await syncPlan((event.data.object as Stripe.Subscription).customer as string);
  }
  return { received: true };
}
