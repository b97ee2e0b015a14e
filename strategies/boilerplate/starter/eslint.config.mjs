import next from "@next/eslint-plugin-next";
import hooks from "eslint-plugin-react-hooks";
import { defineConfig, globalIgnores } from "eslint/config";
import typescript from "typescript-eslint";

export default defineConfig(
  globalIgnores([".next/", ".vercel/", ".netlify/", "next-env.d.ts"]),
  typescript.configs.recommended,
  next.configs["core-web-vitals"],
  { files: ["**/*.tsx", "**/use-*.ts"], extends: [hooks.configs.flat.recommended] },
  {
    files: ["tests/**"],
    rules: {
      "no-restricted-syntax": [
        "error",
        {
          selector: "MemberExpression[object.name=/^(test|it|describe)$/][property.name=/^(skip|skipIf|runIf|only|todo)$/]",
          message: "Every test runs. Fix it, or delete it with the behaviour that it covered.",
        },
      ],
    },
  },
);
