// A file name need not be UTF-8. So the download code represents a path as a byte string: a latin1 string that has one
// character for each byte.
import { randomUUID } from "node:crypto";
import type { Stats } from "node:fs";
import { lstat, readdir } from "node:fs/promises";
import { dirname } from "node:path";
import { hasCode } from "../errors.js";

export const toByteString = (path: string | Uint8Array): string => Buffer.from(path).toString("latin1");
export const toBuffer = (path: string): Buffer => Buffer.from(path, "latin1");
export const quoted = (path: string): string => JSON.stringify(toBuffer(path).toString());

export const temporaryPrefix = ".paddock-tmp-";
export const temporaryPathIn = (directory: string): string => `${directory}/${temporaryPrefix}${randomUUID()}`;

export const namesIn = (directory: string): Promise<string[]> => readdir(toBuffer(directory), "latin1");

/** Describes a path without following a final symbolic link. Returns undefined if the path does not exist. */
export async function lstatIfExists(path: string): Promise<Stats | undefined> {
  try {
    return await lstat(toBuffer(path));
  } catch (error) {
    if (hasCode(error, "ENOENT", "ENOTDIR")) return undefined;
    throw error;
  }
}

/** Lists an absolute path and every directory above it, nearest first. */
export function selfAndAncestors(path: string): string[] {
  return dirname(path) === path ? [path] : [path, ...selfAndAncestors(dirname(path))];
}
