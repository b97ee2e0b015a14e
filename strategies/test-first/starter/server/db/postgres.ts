import pg from "pg";
import { type Database, parsers, type Sql } from "./database.js";

for (const [type, parse] of Object.entries(parsers)) pg.types.setTypeParser(Number(type), parse);

function sqlOn(connection: pg.Pool | pg.PoolClient): Sql {
  return {
    query: async <Row>(text: string, params?: unknown[]) => (await connection.query(text, params)).rows as Row[],
    script: async (text) => void (await connection.query(text)),
  };
}

export function openPostgres(connectionString: string): Database {
  const pool = new pg.Pool({ connectionString, max: 5, connectionTimeoutMillis: 10_000 });
  // Without a listener, an idle connection that the server drops would end the process.
  pool.on("error", (error) => console.error(error));
  return {
    ...sqlOn(pool),
    async transaction(work) {
      const client = await pool.connect();
      try {
        await client.query("begin");
        const result = await work(sqlOn(client));
        await client.query("commit");
        return result;
      } catch (error) {
        await client.query("rollback");
        throw error;
      } finally {
        client.release();
      }
    },
    close: () => pool.end(),
  };
}
