import { readFileSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { isAbsolute, join, resolve } from "node:path";
import { hasCode, invalid } from "../errors.js";
import type { Endpoint } from "../http/endpoint.js";
import { variable } from "../platform.js";

/** A server locks this byte of its file for as long as what the file says is true. */
const readyByte = 1;

function defaultHome(): string {
  const state = variable("XDG_STATE_HOME") ?? "";
  return variable("PADDOCK_HOME") ?? join(isAbsolute(state) ? state : join(homedir(), ".local", "state"), "paddock");
}

function readIfThere(path: string): string | undefined {
  try {
    return readFileSync(path, "utf8");
  } catch (error) {
    if (hasCode(error, "ENOENT", "ESRCH")) return undefined;
    throw invalid(`cannot look for a server: ${(error as Error).message}`, "set PADDOCK_HOME to a folder of your own");
  }
}

/** Names a living process in a way that no later one with its PID can match. */
function identityOf(pid: number): string | undefined {
  const stat = readIfThere(`/proc/${pid}/stat`) ?? "";
  const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
  const [state, started] = [fields[0], fields[19]];
  return started && state !== "Z" && state !== "X" ? `${pid} ${started}` : undefined;
}

/** Node cannot ask about a lock, but Linux lists them all. */
function holdsLock(pid: number, file: string): boolean {
  const inode = statSync(file, { bigint: true, throwIfNoEntry: false })?.ino;
  const locks = new RegExp(
    String.raw`^\d+: POSIX +ADVISORY +WRITE +${pid} \w+:\w+:${inode ?? "none"} (\d+) (\d+)$`,
    "gm",
  );
  return [...(readIfThere("/proc/locks") ?? "").matchAll(locks)].some(
    ([, from, to]) => Number(from) <= readyByte && readyByte <= Number(to),
  );
}

function announcementIn(file: string): { url?: string; api_key?: string; pid?: number } {
  const text = readIfThere(file) ?? "";
  try {
    return { ...(JSON.parse(text) as object) };
  } catch {
    return {}; // a server that is starting has not written it yet
  }
}

/** The server that was last seen to hold its lock. Listing the locks takes milliseconds, so it is done once for each. */
let trusted = "";

/** A server that has died leaves its file behind, and its key must not go to whoever has the port now. */
export function locator(home: string | undefined): () => Endpoint | undefined {
  const file = resolve(home ?? defaultHome(), "server.json");
  return () => {
    const { url, api_key: apiKey, pid } = announcementIn(file);
    const identity = Number.isInteger(pid) && identityOf(Number(pid));
    if (!url || !identity) return undefined;
    const server = `${identity} ${url} ${file}`;
    if (server !== trusted && !holdsLock(Number(pid), file)) return undefined;
    trusted = server;
    return { url, apiKey };
  };
}
