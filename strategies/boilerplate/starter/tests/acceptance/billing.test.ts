import { createHmac, randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { afterAll, beforeAll, expect, inject, test } from "vitest";
import type { User } from "@/lib/types";
import { newUser, visitor } from "@/tests/support/client";

// A stand-in for the four Stripe calls that the app makes.
const statusOf = new Map<string, string>();
let checkout = new URLSearchParams();

const stripe = createServer(async (request, response) => {
  const { pathname, searchParams } = new URL(request.url ?? "", "http://localhost");
  const form = new URLSearchParams(await text(request));
  if (pathname === "/v1/checkout/sessions") checkout = form;
  const status = statusOf.get(searchParams.get("customer") ?? "");
  const answers: Record<string, object> = {
    "/v1/customers": { id: `cus_${randomUUID()}` },
    "/v1/checkout/sessions": { url: "http://localhost/checkout" },
    "/v1/billing_portal/sessions": { url: "http://localhost/portal" },
    "/v1/subscriptions": { data: status ? [{ status, items: { data: [{ price: { id: "stand-in-price" } }] } }] : [] },
  };
  response.end(JSON.stringify(answers[pathname]));
});

beforeAll(async () => void (await once(stripe.listen(inject("stripePort"), "127.0.0.1"), "listening")));
afterAll(() => void stripe.close());

async function subscriber() {
  const user = newUser();
  expect((await user.api("POST", "/api/billing/checkout", { plan: "pro" })).data).toEqual({ url: "http://localhost/checkout" });
  expect(checkout.get("line_items[0][price]")).toBe("stand-in-price");
  const customer = checkout.get("customer") ?? "";
  return {
    user,
    plan: async () => (await user.api<User>("GET", "/api/account")).data.plan,
    async notify(status: string, secret = "stand-in-secret") {
      statusOf.set(customer, status);
      const event = { object: "event", type: "customer.subscription.updated", data: { object: { customer } } };
      const time = Math.floor(Date.now() / 1000);
      const signature = createHmac("sha256", secret).update(`${time}.${JSON.stringify(event)}`).digest("hex");
      return (await visitor({ "Stripe-Signature": `t=${time},v1=${signature}` }).api("POST", "/api/webhooks/stripe", event)).status;
    },
  };
}

test("the plan follows the subscription", async () => {
  const { notify, plan } = await subscriber();
  for (const [status, expected] of [["incomplete", "free"], ["active", "pro"], ["past_due", "pro"], ["unpaid", "free"]]) {
    expect([await notify(status), await plan()], status).toEqual([200, expected]);
  }
});

test("an event with a wrong signature changes nothing", async () => {
  const { notify, plan } = await subscriber();
  expect([await notify("active", "another-secret"), await plan()]).toEqual([400, "free"]);
});

test("a subscriber gets the portal, and no second checkout", async () => {
  const { notify, user } = await subscriber();
  await notify("active");
  expect((await user.api("POST", "/api/billing/checkout", { plan: "pro" })).status).toBe(409);
  expect((await user.api("POST", "/api/billing/portal")).data).toEqual({ url: "http://localhost/portal" });
});
