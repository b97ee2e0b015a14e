import js from "@eslint/js";
import hooks from "eslint-plugin-react-hooks";
import { defineConfig, globalIgnores } from "eslint/config";
import ts from "typescript-eslint";

export default defineConfig(
  globalIgnores(["dist", "test-results", ".playwright-cli", ".data", ".vercel"]),
  js.configs.recommended,
  ts.configs.recommended,
  { files: ["src/**"], extends: [hooks.configs.flat.recommended] },
  {
    files: ["e2e/**/*.spec.ts"],
    rules: {
      "no-restricted-properties": [
        "error",
        { property: "waitForTimeout", message: "Wait for what should happen, with expect(...)." },
      ],
      "no-restricted-imports": [
        "error",
        { name: "@playwright/test", importNames: ["test"], message: "Import it from ./fixtures.js." },
      ],
    },
  },
);
