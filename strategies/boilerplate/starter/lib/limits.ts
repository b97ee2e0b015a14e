import type { ObjectId } from "mongodb";
import { plans, type Resource, resources } from "@/config/plans";
import { ApiError } from "@/lib/api/response";
import { db } from "@/lib/mongodb";
import type { User } from "@/lib/types";

/** How many of `resource` the user has. A resource is the collection of that name, counted by `userId`. */
export async function usage(user: User, resource: Resource): Promise<number> {
  return (await db())[resource].countDocuments({ userId: user.id });
}

/**
 * Runs `insert` if the user's plan has room for one more. Requests that race past the first count are
 * caught by the second and undone, so the limit holds without a transaction.
 */
export async function withinLimit<T extends { insertedId: ObjectId }>(
  user: User,
  resource: Resource,
  insert: () => Promise<T>,
): Promise<T> {
  const { name, limits } = plans[user.plan];
  const limit = limits[resource];
  if ((await usage(user, resource)) < limit) {
    const result = await insert();
    if ((await usage(user, resource)) <= limit) return result;
    await (await db())[resource].deleteOne({ _id: result.insertedId });
  }
  throw new ApiError("plan_limit", `The ${name} plan holds ${limit} ${resources[resource]}. Remove one, or change your plan.`);
}
