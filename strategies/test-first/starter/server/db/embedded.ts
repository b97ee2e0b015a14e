import { PGlite, type Transaction } from "@electric-sql/pglite";
import { type Database, parsers, type Sql } from "./database.js";

function sqlOn(connection: PGlite | Transaction): Sql {
  return {
    query: async <Row>(text: string, params?: unknown[]) => (await connection.query<Row>(text, params)).rows,
    script: async (text) => void (await connection.exec(text)),
  };
}

/** Postgres inside this process: kept in `folder`, or in memory without one. */
export function openEmbedded(folder?: string): Database {
  const pglite = new PGlite({ dataDir: folder, parsers });
  return {
    ...sqlOn(pglite),
    transaction: (work) => pglite.transaction((transaction) => work(sqlOn(transaction))),
    close: () => pglite.close(),
  };
}
