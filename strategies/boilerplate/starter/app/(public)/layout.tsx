import Link from "next/link";
import type { ReactNode } from "react";
import { SiteHeader } from "@/components/site-header";
import { Button } from "@/components/ui/button";
import { publicLinks, site } from "@/config/site";

export default function PublicLayout({ children }: { children: ReactNode }) {
  return (
    <>
      <SiteHeader home="/" links={publicLinks}>
        <Button asChild variant="outline" size="sm">
          <Link href="/dashboard">Open the app</Link>
        </Button>
      </SiteHeader>
      <main className="grow">{children}</main>
      <footer className="border-t">
        <div className="page flex flex-wrap gap-x-6 gap-y-2 py-8 text-sm text-muted-foreground">
          <p className="mr-auto">{site.name}</p>
          {publicLinks.map(({ href, label }) => (
            <Link key={href} href={href} className="hover:text-foreground">
              {label}
            </Link>
          ))}
        </div>
      </footer>
    </>
  );
}
