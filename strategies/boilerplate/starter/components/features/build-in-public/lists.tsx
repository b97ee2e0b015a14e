import { Card } from "@/components/ui/card";
import type { Task } from "@/lib/knowledge";

const COLUMN_LENGTH = 8;
const FEED_LENGTH = 20;

function Rest({ total, shown }: { total: number; shown: number }) {
  if (total > 0 && total <= shown) return null;
  return <p className="p-2 text-sm text-muted-foreground">{total === 0 ? "Nothing here." : `And ${total - shown} more.`}</p>;
}

export function TaskColumn({ title, tasks }: { title: string; tasks: Task[] }) {
  return (
    <div className="space-y-2 rounded-2xl bg-muted p-3">
      <h2 className="flex justify-between p-2 text-sm">
        {title} <span className="font-normal text-muted-foreground">{tasks.length}</span>
      </h2>
      {tasks.slice(0, COLUMN_LENGTH).map((task) => (
        <Card key={task.id} className="rounded-xl p-3.5 text-sm wrap-anywhere">
          <p className="mb-1 text-xs text-muted-foreground">{task.id}</p>
          {task.title}
        </Card>
      ))}
      <Rest total={tasks.length} shown={COLUMN_LENGTH} />
    </div>
  );
}

export function Feed({ title, entries }: { title: string; entries: [headline: string, detail?: string][] }) {
  return (
    <section>
      <h2 className="mb-6 text-xl">{title}</h2>
      <ol className="ml-1 space-y-6 border-l">
        {entries.slice(0, FEED_LENGTH).map(([headline, detail], index) => (
          <li key={index} className="relative pl-6 wrap-anywhere">
            <span className="absolute top-2 -left-[4.5px] size-2 rounded-full bg-primary ring-4 ring-background" />
            <p className="font-medium">{headline}</p>
            {detail && <p className="mt-1 line-clamp-3 text-sm text-muted-foreground">{detail}</p>}
          </li>
        ))}
      </ol>
      <Rest total={entries.length} shown={FEED_LENGTH} />
    </section>
  );
}
