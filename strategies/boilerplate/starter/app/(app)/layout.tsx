import { UserButton } from "@clerk/nextjs";
import type { ReactNode } from "react";
import { AuthProvider } from "@/components/auth-provider";
import { SiteHeader } from "@/components/site-header";
import { Badge } from "@/components/ui/badge";
import { Button } from "@/components/ui/button";
import { appLinks } from "@/config/site";
import { requireUser, usesTestIdentity } from "@/lib/auth";

export default async function AppLayout({ children }: { children: ReactNode }) {
  await requireUser();
  const testing = await usesTestIdentity();
  const shell = (
    <>
      <SiteHeader home="/dashboard" links={appLinks}>
        {testing ? (
          <form action="/api/test-identity" className="flex items-center gap-2">
            <Badge>Test user</Badge>
            <Button variant="ghost" size="sm">
              Sign out
            </Button>
          </form>
        ) : (
          <UserButton />
        )}
      </SiteHeader>
      <main className="page space-y-8 py-12">{children}</main>
    </>
  );
  return testing ? shell : <AuthProvider>{shell}</AuthProvider>;
}
