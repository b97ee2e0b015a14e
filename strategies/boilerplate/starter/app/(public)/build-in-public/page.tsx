import { Hammer } from "lucide-react";
import { EmptyState } from "@/components/empty-state";
import { Feed, TaskColumn } from "@/components/features/build-in-public/lists";
import { PageHeading } from "@/components/page-heading";
import { Badge } from "@/components/ui/badge";
import { Card } from "@/components/ui/card";
import { site } from "@/config/site";
import { readKnowledge } from "@/lib/knowledge";

export const metadata = { title: "Build log" };
export const dynamic = "force-dynamic";

export default async function BuildInPublic() {
  const { current, metrics, backlog, inProgress, completed, decisions } = await readKnowledge();
  const total = backlog.length + inProgress.length + completed.length;
  const checks = Object.values(metrics.checks ?? {});
  const figures = {
    "Tasks shipped": `${completed.length} of ${total}`,
    "Agent steps": metrics.cycles,
    "Checks passing": checks.length > 0 ? `${checks.filter(Boolean).length} of ${checks.length}` : undefined,
    "Model cost": metrics.cost_usd?.toLocaleString("en", { style: "currency", currency: "USD" }),
  };
  return (
    <div className="page space-y-12 py-16">
      <PageHeading eyebrow="Build log" title={`How ${site.name} is being built`}>
        AI agents build this product. Here is their own record of the work.
      </PageHeading>
      {total + decisions.length === 0 && !current.focus ? (
        <EmptyState icon={Hammer} title="Nothing to show yet">
          Tasks and decisions appear here once the work begins.
        </EmptyState>
      ) : (
        <>
          <Card className="p-0">
            <div className="border-b p-6">
              <div className="flex items-center justify-between gap-4">
                <h2 className="text-sm font-medium tracking-normal text-muted-foreground">Current focus</h2>
                {current.phase && <Badge>{current.phase.replaceAll("_", " ")}</Badge>}
              </div>
              <p className="mt-2 text-xl font-medium tracking-tight wrap-anywhere">
                {current.focus || inProgress[0]?.title || backlog[0]?.title || "No task is open."}
              </p>
            </div>
            <dl className="grid grid-cols-2 gap-6 p-6 sm:grid-cols-4">
              {Object.entries(figures).map(([label, value]) => (
                <div key={label}>
                  <dt className="text-sm text-muted-foreground">{label}</dt>
                  <dd className="mt-1 text-2xl font-semibold tracking-tight">{value ?? "–"}</dd>
                </div>
              ))}
            </dl>
          </Card>
          <section aria-label="Task board" className="grid gap-4 md:grid-cols-3">
            <TaskColumn title="Up next" tasks={backlog} />
            <TaskColumn title="In progress" tasks={inProgress} />
            <TaskColumn title="Shipped" tasks={completed} />
          </section>
          <div className="grid gap-12 md:grid-cols-2">
            <Feed title="Changelog" entries={completed.map(({ title, summary }) => [title, summary])} />
            <Feed title="Decisions" entries={decisions.map(({ decision, reason }) => [decision, reason])} />
          </div>
        </>
      )}
    </div>
  );
}
