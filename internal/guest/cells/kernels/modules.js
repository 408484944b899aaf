// Gives cells require and import, for the packages of their folder and the global ones.
"use strict";
const fs = require("node:fs");
const Module = require("node:module");
const path = require("node:path");
const { pathToFileURL } = require("node:url");

/** @typedef {(name: string, options?: ImportCallOptions) => Promise<Record<string, unknown>>} Import */

const GLOBAL = ["/usr/local/lib/node_modules", path.resolve(process.execPath, "../../lib/node_modules")];

/**
 * Returns the folder to resolve a name from. Node is never asked for a package that is missing,
 * since it would remember that after the package has been installed.
 * @param {string} name
 */
function originOf(name) {
  const own = path.join(process.cwd(), "cell");
  if (Module.isBuiltin(name) || /^([./#]|\w+:)/.test(name)) return own;
  const root = name.split("/", name.startsWith("@") ? 2 : 1).join("/");
  const folders = [...(Module.createRequire(own).resolve.paths(name) ?? []), ...GLOBAL];
  const folder = folders.find((dir) => ["", ".js"].some((suffix) => fs.existsSync(path.join(dir, root + suffix))));
  if (folder) return GLOBAL.includes(folder) ? path.join(path.dirname(folder), "cell") : own;
  const error = new Error(`Cannot find module '${name}'; install it with \`npm install ${root}\``);
  throw Object.assign(error, { code: "MODULE_NOT_FOUND" });
}

/**
 * @param {Import} load
 * @returns {NodeJS.Require}
 */
exports.provideModules = function provideModules(load) {
  const started = path.join(process.cwd(), "cell");
  const userRequire = Object.assign(
    (/** @type {string} */ name) => Module.createRequire(originOf(name))(name),
    Module.createRequire(started),
  );
  /** @type {(name: string, options?: ImportCallOptions, names?: string[]) => ReturnType<Import>} */
  const userImport = async (name, options, names = []) => {
    const origin = originOf((name = String(name)));
    const target = origin === started || Module.isBuiltin(name) ? name : Module.createRequire(origin).resolve(name);
    const loaded = await load(path.isAbsolute(target) ? pathToFileURL(target).href : target, options);
    const missing = names.find((wanted) => !(wanted in loaded));
    if (!missing) return loaded;
    // Node sees only some of the names that a CommonJS module exports.
    const merged = { ...Object(loaded.default), ...loaded };
    if (names.every((wanted) => wanted in merged)) return merged;
    throw new SyntaxError(`The module '${name}' has no export named '${missing}'`);
  };
  Object.defineProperty(globalThis, "__import", { value: userImport });
  Object.assign(globalThis, { require: userRequire });
  return userRequire;
};
