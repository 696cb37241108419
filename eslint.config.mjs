import js from "@eslint/js";
import globals from "globals";

export default [
  js.configs.recommended,
  { rules: { eqeqeq: ["error", "smart"], "no-eval": "error", "no-var": "error", "prefer-const": "error" } },
  { files: ["daemon/web/**"], languageOptions: { globals: globals.browser } },
  { files: ["tests/**"], languageOptions: { sourceType: "commonjs", globals: globals.node } },
];
