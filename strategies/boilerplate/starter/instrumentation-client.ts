import { sentryOptions } from "@/config/sentry";

if (process.env.NEXT_PUBLIC_SENTRY_DSN) {
  void import("@sentry/nextjs").then((sentry) => sentry.init(sentryOptions));
}
