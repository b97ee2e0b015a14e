import { respond } from "@/lib/api/response";
import { handleWebhook } from "@/lib/billing";

/** Public: Stripe's signature stands in for a user. */
export const POST = (request: Request) => respond(() => handleWebhook(request));
