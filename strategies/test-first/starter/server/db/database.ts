export interface Sql {
  /** Runs one statement. Values go in `params`, as $1, $2 and so on, never into the text. */
  query<Row>(text: string, params?: unknown[]): Promise<Row[]>;
  /** Runs several statements that take no values. */
  script(text: string): Promise<void>;
}

export interface Database extends Sql {
  /** Commits if `work` returns, and rolls back if it throws. Inside, use only the `sql` given. */
  transaction<Result>(work: (sql: Sql) => Promise<Result>): Promise<Result>;
  close(): Promise<void>;
}

/** By Postgres type id. The two drivers read these types differently unless told how. */
export const parsers: Record<number, (text: string) => unknown> = {
  20: Number, // bigint, which count(*) returns
  1082: String, // date stays "YYYY-MM-DD", so that no time zone can shift it
  1182: (dates) => dates.match(/[^{},]+/g)?.map((date) => (date === "NULL" ? null : date)) ?? [], // date[]
};
