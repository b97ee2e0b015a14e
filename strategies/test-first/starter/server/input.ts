import type { Context } from "hono";
import { HTTPException } from "hono/http-exception";
import type { ZodType } from "zod";

/** Returns `value` as the schema reads it, or answers 400 with the schema's first message. */
export function valid<Value>(schema: ZodType<Value>, value: unknown): Value {
  const result = schema.safeParse(value);
  if (!result.success) throw new HTTPException(400, { message: result.error.issues[0]?.message });
  return result.data;
}

export async function body<Value>(c: Context, schema: ZodType<Value>): Promise<Value> {
  const json: unknown = await c.req.json().catch(() => {
    throw new HTTPException(400, { message: "The request's body is not JSON." });
  });
  return valid(schema, json);
}
