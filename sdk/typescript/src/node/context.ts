// Reads a local build context: its Dockerfile, and its files except for those that .dockerignore excludes.
import { readFile } from "node:fs/promises";
import { join, posix } from "node:path";
import { hasCode, invalidRequest } from "../errors.js";
import type { Packed } from "../platform.js";
import { type Ignorer, pack } from "./pack.js";

/** Reads a text file in UTF-8, or in UTF-16 with a byte order mark, and normalizes its line endings. */
async function readText(path: string): Promise<string | undefined> {
  let bytes: Buffer;
  try {
    bytes = await readFile(path);
  } catch (error) {
    if (hasCode(error, "ENOENT", "ENOTDIR")) return undefined;
    throw error;
  }
  const encoding = { fffe: "utf-16le", feff: "utf-16be" }[bytes.toString("hex", 0, 2)] ?? "utf-8";
  try {
    return new TextDecoder(encoding, { fatal: true }).decode(bytes).replace(/\r\n?/g, "\n");
  } catch {
    throw invalidRequest(`${path} is not UTF-8`, "save it as UTF-8");
  }
}

const wildcards: Record<string, string | undefined> = { "**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]" };

/** Compiles a .dockerignore pattern. A pattern that matches a directory also matches everything below it. */
function compilePattern(pattern: string): RegExp {
  const source = pattern.replace(/\*\*\/?|\[(?:\\.|[^\]])+\]|\\?./gu, (token) => {
    if (/^\[.+\]$/.test(token)) return token;
    return wildcards[token] ?? token.replace(/^\\(?=.)/, "").replace(/[$()*+.?[\\\]^{|}]/, "\\$&");
  });
  try {
    return new RegExp(`^${source}(?:/.*)?$`, "s");
  } catch {
    throw invalidRequest(`.dockerignore has the malformed pattern ${JSON.stringify(pattern)}`, "correct the pattern");
  }
}

function parseDockerignore(text: string): Ignorer {
  const lines = text.split("\n").filter((line) => !line.startsWith("#") && line.trim() !== "");
  const rules = lines.map((line) => ({
    ignores: !line.trim().startsWith("!"),
    matcher: compilePattern(posix.normalize(line.replace(/^\s*!/, "").trim()).replace(/^\/|\/$/g, "")),
  }));
  return (name) => {
    const last = rules.findLastIndex(({ matcher }) => matcher.test(name));
    const ignored = rules[last]?.ignores ?? false;
    return { ignored, wholly: ignored && rules.slice(last).every(({ ignores }) => ignores) };
  };
}

export function readDockerfile(directory: string): Promise<string | undefined> {
  return readText(join(directory, "Dockerfile"));
}

export async function packContext(path: string): Promise<Packed> {
  const text = (await readText(join(path, "Dockerfile.dockerignore"))) ?? (await readText(join(path, ".dockerignore")));
  return pack(path, parseDockerignore(text ?? ""));
}
