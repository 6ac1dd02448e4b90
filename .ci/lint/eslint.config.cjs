const js = require("@eslint/js");
const globals = require("globals");

module.exports = [
  js.configs.recommended,
  { files: ["crates/**/*.js"], languageOptions: { globals: globals.browser } },
  // Browser tests hand functions to the page.
  { files: ["**/*.mjs", "**/*.cjs"], languageOptions: { globals: { ...globals.node, ...globals.browser } } },
];
