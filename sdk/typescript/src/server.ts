import { newDecoder } from "./bytes.js";
import { Resource } from "./http/resource.js";
import { collect } from "./http/transport.js";
import type { ServerInfo, ShutdownResult } from "./models.js";
import type { CallOptions } from "./options.js";

/** Manages the server itself. */
export class Server extends Resource {
  /** Returns the server's version, limits and warm pools. */
  async get(options?: CallOptions): Promise<ServerInfo> {
    return this.getJson(this.pathTo(), options);
  }

  /** Returns the server's metrics, in Prometheus's text format. */
  async metrics({ signal }: CallOptions = {}): Promise<string> {
    return newDecoder().decode(await this.transport.call({ method: "GET", path: "/metrics", signal }, collect));
  }

  /**
   * Pauses every sandbox, then stops the server. With `force` nothing is saved, so each sandbox later restarts from its
   * newest snapshot.
   */
  async shutdown({ force, signal }: CallOptions & { force?: boolean } = {}): Promise<ShutdownResult> {
    return this.transport.json({
      method: "POST",
      path: this.pathTo("shutdown"),
      query: { force },
      idempotent: true,
      signal,
    });
  }
}
