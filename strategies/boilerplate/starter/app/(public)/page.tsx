import { ArrowRight, Lock, MonitorSmartphone, Zap } from "lucide-react";
import Link from "next/link";
import { ProductPreview } from "@/components/product-preview";
import { Badge } from "@/components/ui/badge";
import { Button } from "@/components/ui/button";
import { site } from "@/config/site";

const benefits = [
  { icon: Zap, title: "Quick to write", text: "One box and one key. The thought is saved before it slips away." },
  { icon: MonitorSmartphone, title: "There when you need it", text: "Write at your desk, read on your phone. There is nothing to install." },
  { icon: Lock, title: "Yours alone", text: "Your notes belong to your account. Change or delete them whenever you like." },
];

export default function Landing() {
  return (
    <>
      <section className="bg-radial-[70%_80%_at_80%_30%] from-accent to-transparent">
        <div className="page grid items-center gap-14 py-16 sm:py-28 lg:grid-cols-[6fr_5fr]">
          <div>
            <Link href="/build-in-public">
              <Badge>
                Built in public <ArrowRight className="size-3" />
              </Badge>
            </Link>
            <h1 className="mt-6 text-4xl tracking-tighter sm:text-6xl">{site.tagline}</h1>
            <p className="mt-6 max-w-md text-lg text-pretty text-muted-foreground">{site.description}</p>
            <div className="mt-9 flex flex-wrap gap-3">
              <Button asChild size="lg">
                <Link href="/dashboard">
                  Start for free <ArrowRight />
                </Link>
              </Button>
              <Button asChild size="lg" variant="outline">
                <Link href="/pricing">See pricing</Link>
              </Button>
            </div>
          </div>
          <ProductPreview />
        </div>
      </section>
      <section className="border-y bg-card">
        <div className="page grid gap-12 py-20 sm:grid-cols-3">
          {benefits.map(({ icon: Icon, title, text }) => (
            <div key={title}>
              <Icon className="size-11 rounded-xl bg-accent p-3 text-primary" />
              <h2 className="mt-5 text-lg">{title}</h2>
              <p className="mt-2 text-muted-foreground">{text}</p>
            </div>
          ))}
        </div>
      </section>
      <section className="page py-20">
        <div className="flex flex-wrap items-center justify-between gap-6 rounded-3xl bg-primary p-8 text-primary-foreground sm:p-12">
          <h2 className="text-3xl">Write your first note today.</h2>
          <Button asChild size="lg" variant="outline" className="text-foreground">
            <Link href="/dashboard">Start for free</Link>
          </Button>
        </div>
      </section>
    </>
  );
}
