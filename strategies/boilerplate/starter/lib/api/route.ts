import type { z } from "zod";
import { ApiError, respond } from "@/lib/api/response";
import { currentUser } from "@/lib/auth";
import { rateLimit } from "@/lib/rate-limit";
import type { User } from "@/lib/types";

const MAX_BODY_BYTES = 100_000;

interface Options<Body, Params, Query> {
  body?: z.ZodType<Body>;
  params?: z.ZodType<Params>;
  query?: z.ZodType<Query>;
  /** The status of a success; 200 by default. */
  status?: number;
}

function parse<T>(schema: z.ZodType<T> | undefined, input: unknown): T {
  if (!schema) return undefined as T;
  const result = schema.safeParse(input);
  if (!result.success) throw new ApiError("invalid", result.error.issues[0].message);
  return result.data;
}

async function readJson(request: Request): Promise<unknown> {
  // A form on another site cannot send this type.
  if (!request.headers.get("content-type")?.startsWith("application/json")) {
    throw new ApiError("invalid", "Send the body as application/json.");
  }
  const text = await request.text();
  if (Buffer.byteLength(text) > MAX_BODY_BYTES) throw new ApiError("too_large", "That is too much to send at once.");
  try {
    return JSON.parse(text);
  } catch {
    throw new ApiError("invalid", "The body is not valid JSON.");
  }
}

/** A signed-in API route: authenticates, rate-limits, validates, and answers as `ApiResponse<T>`. */
export function route<T, Body = undefined, Params = undefined, Query = undefined>(
  options: Options<Body, Params, Query>,
  handler: (input: { user: User; body: Body; params: Params; query: Query; request: Request }) => Promise<T>,
) {
  return (request: Request, context: { params: Promise<unknown> }): Promise<Response> =>
    respond(async () => {
      const user = await currentUser();
      if (!user) throw new ApiError("unauthenticated", "Sign in first.");
      await rateLimit(user.id);
      return handler({
        user,
        request,
        params: parse(options.params, await context.params),
        query: parse(options.query, Object.fromEntries(new URL(request.url).searchParams)),
        body: parse(options.body, options.body && (await readJson(request))),
      });
    }, options.status);
}
