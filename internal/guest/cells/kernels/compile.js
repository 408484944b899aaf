// Turns a cell into a script: no types, no exports, and imports as calls. Each line keeps its number.
"use strict";
const Module = require("node:module");

// Node carries a parser, which --expose-internals lends.
const internal = (/** @type {string} */ name) => require("internal/deps/acorn/" + name);
const acorn = internal("acorn/dist/acorn");
const walk = internal("acorn-walk/dist/walk");

/** @typedef {{start: number, end: number, type: string, [field: string]: any}} Syntax */

/**
 * @param {string} code
 * @param {Syntax} node
 */
function importAsCall(code, node) {
  /** @type {Syntax[]} */
  const attributes = node.attributes ?? [];
  const options = attributes.map(({ start, end }) => code.slice(start, end));
  /** @type {Syntax[]} */
  const specifiers = node.specifiers;
  const named = specifiers.filter(({ type }) => type !== "ImportNamespaceSpecifier");
  const names = named.map(({ imported }) => JSON.stringify(imported?.name ?? imported?.value ?? "default"));
  const call = `await __import(${node.source.raw}, {with: {${options}}}, [${names}])`;
  const whole = specifiers.find((specifier) => !named.includes(specifier));
  const bindings = named.map(({ local }, i) => `${names[i]}: ${local.name}`);
  return (whole ? `const ${whole.local.name} = ${call}; ` : "") + `const {${bindings}} = ${call};`;
}

/** @param {string} code */
function toScript(code) {
  const options = { ecmaVersion: "latest", allowAwaitOutsideFunction: true, allowImportExportEverywhere: true };
  /** @type {[number, number, string][]} */
  const edits = [];
  /** @param {Syntax} node */
  const unexport = (node) => edits.push([node.start, node.declaration?.start ?? node.end, ""]);
  let tree;
  try {
    tree = acorn.parse(code, options);
  } catch {
    return code; // V8 words the error, or knows newer syntax
  }
  walk.simple(tree, {
    ImportDeclaration: (/** @type {Syntax} */ node) => edits.push([node.start, node.end, importAsCall(code, node)]),
    ImportExpression: (/** @type {Syntax} */ node) => edits.push([node.start, node.start + "import".length, "__import"]),
    ExportNamedDeclaration: unexport,
    ExportDefaultDeclaration: unexport,
  });
  for (const [start, end, text] of edits.sort((a, b) => b[0] - a[0])) {
    code = code.slice(0, start) + text + code.slice(start, end).replace(/[^\n]/g, "") + code.slice(end);
  }
  return code;
}

/**
 * @param {NodeJS.Require} userRequire
 * @returns {(code: string) => string}
 */
function typeStripper(userRequire) {
  const native = Reflect.get(Module, "stripTypeScriptTypes");
  try {
    const { transform } = userRequire("sucrase");
    const options = { transforms: ["typescript"], disableESTransforms: true, keepUnusedImports: true };
    return (code) => transform(code, options).code;
  } catch {
    if (native) return (code) => native(code, { mode: "transform" });
    console.error("this Node cannot read TypeScript by itself");
    process.exit(1);
  }
}

/**
 * @param {string} language
 * @param {NodeJS.Require} userRequire
 * @returns {(code: string) => string}
 */
exports.compiler = function compiler(language, userRequire) {
  const strip = language === "typescript" ? typeStripper(userRequire) : String;
  return (code) => {
    // As in a console, {a: 1} is an object and not a block.
    if (/^\s*\{\s*(["'\w$]+\s*[:,}]|\.\.\.|\})[^;]*$/.test(code) && /\}\s*$/.test(code)) code = `(${code})`;
    code = strip(code);
    return /\b(import|export)\b/.test(code) ? toScript(code) : code;
  };
};
