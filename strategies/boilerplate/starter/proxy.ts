import { clerkMiddleware } from "@clerk/nextjs/server";
import { type NextFetchEvent, type NextRequest, NextResponse } from "next/server";
import { CLERK_VARIABLES, missing } from "@/lib/env";

const clerk = clerkMiddleware();

/** Only reads Clerk's session. Pages guard themselves with `requireUser`, and routes with `route`. */
export default function proxy(request: NextRequest, event: NextFetchEvent) {
  return missing(CLERK_VARIABLES).length > 0 ? NextResponse.next() : clerk(request, event);
}

export const config = { matcher: ["/((?!_next/|icon.svg|api/health|api/webhooks/).*)"] };
