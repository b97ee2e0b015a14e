import Link from "next/link";
import { PageHeading } from "@/components/page-heading";
import { Button } from "@/components/ui/button";

export default function NotFound() {
  return (
    <main className="page my-auto space-y-8 text-center">
      <PageHeading eyebrow="404" title="There is no page here">
        It may have moved, or the address may have a typo.
      </PageHeading>
      <Button asChild>
        <Link href="/">Back to the start</Link>
      </Button>
    </main>
  );
}
