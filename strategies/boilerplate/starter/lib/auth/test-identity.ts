export const TEST_USER_COOKIE = "test-user";
export const TEST_USER_NAME = /^[\w-]{1,64}$/;

/** Any one of these marks the app as deployed, or as having real users. */
const DEPLOYED = ["VERCEL", "VERCEL_ENV", "NETLIFY", "AWS_LAMBDA_FUNCTION_NAME", "CLERK_SECRET_KEY"];
const LOOPBACK = /^(localhost|127\.0\.0\.1|\[::1\])(:\d+)?$/;

/**
 * Whether a cookie alone may say who the user is. It must be asked for, and is refused even then on a
 * hosting platform, beside a Clerk key, or for a request that is not addressed to this machine.
 */
export function testIdentityAllowed(headers: Headers, env: Record<string, string | undefined> = process.env): boolean {
  const host = headers.get("host") ?? "";
  return (
    env.TEST_IDENTITY === "1" &&
    !DEPLOYED.some((name) => env[name]) &&
    LOOPBACK.test(host) &&
    LOOPBACK.test(headers.get("x-forwarded-host") ?? host)
  );
}
