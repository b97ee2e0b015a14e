import { route } from "@/lib/api/route";
import { createNote, listNotes } from "@/lib/features/notes";
import { noteInput } from "@/lib/validation/schemas";

export const GET = route({}, ({ user }) => listNotes(user));

export const POST = route({ body: noteInput, status: 201 }, ({ user, body }) => createNote(user, body.text));
