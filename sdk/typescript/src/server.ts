import { newDecoder } from "./bytes.js";
import { Resource } from "./http/resource.js";
import { collect } from "./http/transport.js";
import type { CallOptions } from "./options.js";
import type { Enforcement, Isolation } from "./sandboxes/types.js";

/** Describes a server and its host. */
export interface ServerInfo {
  version: string;
  maxSandboxes: number;
  /** Of one sandbox, as `maxMemory` is. */
  maxCpus: number;
  maxMemory: number;
  enforcement: Enforcement;
  pools: Pool[] | null;
  defaultIsolation: Isolation;
}

/** Holds sandboxes of one template, size and isolation that have started and wait to be claimed. */
export interface Pool {
  template: string;
  isolation: Isolation;
  cpus: number;
  memory: number;
  disk: number;
  ready: number;
  size: number;
}

export interface ShutdownResult {
  /** How many sandboxes were ended. */
  stopped: number;
  /** How many of those were saved whole. */
  paused: number;
}

/** The server itself. */
export class Server extends Resource {
  async get(options?: CallOptions): Promise<ServerInfo> {
    return this.show(this.at(), options);
  }

  /** Its metrics, in Prometheus's text format. */
  async metrics({ signal }: CallOptions = {}): Promise<string> {
    return newDecoder().decode(await this.transport.call({ method: "GET", path: "/metrics", signal }, collect));
  }

  /** Pauses every sandbox, and ends the server. With `force` it saves nothing, and each goes back to its newest snapshot. */
  async shutdown({ force, signal }: CallOptions & { force?: boolean } = {}): Promise<ShutdownResult> {
    return this.transport.json({
      method: "POST",
      path: this.at("shutdown"),
      query: { force },
      idempotent: true,
      signal,
    });
  }
}
