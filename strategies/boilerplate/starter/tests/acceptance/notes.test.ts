import { expect, test } from "vitest";
import { plans } from "@/config/plans";
import type { Note } from "@/lib/types";
import { newUser, visitor } from "@/tests/support/client";

test("a user adds, edits and deletes a note", async () => {
  const user = newUser();
  const { status, data: note } = await user.api<Note>("POST", "/api/notes", { text: "  Buy milk " });
  expect([status, note.text]).toEqual([201, "Buy milk"]);

  await user.api("PATCH", `/api/notes/${note.id}`, { text: "Buy <b>oat</b> milk" });
  expect((await user.api("GET", "/api/notes")).data).toEqual([{ ...note, text: "Buy <b>oat</b> milk" }]);
  expect((await user.page("/dashboard")).html).toContain("Buy &lt;b&gt;oat&lt;/b&gt; milk");

  await user.api("DELETE", `/api/notes/${note.id}`);
  expect((await user.page("/dashboard")).html).toContain("No notes yet");
});

test("nobody else sees or changes a user's notes", async () => {
  const [owner, other] = [newUser(), newUser()];
  const { data: note } = await owner.api<Note>("POST", "/api/notes", { text: "Private" });

  expect((await visitor().api("GET", "/api/notes")).status).toBe(401);
  expect((await other.api("GET", "/api/notes")).data).toEqual([]);
  expect((await other.api("PATCH", `/api/notes/${note.id}`, { text: "Mine" })).status).toBe(404);
  expect((await other.api("DELETE", `/api/notes/${note.id}`)).status).toBe(404);
  expect((await owner.api("GET", "/api/notes")).data).toEqual([note]);
});

test.each([
  ["no text", {}],
  ["blank text", { text: " " }],
  ["long text", { text: "x".repeat(501) }],
  ["an object", { text: { $ne: "" } }],
])("a note with %s is refused", async (_, body) => {
  expect(await newUser().api("POST", "/api/notes", body)).toMatchObject({ status: 400, error: { code: "invalid" } });
});

test("a malformed id is refused", async () => {
  expect((await newUser().api("DELETE", "/api/notes/1")).status).toBe(400);
});

test("the plan's limit holds, also when requests race", async () => {
  const user = newUser();
  const limit = plans.free.limits.notes;
  const add = () => user.api("POST", "/api/notes", { text: "One more" });
  for (let count = 1; count < limit; count++) expect((await add()).status).toBe(201);

  await Promise.all([add(), add(), add(), add()]);
  await add();

  expect(await add()).toMatchObject({ status: 402, error: { code: "plan_limit" } });
  expect((await user.api("GET", "/api/notes")).data).toHaveLength(limit);
});
