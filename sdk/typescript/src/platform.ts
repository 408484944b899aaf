import { invalidRequest } from "./errors.js";
import type { Body } from "./http/body.js";
import type { Endpoint } from "./http/endpoint.js";
import type { Transport } from "./http/transport.js";
import type { Listener, ListenOptions, Socket } from "./ports.js";

/** A local file or directory, ready to be uploaded. */
export type Packed = { isDirectory: true; body: Body } | { isDirectory: false; body: Body; mode: number };

/** The features that need Node. The Node entry point supplies them, so no other module imports a built-in module. */
export interface NodeSupport {
  /** Returns a function that finds the server of a home, or gives undefined while no server is running there. */
  locator(home: string | undefined): () => Endpoint | undefined;
  /** Returns a function that gives the extra options for each fetch. */
  fetchOptions(): () => object;
  pack(path: string): Promise<Packed>;
  /** Like `pack`, but leaves out the paths that `.dockerignore` excludes. */
  packContext(path: string): Promise<Packed>;
  readDockerfile(directory: string): Promise<string | undefined>;
  saveFile(path: string, content: AsyncIterable<Uint8Array>, mode: number, force: boolean): Promise<void>;
  saveDirectory(path: string, archive: AsyncIterable<Uint8Array>, force: boolean): Promise<void>;
  upgrade(transport: Transport, path: string, signal: AbortSignal | undefined): Promise<Socket>;
  listen(connect: (signal: AbortSignal) => Promise<Socket>, options: ListenOptions): Promise<Listener>;
}

export const platform: { node?: NodeSupport } = {};

export function requireNode(what: string, instead: string): NodeSupport {
  if (platform.node) return platform.node;
  throw invalidRequest(`${what} needs Node`, instead);
}

/** Reads an environment variable, if the runtime has any. An empty variable counts as unset. */
export function getEnv(name: string): string | undefined {
  const value = (globalThis as { process?: { env?: Record<string, string | undefined> } }).process?.env?.[name];
  return value === "" ? undefined : value;
}
