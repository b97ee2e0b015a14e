"use client";

import { Pencil, Trash2 } from "lucide-react";
import { useState } from "react";
import { NoteForm } from "@/components/features/notes/note-form";
import { FormError } from "@/components/form-error";
import { Button } from "@/components/ui/button";
import { useApi } from "@/lib/api/use-api";
import type { Note } from "@/lib/types";

export function NoteItem({ note }: { note: Note }) {
  const [editing, setEditing] = useState(false);
  const { send, pending, error } = useApi();

  function remove() {
    if (window.confirm("Delete this note?")) void send("DELETE", `/api/notes/${note.id}`);
  }

  if (editing) return <NoteForm note={note} onClose={() => setEditing(false)} />;
  return (
    <>
      <div className="flex min-h-10 items-center gap-1">
        <p className="grow wrap-anywhere">{note.text}</p>
        <Button variant="ghost" size="icon" aria-label={`Edit ${note.text}`} onClick={() => setEditing(true)}>
          <Pencil />
        </Button>
        <Button variant="ghost" size="icon" aria-label={`Delete ${note.text}`} disabled={pending} onClick={remove}>
          <Trash2 />
        </Button>
      </div>
      <FormError message={error} />
    </>
  );
}
