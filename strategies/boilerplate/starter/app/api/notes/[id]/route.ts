import { route } from "@/lib/api/route";
import { deleteNote, updateNote } from "@/lib/features/notes";
import { idParams, noteInput } from "@/lib/validation/schemas";

export const PATCH = route({ params: idParams, body: noteInput }, ({ user, params, body }) =>
  updateNote(user, params.id, body.text),
);

export const DELETE = route({ params: idParams }, ({ user, params }) => deleteNote(user, params.id));
