import { randomUUID } from "node:crypto";
import { inject } from "vitest";
import { TEST_USER_COOKIE } from "@/lib/auth/test-identity";
import type { ErrorCode } from "@/lib/types";

/** An `ApiResponse` with its status, flattened for assertions. */
interface Answer<T> {
  status: number;
  data: T;
  error?: { code: ErrorCode; message: string };
}

/** Someone using the app at `url`, who sends `headers` with every request. With none, a signed-out visitor. */
export function visitor(headers: Record<string, string> = {}, url = inject("appUrl")) {
  const request = (path: string, init: RequestInit = {}) =>
    fetch(url + path, { redirect: "manual", ...init, headers: { "Content-Type": "application/json", ...headers, ...init.headers } });
  return {
    request,
    async api<T = unknown>(method: string, path: string, body?: unknown): Promise<Answer<T>> {
      const response = await request(path, { method, body: JSON.stringify(body) });
      return { status: response.status, ...(await response.json()) };
    },
    /** A page's HTML as the server renders it, without scripts and React's markers. */
    async page(path: string) {
      const response = await request(path);
      const html = (await response.text()).replace(/<script\b.*?<\/script>|<!--.*?-->/gs, "");
      return { status: response.status, location: response.headers.get("location"), html };
    },
  };
}

/** A signed-in user with no data. Tests share a database, so each makes its own users. */
export function newUser(url?: string) {
  return visitor({ Cookie: `${TEST_USER_COOKIE}=${randomUUID()}` }, url);
}
