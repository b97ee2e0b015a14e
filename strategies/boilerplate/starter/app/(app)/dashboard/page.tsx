import { NotebookPen } from "lucide-react";
import { EmptyState } from "@/components/empty-state";
import { NoteForm } from "@/components/features/notes/note-form";
import { NoteItem } from "@/components/features/notes/note-item";
import { PageHeading } from "@/components/page-heading";
import { Card } from "@/components/ui/card";
import { plans } from "@/config/plans";
import { requireUser } from "@/lib/auth";
import { listNotes } from "@/lib/features/notes";

export const metadata = { title: "Dashboard" };

export default async function Dashboard() {
  const user = await requireUser();
  const notes = await listNotes(user);
  const plan = plans[user.plan];
  return (
    <>
      <PageHeading title="Your notes">
        {notes.length} of {plan.limits.notes} on the {plan.name} plan
      </PageHeading>
      <NoteForm />
      {notes.length === 0 ? (
        <EmptyState icon={NotebookPen} title="No notes yet">
          Write your first one above.
        </EmptyState>
      ) : (
        <Card className="p-0">
          <ul className="divide-y">
            {notes.map((note) => (
              <li key={note.id} className="px-5 py-3">
                <NoteItem note={note} />
              </li>
            ))}
          </ul>
        </Card>
      )}
    </>
  );
}
