// The ESLint configuration for TypeScript and ES modules. Run ESLint from the repository's root.
import js from "@eslint/js";
import hooks from "eslint-plugin-react-hooks";
import globals from "globals";
import typescript from "typescript-eslint";

export default typescript.config(
  js.configs.recommended,
  { files: ["**/*.mjs"], languageOptions: { globals: globals.nodeBuiltin } },
  {
    files: ["**/*.ts", "**/*.mts", "**/*.tsx"],
    extends: [typescript.configs.strictTypeChecked, typescript.configs.stylisticTypeChecked],
    languageOptions: { parserOptions: { project: "sdk/typescript/tsconfig.json", tsconfigRootDir: process.cwd() } },
    rules: {
      "@typescript-eslint/consistent-type-imports": "error",
      "@typescript-eslint/no-confusing-void-expression": ["error", { ignoreArrowShorthand: true }],
      "@typescript-eslint/no-floating-promises": [
        "error",
        { allowForKnownSafeCalls: [{ from: "package", package: "node:test", name: "test" }] },
      ],
      "@typescript-eslint/no-unused-vars": ["error", { ignoreRestSiblings: true }],
      "@typescript-eslint/restrict-template-expressions": ["error", { allowNumber: true }],
      // Some methods are async only so that an invalid argument rejects the promise instead of throwing.
      "@typescript-eslint/require-await": "off",
      // A result class gets its fields by merging with the interface of the same name.
      "@typescript-eslint/no-unsafe-declaration-merging": "off",
      "@typescript-eslint/no-empty-object-type": ["error", { allowInterfaces: "with-single-extends" }],
    },
  },
  { files: ["sdk/typescript/**/*.ts", "examples/**/*.mts"], rules: { curly: ["error", "multi-line"] } },
  { files: ["web/public/*.js"], languageOptions: { sourceType: "script", globals: globals.browser } },
  {
    files: ["web/**/*.ts", "web/**/*.tsx"],
    languageOptions: { parserOptions: { project: "web/tsconfig.json" } },
    plugins: { "react-hooks": hooks },
    rules: {
      "react-hooks/rules-of-hooks": "error",
      "react-hooks/exhaustive-deps": "error",
      "@typescript-eslint/no-confusing-void-expression": "off",
      // In a form field or a URL, an empty string means the same as no value.
      "@typescript-eslint/prefer-nullish-coalescing": ["error", { ignorePrimitives: true }],
    },
  },
);
