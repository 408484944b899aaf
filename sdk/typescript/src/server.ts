import { newDecoder } from "./bytes.js";
import { Resource } from "./http/resource.js";
import { collect } from "./http/transport.js";
import type { ServerInfo, ShutdownResult } from "./models.js";
import type { CallOptions } from "./options.js";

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
