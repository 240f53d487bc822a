// Run from the repository's root, so that it covers interop/ too.

import js from "@eslint/js";
import { defineConfig } from "eslint/config";
import typescript from "typescript-eslint";

const globals = [
  "AbortController",
  "AbortSignal",
  "Buffer",
  "Request",
  "Response",
  "URL",
  "console",
  "fetch",
  "performance",
  "process",
].map((name) => [name, "readonly"]);

export default defineConfig(
  { ignores: ["**/dist/"] },
  { extends: [js.configs.recommended], languageOptions: { globals: Object.fromEntries(globals) } },
  {
    files: ["**/*.ts"],
    extends: [typescript.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { projectService: true, tsconfigRootDir: import.meta.dirname } },
  },
);
