import { readFileSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { isAbsolute, join, resolve } from "node:path";
import { hasCode, invalidRequest } from "../errors.js";
import type { Endpoint } from "../http/endpoint.js";
import { getEnv } from "../platform.js";

/** The server holds a lock on this byte of server.json for as long as the file's contents are valid. */
const readyByte = 1;

function defaultHome(): string {
  const state = getEnv("XDG_STATE_HOME") ?? "";
  return getEnv("PADDOCK_HOME") ?? join(isAbsolute(state) ? state : join(homedir(), ".local", "state"), "paddock");
}

function readIfExists(path: string): string | undefined {
  try {
    return readFileSync(path, "utf8");
  } catch (error) {
    if (hasCode(error, "ENOENT", "ESRCH")) return undefined;
    throw invalidRequest(
      `cannot look for a server: ${(error as Error).message}`,
      "set PADDOCK_HOME to a directory that you own",
    );
  }
}

/** Identifies a live process by PID and start time, so that a later process with the same PID does not match. */
function processIdentity(pid: number): string | undefined {
  const stat = readIfExists(`/proc/${pid}/stat`) ?? "";
  const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
  const [state, started] = [fields[0], fields[19]];
  return started && state !== "Z" && state !== "X" ? `${pid} ${started}` : undefined;
}

/** Reports whether a process holds the server's lock. Node cannot query a lock, but /proc/locks lists them all. */
function holdsLock(pid: number, file: string): boolean {
  const inode = statSync(file, { bigint: true, throwIfNoEntry: false })?.ino;
  const locks = new RegExp(
    String.raw`^\d+: POSIX +ADVISORY +WRITE +${pid} \w+:\w+:${inode ?? "none"} (\d+) (\d+)$`,
    "gm",
  );
  return [...(readIfExists("/proc/locks") ?? "").matchAll(locks)].some(
    ([, from, to]) => Number(from) <= readyByte && readyByte <= Number(to),
  );
}

function readServerFile(file: string): { url?: string; api_key?: string; pid?: number } {
  const text = readIfExists(file) ?? "";
  try {
    return { ...(JSON.parse(text) as object) };
  } catch {
    return {}; // a server that is still starting has not written the file yet
  }
}

/**
 * The server that was last seen to hold its lock. Listing the locks takes milliseconds, so each server is checked only
 * once.
 */
let verifiedServer = "";

/**
 * Returns a function that finds the server of a home. A crashed server leaves its file behind, so the function checks
 * the lock. Otherwise the key could go to whichever process has the port now.
 */
export function locator(home: string | undefined): () => Endpoint | undefined {
  const file = resolve(home ?? defaultHome(), "server.json");
  return () => {
    const { url, api_key: apiKey, pid } = readServerFile(file);
    const identity = Number.isInteger(pid) && processIdentity(Number(pid));
    if (!url || !identity) return undefined;
    const server = `${identity} ${url} ${file}`;
    if (server !== verifiedServer && !holdsLock(Number(pid), file)) return undefined;
    verifiedServer = server;
    return { url, apiKey };
  };
}
