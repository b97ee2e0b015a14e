import Image from "next/image";
import Link from "next/link";
import type { ReactNode } from "react";
import { NavLink } from "@/components/nav-link";
import { site } from "@/config/site";

interface Props {
  home: string;
  links: { href: string; label: string }[];
  children: ReactNode;
}

export function SiteHeader({ home, links, children }: Props) {
  return (
    <header className="border-b">
      <div className="page flex flex-wrap items-center gap-x-6 gap-y-2 py-3.5">
        <Link href={home} className="flex items-center gap-2.5 font-semibold tracking-tight">
          <Image src="/icon.svg" alt="" width={28} height={28} />
          {site.name}
        </Link>
        <nav aria-label="Main" className="flex flex-wrap gap-1 max-sm:order-last max-sm:w-full">
          {links.map((link) => (
            <NavLink key={link.href} {...link} />
          ))}
        </nav>
        <div className="ml-auto flex items-center gap-2">{children}</div>
      </div>
    </header>
  );
}
