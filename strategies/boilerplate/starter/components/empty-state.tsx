import type { LucideIcon } from "lucide-react";
import type { ReactNode } from "react";

export function EmptyState({ icon: Icon, title, children }: { icon: LucideIcon; title: string; children: ReactNode }) {
  return (
    <div className="rounded-2xl border border-dashed px-6 py-14 text-center">
      <Icon className="mx-auto size-11 rounded-xl bg-accent p-3 text-primary" />
      <h2 className="mt-4">{title}</h2>
      <p className="mt-1 text-sm text-muted-foreground">{children}</p>
    </div>
  );
}
