import { route } from "@/lib/api/route";
import { openPortal } from "@/lib/billing";

export const POST = route({}, ({ user, request }) => openPortal(user, request));
