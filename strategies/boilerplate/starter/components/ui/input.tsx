import type { ComponentProps } from "react";
import { cn } from "@/lib/utils";

export function Input({ className, ...props }: ComponentProps<"input">) {
  const base = "h-10 w-full min-w-0 rounded-lg border bg-card px-3 shadow-xs placeholder:text-muted-foreground sm:text-sm";
  return <input className={cn(base, className)} {...props} />;
}
