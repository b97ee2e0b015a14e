import type { Instrumentation } from "next";
import { sentryOptions } from "@/config/sentry";

export async function register(): Promise<void> {
  if (process.env.NEXT_PUBLIC_SENTRY_DSN) {
    (await import("@sentry/nextjs")).init(sentryOptions);
  }
}

export const onRequestError: Instrumentation.onRequestError = async (...details) => {
  if (process.env.NEXT_PUBLIC_SENTRY_DSN) (await import("@sentry/nextjs")).captureRequestError(...details);
};
