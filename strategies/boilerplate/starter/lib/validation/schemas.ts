import { z } from "zod";
import { planIds } from "@/config/plans";

// Users read these messages, so write them as sentences.

export const idParams = z.object({ id: z.string().regex(/^[0-9a-f]{24}$/, "That is not an id.") });

export const checkoutInput = z.object({ plan: z.enum(planIds, "Choose one of the plans.") });

export const noteInput = z.object({
  text: z.string("Write something first.").trim().min(1, "Write something first.").max(500, "Keep it to 500 characters."),
});
