// Gives cells `require` and `import`. Both find the working directory's packages, and then the globally installed ones.
"use strict";
const fs = require("node:fs");
const Module = require("node:module");
const path = require("node:path");
const { pathToFileURL } = require("node:url");

/** @typedef {(name: string, options?: ImportCallOptions) => Promise<Record<string, unknown>>} Import */

const GLOBAL_MODULE_DIRS = ["/usr/local/lib/node_modules", path.resolve(process.execPath, "../../lib/node_modules")];

/**
 * Returns the path of an imaginary source file in a directory. Node resolves names relative to a file.
 * @param {string} dir
 */
function referrerIn(dir) {
  return path.join(dir, "cell");
}

/**
 * Returns the file from which a module's name should be resolved. It throws for a package that is not installed. Node
 * must never be asked for such a package, because it would cache the failure even after the user had installed it.
 * @param {string} name
 */
function findReferrer(name) {
  const local = referrerIn(process.cwd());
  const isPackage = !Module.isBuiltin(name) && !/^([./#]|\w+:)/.test(name);
  if (!isPackage) return local;

  const packageName = name.split("/", name.startsWith("@") ? 2 : 1).join("/");
  /** @param {string} dir */
  const hasPackage = (dir) => ["", ".js"].some((suffix) => fs.existsSync(path.join(dir, packageName + suffix)));
  const localModuleDirs = Module.createRequire(local).resolve.paths(name) ?? [];
  const moduleDir = [...localModuleDirs, ...GLOBAL_MODULE_DIRS].find(hasPackage);
  if (!moduleDir) {
    const error = new Error(`Cannot find module '${name}'; install it with \`npm install ${packageName}\``);
    throw Object.assign(error, { code: "MODULE_NOT_FOUND" });
  }
  return GLOBAL_MODULE_DIRS.includes(moduleDir) ? referrerIn(path.dirname(moduleDir)) : local;
}

/**
 * Checks that a module exports the names that an import declaration asks for, and returns an object that has them.
 * @param {string} moduleName
 * @param {Record<string, unknown>} namespace
 * @param {string[]} names
 */
function requireExports(moduleName, namespace, names) {
  const missing = names.find((name) => !(name in namespace));
  if (!missing) return namespace;

  // Node detects only some of a CommonJS module's exports. The rest are properties of its default export.
  const merged = { ...Object(namespace.default), ...namespace };
  if (names.every((name) => name in merged)) return merged;
  throw new SyntaxError(`The module '${moduleName}' has no export named '${missing}'`);
}

/**
 * Defines the globals `require` and `__import`, and returns that `require`. compile.js turns imports into `__import`.
 * @param {Import} nativeImport Calls import() from the directory in which the kernel started.
 * @returns {NodeJS.Require}
 */
exports.installModuleLoaders = function installModuleLoaders(nativeImport) {
  const initialReferrer = referrerIn(process.cwd());
  const userRequire = Object.assign(
    (/** @type {string} */ name) => Module.createRequire(findReferrer(name))(name),
    Module.createRequire(initialReferrer),
  );

  /** @type {(name: string, options?: ImportCallOptions, names?: string[]) => ReturnType<Import>} */
  const userImport = async (name, options, names = []) => {
    name = String(name);
    const referrer = findReferrer(name);
    const resolvesNatively = referrer === initialReferrer || Module.isBuiltin(name);
    const target = resolvesNatively ? name : Module.createRequire(referrer).resolve(name);
    const namespace = await nativeImport(path.isAbsolute(target) ? pathToFileURL(target).href : target, options);
    return requireExports(name, namespace, names);
  };

  Object.defineProperty(globalThis, "__import", { value: userImport });
  Object.assign(globalThis, { require: userRequire });
  return userRequire;
};
