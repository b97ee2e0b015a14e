import { ObjectId, type WithId } from "mongodb";
import { ApiError } from "@/lib/api/response";
import { withinLimit } from "@/lib/limits";
import { db, type NoteDocument } from "@/lib/mongodb";
import type { Note, User } from "@/lib/types";

// Every filter names `userId`, so another user's note looks exactly like one that does not exist.

function toNote(document: WithId<NoteDocument> | null): Note {
  if (!document) throw new ApiError("not_found", "That note does not exist.");
  return { id: document._id.toHexString(), text: document.text, createdAt: document.createdAt.toISOString() };
}

export async function listNotes(user: User): Promise<Note[]> {
  const { notes } = await db();
  return (await notes.find({ userId: user.id }).sort({ _id: -1 }).toArray()).map(toNote);
}

export async function createNote(user: User, text: string): Promise<Note> {
  const { notes } = await db();
  const document = { _id: new ObjectId(), userId: user.id, text, createdAt: new Date() };
  await withinLimit(user, "notes", () => notes.insertOne(document));
  return toNote(document);
}

export async function updateNote(user: User, id: string, text: string): Promise<Note> {
  const { notes } = await db();
  const filter = { _id: new ObjectId(id), userId: user.id };
  return toNote(await notes.findOneAndUpdate(filter, { $set: { text } }, { returnDocument: "after" }));
}

export async function deleteNote(user: User, id: string): Promise<Note> {
  const { notes } = await db();
  return toNote(await notes.findOneAndDelete({ _id: new ObjectId(id), userId: user.id }));
}
