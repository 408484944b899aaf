// Compiles a cell into a script that V8's REPL mode can evaluate. It strips types and `export`, and turns imports into
// calls. Every line keeps its number, so that stack traces match the cell's source.
"use strict";
const Module = require("node:module");

// Node has a copy of the Acorn parser, which --expose-internals makes available.
const requireAcorn = (/** @type {string} */ name) => require("internal/deps/acorn/" + name);
const acorn = requireAcorn("acorn/dist/acorn");
const walk = requireAcorn("acorn-walk/dist/walk");

/** @typedef {{start: number, end: number, type: string, [field: string]: any}} SyntaxNode */
/** @typedef {{start: number, end: number, replacement: string}} Edit */

/**
 * Returns statements that do what an import declaration does, with the `__import` function from modules.js.
 * @param {string} code
 * @param {SyntaxNode} declaration
 */
function rewriteImport(code, declaration) {
  /** @type {SyntaxNode[]} */
  const attributes = declaration.attributes ?? [];
  /** @type {SyntaxNode[]} */
  const specifiers = declaration.specifiers;
  const namespace = specifiers.find(({ type }) => type === "ImportNamespaceSpecifier");
  const named = specifiers.filter((specifier) => specifier !== namespace);

  const options = attributes.map(({ start, end }) => code.slice(start, end));
  const names = named.map(({ imported }) => JSON.stringify(imported?.name ?? imported?.value ?? "default"));
  const call = `await __import(${declaration.source.raw}, {with: {${options}}}, [${names}])`;

  const bindings = named.map(({ local }, i) => `${names[i]}: ${local.name}`);
  const bindNamespace = namespace ? `const ${namespace.local.name} = ${call}; ` : "";
  return `${bindNamespace}const {${bindings}} = ${call};`;
}

/**
 * Applies edits from last to first, so that the offsets of the remaining edits stay valid.
 * @param {string} code
 * @param {Edit[]} edits
 */
function applyEdits(code, edits) {
  for (const { start, end, replacement } of edits.sort((a, b) => b.start - a.start)) {
    const lineBreaks = code.slice(start, end).replace(/[^\n]/g, "");
    code = code.slice(0, start) + replacement + lineBreaks + code.slice(end);
  }
  return code;
}

/**
 * Rewrites the `import` and `export` syntax that only a module may use.
 * @param {string} code
 */
function removeModuleSyntax(code) {
  const options = { ecmaVersion: "latest", allowAwaitOutsideFunction: true, allowImportExportEverywhere: true };
  let tree;
  try {
    tree = acorn.parse(code, options);
  } catch {
    return code; // V8 will report the syntax error, or may know newer syntax than Acorn does.
  }

  /** @type {Edit[]} */
  const edits = [];
  /** @param {SyntaxNode} node */
  function removeExport(node) {
    edits.push({ start: node.start, end: node.declaration?.start ?? node.end, replacement: "" });
  }
  walk.simple(tree, {
    /** @param {SyntaxNode} node */
    ImportDeclaration(node) {
      edits.push({ start: node.start, end: node.end, replacement: rewriteImport(code, node) });
    },
    /** @param {SyntaxNode} node */
    ImportExpression(node) {
      edits.push({ start: node.start, end: node.start + "import".length, replacement: "__import" });
    },
    ExportNamedDeclaration: removeExport,
    ExportDefaultDeclaration: removeExport,
  });
  return applyEdits(code, edits);
}

/**
 * Returns a function that turns TypeScript into JavaScript. It uses sucrase if that is installed, and otherwise Node's
 * own support. If there is neither, the kernel exits.
 * @param {NodeJS.Require} userRequire
 * @returns {(code: string) => string}
 */
function createTypeStripper(userRequire) {
  try {
    const { transform } = userRequire("sucrase");
    const options = { transforms: ["typescript"], disableESTransforms: true, keepUnusedImports: true };
    return (code) => transform(code, options).code;
  } catch {
    const stripTypes = Reflect.get(Module, "stripTypeScriptTypes");
    if (stripTypes) return (code) => stripTypes(code, { mode: "transform" });
    console.error("this version of Node cannot run TypeScript by itself");
    process.exit(1);
  }
}

/**
 * Reports whether a cell is something like `{a: 1}`, which a console treats as an object and not as a block.
 * @param {string} code
 */
function isObjectLiteral(code) {
  return /^\s*\{\s*(["'\w$]+\s*[:,}]|\.\.\.|\})[^;]*$/.test(code) && /\}\s*$/.test(code);
}

/**
 * Returns a function that compiles a cell.
 * @param {string} language "javascript" or "typescript"
 * @param {NodeJS.Require} userRequire
 * @returns {(code: string) => string}
 */
exports.createCompiler = function createCompiler(language, userRequire) {
  const stripTypes = language === "typescript" ? createTypeStripper(userRequire) : undefined;
  return (code) => {
    if (isObjectLiteral(code)) code = `(${code})`;
    if (stripTypes) code = stripTypes(code);
    // Most cells have neither keyword, and need not be parsed.
    return /\b(import|export)\b/.test(code) ? removeModuleSyntax(code) : code;
  };
};
