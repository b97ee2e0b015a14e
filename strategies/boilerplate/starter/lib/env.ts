export const CLERK_VARIABLES = ["NEXT_PUBLIC_CLERK_PUBLISHABLE_KEY", "CLERK_SECRET_KEY"];
export const DATABASE_VARIABLES = ["MONGODB_URI"];

/** Those of `names` that are unset or empty. Variables are read on use, never on import: the app builds with none. */
export function missing(names: string[]): string[] {
  return names.filter((name) => !process.env[name]);
}

export class NotConfigured extends Error {
  constructor(names: string[]) {
    super(`This app is not set up yet. Set ${names.join(", ")}.`);
  }
}

export function env(name: string): string {
  const value = process.env[name];
  if (!value) throw new NotConfigured([name]);
  return value;
}
