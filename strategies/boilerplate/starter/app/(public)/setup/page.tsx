import { KeyRound } from "lucide-react";
import { redirect } from "next/navigation";
import { PageHeading } from "@/components/page-heading";
import { Card } from "@/components/ui/card";
import { missingForSignIn } from "@/lib/auth";

export const metadata = { title: "Setup", robots: { index: false } };

export default async function Setup() {
  const unset = await missingForSignIn();
  if (unset.length === 0) redirect("/dashboard");
  return (
    <div className="page max-w-2xl space-y-8 py-20">
      <PageHeading eyebrow="Setup" title="Almost ready">
        Signing in needs these variables. Set them, then build and start the app again.
      </PageHeading>
      <Card className="divide-y p-0">
        {unset.map((name) => (
          <p key={name} className="flex items-center gap-3 px-5 py-4 text-sm">
            <KeyRound className="size-4 shrink-0 text-primary" />
            <code className="wrap-anywhere">{name}</code>
          </p>
        ))}
      </Card>
      <p className="text-sm text-muted-foreground">
        <code>.env.example</code> says where each comes from. To try the app on your own machine with MongoDB and no keys, use{" "}
        <code className="whitespace-nowrap">npm run local</code>.
      </p>
    </div>
  );
}
