import { NotConfigured } from "@/lib/env";
import { reportError } from "@/lib/report-error";
import { type ApiResponse, type ErrorCode, errorStatus } from "@/lib/types";

/** A failure whose message the user may read. */
export class ApiError extends Error {
  constructor(
    readonly code: ErrorCode,
    message: string,
    readonly headers: Record<string, string> = {},
  ) {
    super(message);
  }
}

async function toApiError(error: unknown): Promise<ApiError> {
  if (error instanceof ApiError) return error;
  if (error instanceof NotConfigured) return new ApiError("not_configured", error.message);
  await reportError(error);
  return new ApiError("internal", "Something went wrong on our side. Please try again.");
}

/** Answers with the result of `work`, or with what it threw, as an `ApiResponse`. */
export async function respond<T>(work: () => Promise<T>, status = 200): Promise<Response> {
  const headers = { "Cache-Control": "no-store" };
  try {
    return Response.json({ ok: true, data: await work() } satisfies ApiResponse<T>, { status, headers });
  } catch (thrown) {
    const { code, message, headers: more } = await toApiError(thrown);
    const body: ApiResponse<T> = { ok: false, error: { code, message } };
    return Response.json(body, { status: errorStatus[code], headers: { ...headers, ...more } });
  }
}
