"use client";

import { useRouter } from "next/navigation";
import { useState, useTransition } from "react";
import type { ApiResponse } from "@/lib/types";

type Method = "POST" | "PUT" | "PATCH" | "DELETE";

const UNREACHABLE = { code: "unavailable", message: "The server did not answer. Check your connection." } as const;

/** Sends a change to the API, then refreshes the page's server data. `pending` lasts until that data is shown. */
export function useApi() {
  const router = useRouter();
  const [sending, setSending] = useState(0);
  const [refreshing, startRefresh] = useTransition();
  const [error, setError] = useState<string>();

  async function send<T>(method: Method, path: string, body?: unknown): Promise<ApiResponse<T>> {
    setSending((count) => count + 1);
    const headers = { "Content-Type": "application/json" };
    // `keepalive` lets the change arrive even if the user leaves the page at once.
    const json = JSON.stringify(body ?? {});
    const result: ApiResponse<T> = await fetch(path, { method, headers, body: json, keepalive: json.length < 10_000 })
      .then((response) => response.json())
      .catch(() => ({ ok: false, error: UNREACHABLE }));
    setError(result.ok ? undefined : result.error.message);
    if (result.ok) startRefresh(() => router.refresh());
    setSending((count) => count - 1);
    return result;
  }

  return { send, pending: sending > 0 || refreshing, error };
}
