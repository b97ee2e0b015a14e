"use client";

import { type SubmitEvent, useState } from "react";
import { FormError } from "@/components/form-error";
import { Button } from "@/components/ui/button";
import { Input } from "@/components/ui/input";
import { useApi } from "@/lib/api/use-api";
import type { Note } from "@/lib/types";

/** Adds a note, or edits the one that it is given. */
export function NoteForm({ note, onClose }: { note?: Note; onClose?: () => void }) {
  const [text, setText] = useState(note?.text ?? "");
  const { send, pending, error } = useApi();

  async function submit(event: SubmitEvent) {
    event.preventDefault();
    const result = await (note ? send("PATCH", `/api/notes/${note.id}`, { text }) : send("POST", "/api/notes", { text }));
    if (!result.ok) return;
    setText("");
    onClose?.();
  }

  return (
    <form onSubmit={submit}>
      <div className="flex gap-2">
        <Input
          aria-label={note ? "Note" : "New note"}
          placeholder="What do you want to remember?"
          autoFocus={Boolean(note)}
          value={text}
          onChange={(event) => setText(event.target.value)}
        />
        <Button disabled={pending}>{note ? "Save" : "Add note"}</Button>
        {onClose && (
          <Button type="button" variant="ghost" onClick={onClose}>
            Cancel
          </Button>
        )}
      </div>
      <FormError message={error} />
    </form>
  );
}
