"use client";

import { useEffect } from "react";
import { PageHeading } from "@/components/page-heading";
import { Button } from "@/components/ui/button";
import { reportError } from "@/lib/report-error";

export default function ErrorPage({ error, retry }: { error: Error; retry: () => void }) {
  useEffect(() => void reportError(error), [error]);
  return (
    <main className="page my-auto space-y-8 text-center">
      <PageHeading eyebrow="Error" title="Something went wrong">
        The fault is on our side.
      </PageHeading>
      <Button onClick={retry}>Try again</Button>
    </main>
  );
}
