import type { Instrumentation } from "next";

export async function register(): Promise<void> {
  if (process.env.NEXT_PUBLIC_SENTRY_DSN) {
    (await import("@sentry/nextjs")).init({ dsn: process.env.NEXT_PUBLIC_SENTRY_DSN });
  }
}

export const onRequestError: Instrumentation.onRequestError = async (...details) => {
  if (process.env.NEXT_PUBLIC_SENTRY_DSN) (await import("@sentry/nextjs")).captureRequestError(...details);
};
