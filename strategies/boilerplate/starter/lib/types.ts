import type { PlanId } from "@/config/plans";

/** Every way in which a route can fail, with its HTTP status. */
export const errorStatus = {
  invalid: 400,
  unauthenticated: 401,
  plan_limit: 402,
  not_found: 404,
  conflict: 409,
  too_large: 413,
  rate_limited: 429,
  internal: 500,
  not_configured: 503,
  unavailable: 503,
} as const;

export type ErrorCode = keyof typeof errorStatus;

export type ApiResponse<T> = { ok: true; data: T } | { ok: false; error: { code: ErrorCode; message: string } };

export interface User {
  id: string;
  plan: PlanId;
}

// What the API sends: plain JSON, with ids and dates as strings. Stored shapes are in lib/mongodb.ts.

export interface Note {
  id: string;
  text: string;
  createdAt: string;
}
