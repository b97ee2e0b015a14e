import { MongoClient } from "mongodb";
import type { PlanId } from "@/config/plans";
import { env } from "@/lib/env";

export interface AccountDocument {
  /** The user's id. */
  _id: string;
  plan: PlanId;
  stripeCustomerId: string;
}

interface RateLimitDocument {
  _id: string;
  count: number;
  expiresAt: Date;
}

export interface NoteDocument {
  userId: string;
  text: string;
  createdAt: Date;
}

async function open(client: MongoClient) {
  const database = client.db();
  const collections = {
    accounts: database.collection<AccountDocument>("accounts"),
    rateLimits: database.collection<RateLimitDocument>("rateLimits"),
    notes: database.collection<NoteDocument>("notes"),
  };
  await Promise.all([
    collections.accounts.createIndex({ stripeCustomerId: 1 }, { unique: true }),
    collections.rateLimits.createIndex({ expiresAt: 1 }, { expireAfterSeconds: 0 }),
    collections.notes.createIndex({ userId: 1, _id: -1 }),
  ]);
  return { ...collections, ping: () => database.command({ ping: 1 }) };
}

// On `globalThis`, so that every route, and every reload in development, shares one pool.
const shared = globalThis as { mongo?: ReturnType<typeof open> };

/** The typed collections, with their indexes in place. A failed connection is tried afresh on the next call. */
export function db(): ReturnType<typeof open> {
  if (!shared.mongo) {
    const client = new MongoClient(env("MONGODB_URI"), {
      maxPoolSize: 10,
      maxIdleTimeMS: 60_000,
      serverSelectionTimeoutMS: 5000,
      ignoreUndefined: true,
    });
    shared.mongo = open(client).catch(async (error: unknown) => {
      shared.mongo = undefined;
      await client.close();
      throw error;
    });
  }
  return shared.mongo;
}
