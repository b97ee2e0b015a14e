"use client";

import Link from "next/link";
import { usePathname } from "next/navigation";
import { Button } from "@/components/ui/button";

export function NavLink({ href, label }: { href: string; label: string }) {
  const current = `${usePathname()}/`.startsWith(`${href}/`);
  return (
    <Button asChild variant="ghost" size="sm" className={current ? "bg-muted text-foreground" : undefined}>
      <Link href={href} aria-current={current ? "page" : undefined}>
        {label}
      </Link>
    </Button>
  );
}
