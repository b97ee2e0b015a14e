import { auth } from "@clerk/nextjs/server";
import { cookies, headers } from "next/headers";
import { redirect } from "next/navigation";
import { cache } from "react";
import { TEST_USER_COOKIE, TEST_USER_NAME, testIdentityAllowed } from "@/lib/auth/test-identity";
import { CLERK_VARIABLES, DATABASE_VARIABLES, missing, NotConfigured } from "@/lib/env";
import { db } from "@/lib/mongodb";
import type { User } from "@/lib/types";

export async function usesTestIdentity(): Promise<boolean> {
  return testIdentityAllowed(await headers());
}

/** The variables that must still be set before anyone can sign in. */
export async function missingForSignIn(): Promise<string[]> {
  return missing((await usesTestIdentity()) ? DATABASE_VARIABLES : [...CLERK_VARIABLES, ...DATABASE_VARIABLES]);
}

async function userId(): Promise<string | null> {
  if (!(await usesTestIdentity())) return (await auth()).userId;
  const name = (await cookies()).get(TEST_USER_COOKIE)?.value ?? "";
  // The prefix keeps test users apart from Clerk's, even in one database.
  return TEST_USER_NAME.test(name) ? `test_${name}` : null;
}

export const currentUser = cache(async (): Promise<User | null> => {
  const unset = await missingForSignIn();
  if (unset.length > 0) throw new NotConfigured(unset);
  const id = await userId();
  if (!id) return null;
  const account = await (await db()).accounts.findOne({ _id: id });
  return { id, plan: account?.plan ?? "free" };
});

/** The first line of every signed-in page. A layout cannot guard its pages: they render beside it. */
export async function requireUser(): Promise<User> {
  if ((await missingForSignIn()).length > 0) redirect("/setup");
  return (await currentUser()) ?? redirect("/sign-in");
}
