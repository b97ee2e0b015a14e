import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    include: ["{tests,server,shared,src}/**/*.test.{ts,tsx}"],
    allowOnly: false,
    reporters: ["dot"],
    // Starting the embedded database takes a while when other checks share the machine.
    hookTimeout: 120_000,
    testTimeout: 30_000,
  },
});
