// A name need not be UTF-8, so in a download a path is a string with one character for each of its bytes.
import { randomUUID } from "node:crypto";
import type { Stats } from "node:fs";
import { lstat, readdir } from "node:fs/promises";
import { dirname } from "node:path";
import { hasCode } from "../errors.js";

export const spelt = (path: string | Uint8Array): string => Buffer.from(path).toString("latin1");
export const raw = (path: string): Buffer => Buffer.from(path, "latin1");
export const quoted = (path: string): string => JSON.stringify(raw(path).toString());

export const temporaryPrefix = ".paddock-tmp-";
export const temporaryIn = (folder: string): string => `${folder}/${temporaryPrefix}${randomUUID()}`;

export const namesIn = (folder: string): Promise<string[]> => readdir(raw(folder), "latin1");

/** Describes a path without following a final link, or returns undefined if nothing is there. */
export async function describe(path: string): Promise<Stats | undefined> {
  try {
    return await lstat(raw(path));
  } catch (error) {
    if (hasCode(error, "ENOENT", "ENOTDIR")) return undefined;
    throw error;
  }
}

/** Lists an absolute path and every folder above it, nearest first. */
export function upward(path: string): string[] {
  return dirname(path) === path ? [path] : [path, ...upward(dirname(path))];
}
