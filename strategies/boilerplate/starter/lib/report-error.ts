/** Logs an unexpected error, and sends it to Sentry if the app was built with a DSN. */
export async function reportError(error: unknown): Promise<void> {
  console.error(error);
  if (process.env.NEXT_PUBLIC_SENTRY_DSN) {
    const sentry = await import("@sentry/nextjs");
    sentry.captureException(error);
    // A serverless function may be frozen as soon as it has answered.
    await sentry.flush(2000);
  }
}
