export const sentryOptions = {
  dsn: process.env.NEXT_PUBLIC_SENTRY_DSN,
  // The DSN is fixed at build time, so a test server cannot blank it.
  enabled: process.env.TEST_IDENTITY !== "1",
  // By default a report would also carry what users typed, and their cookies.
  dataCollection: { userInfo: false, cookies: false, httpBodies: [], databaseQueryData: false, stackFrameVariables: false },
};
