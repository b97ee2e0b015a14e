import { ClerkProvider } from "@clerk/nextjs";
import type { ReactNode } from "react";

/** Wraps only Clerk's own users, so that the public pages stay static and need no key. */
export function AuthProvider({ children }: { children: ReactNode }) {
  return (
    <ClerkProvider signInUrl="/sign-in" signInFallbackRedirectUrl="/dashboard" signUpFallbackRedirectUrl="/dashboard" telemetry={false}>
      {children}
    </ClerkProvider>
  );
}
