import { Pencil } from "lucide-react";
import { buttonVariants } from "@/components/ui/button";
import { Card } from "@/components/ui/card";

const samples = ["Book the night train to Vienna", "Sourdough: 75% water next time", "Ask about the corner desk", "Repot the fig in March"];

/** The landing page's picture of the product, drawn with the app's own styles. */
export function ProductPreview() {
  return (
    <Card aria-hidden className="min-w-0 p-0 text-sm shadow-2xl shadow-primary/15 select-none">
      <div className="flex gap-1.5 border-b px-5 py-4 *:size-2.5 *:rounded-full *:bg-border">
        <span />
        <span />
        <span />
      </div>
      <div className="flex gap-2 p-5">
        <p className="grow truncate rounded-lg border px-3 leading-9.5 text-muted-foreground">What do you want to remember?</p>
        <span className={buttonVariants({ className: "pointer-events-none" })}>Add note</span>
      </div>
      {samples.map((text) => (
        <p key={text} className="flex items-center justify-between border-t px-5 py-4">
          {text} <Pencil className="size-4 text-muted-foreground" />
        </p>
      ))}
    </Card>
  );
}
