import { invalid } from "./errors.js";
import type { Body } from "./http/body.js";
import type { Endpoint } from "./http/endpoint.js";
import type { Transport } from "./http/transport.js";
import type { Listener, ListenOptions, Socket } from "./ports.js";

/** A local file or folder, ready to be sent. */
export type Packed = { folder: true; body: Body } | { folder: false; body: Body; mode: number };

/** What only Node can do. Its entry point provides this, so that nothing else imports a built-in module. */
export interface NodeSupport {
  /** Returns what finds the server of a home, or undefined while none runs there. */
  locator(home: string | undefined): () => Endpoint | undefined;
  /** Returns what gives the further options of each fetch. */
  fetchOptions(): () => object;
  pack(path: string): Promise<Packed>;
  /** As pack, without what a `.dockerignore` names. */
  packContext(path: string): Promise<Packed>;
  readDockerfile(folder: string): Promise<string | undefined>;
  saveFile(path: string, content: AsyncIterable<Uint8Array>, mode: number, force: boolean): Promise<void>;
  saveFolder(path: string, archive: AsyncIterable<Uint8Array>, force: boolean): Promise<void>;
  upgrade(transport: Transport, path: string, signal: AbortSignal | undefined): Promise<Socket>;
  listen(connect: (signal: AbortSignal) => Promise<Socket>, options: ListenOptions): Promise<Listener>;
}

export const platform: { node?: NodeSupport } = {};

export function needNode(what: string, instead: string): NodeSupport {
  if (platform.node) return platform.node;
  throw invalid(`${what} needs Node`, instead);
}

/** Reads a variable wherever there are any. An empty one counts as unset. */
export function variable(name: string): string | undefined {
  const value = (globalThis as { process?: { env?: Record<string, string | undefined> } }).process?.env?.[name];
  return value === "" ? undefined : value;
}
