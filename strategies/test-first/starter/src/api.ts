import { useCallback, useEffect, useState } from "react";

/** Calls the API. What it throws has a message fit to show the user. */
export async function api<Result>(method: string, path: string, json?: unknown): Promise<Result> {
  const request = { method, headers: { "content-type": "application/json" }, body: JSON.stringify(json) };
  const response = await fetch(`/api${path}`, request).catch(() => {
    throw new Error("The server cannot be reached. Check your connection.");
  });
  if (response.ok) return response.status === 204 ? (undefined as Result) : response.json();
  const failure: { error?: string } = await response.json().catch(() => ({}));
  throw new Error(failure.error ?? "Something went wrong. Please try again.");
}

/** Loads `path`. Both `data` and `error` are undefined at first; `reload` keeps the old data on screen meanwhile. */
export function useApi<Data>(path: string): { data?: Data; error?: string; reload: () => void } {
  const [answer, setAnswer] = useState<{ path: string; data?: Data; error?: string }>();
  const [round, setRound] = useState(0);
  const reload = useCallback(() => setRound((last) => last + 1), []);

  useEffect(() => {
    let latest = true;
    api<Data>("GET", path).then(
      (data) => latest && setAnswer({ path, data }),
      (error: Error) => latest && setAnswer({ path, error: error.message }),
    );
    return () => {
      latest = false;
    };
  }, [path, round]);

  return answer?.path === path ? { data: answer.data, error: answer.error, reload } : { reload };
}
