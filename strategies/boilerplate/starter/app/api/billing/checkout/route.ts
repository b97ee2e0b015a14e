import { route } from "@/lib/api/route";
import { startCheckout } from "@/lib/billing";
import { checkoutInput } from "@/lib/validation/schemas";

export const POST = route({ body: checkoutInput }, ({ user, body, request }) => startCheckout(user, body.plan, request));
