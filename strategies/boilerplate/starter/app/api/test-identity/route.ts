import { cookies } from "next/headers";
import { notFound, redirect } from "next/navigation";
import type { NextRequest } from "next/server";
import { TEST_USER_COOKIE, TEST_USER_NAME, testIdentityAllowed } from "@/lib/auth/test-identity";

/** `?user=NAME` signs a browser in and goes on to `next`, or the dashboard. With no name, it signs out. */
export async function GET({ headers, nextUrl }: NextRequest): Promise<never> {
  if (!testIdentityAllowed(headers)) notFound();
  const name = nextUrl.searchParams.get("user") ?? "";
  const next = nextUrl.searchParams.get("next") ?? "";
  const jar = await cookies();
  if (!TEST_USER_NAME.test(name)) {
    jar.delete(TEST_USER_COOKIE);
    redirect("/sign-in");
  }
  jar.set(TEST_USER_COOKIE, name, { httpOnly: true, sameSite: "lax" });
  redirect(/^\/\w/.test(next) ? next : "/dashboard");
}
