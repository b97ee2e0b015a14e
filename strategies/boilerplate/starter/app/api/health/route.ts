import { ApiError, respond } from "@/lib/api/response";
import { DATABASE_VARIABLES, missing } from "@/lib/env";
import { db } from "@/lib/mongodb";

export const dynamic = "force-dynamic";

/** Public. Healthy with no database at all, but not with one that is named and does not answer. */
export const GET = () =>
  respond(async () => {
    if (missing(DATABASE_VARIABLES).length > 0) return { database: "not configured" };
    try {
      await (await db()).ping();
    } catch (error) {
      console.error(error);
      throw new ApiError("unavailable", "The database at MONGODB_URI does not answer.");
    }
    return { database: "connected" };
  });
