import { ApiError } from "@/lib/api/response";
import { db } from "@/lib/mongodb";

export const REQUESTS_PER_MINUTE = 300;
const MINUTE = 60_000;

/** Counts one request against `key`. The count is in MongoDB, so that it holds across server instances. */
export async function rateLimit(key: string, perMinute = REQUESTS_PER_MINUTE): Promise<void> {
  const now = Date.now();
  const end = now - (now % MINUTE) + MINUTE;
  const { rateLimits } = await db();
  const window = await rateLimits.findOneAndUpdate(
    { _id: `${key}:${end}` },
    { $inc: { count: 1 }, $setOnInsert: { expiresAt: new Date(end) } },
    { upsert: true, returnDocument: "after" },
  );
  if (window && window.count > perMinute) {
    const seconds = String(Math.ceil((end - now) / 1000));
    throw new ApiError("rate_limited", `Too many requests. Try again in ${seconds} s.`, { "Retry-After": seconds });
  }
}
