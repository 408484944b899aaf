import { Resource } from "./http/resource.js";
import type { Session, SignInLink } from "./models.js";
import type { CallOptions } from "./options.js";

/** Signing browsers in. Only a page of the server's own origin can begin, use or end a session. */
export class Sessions extends Resource {
  /** Makes a link, whose browser gets the rights of this client's key. */
  async link({ signal }: CallOptions = {}): Promise<SignInLink> {
    return this.transport.json({ method: "POST", path: this.at("links"), idempotent: true, signal });
  }

  /** Trades this client's key, which may be the token after a link's `#`, for a session. */
  async start({ signal }: CallOptions = {}): Promise<Session> {
    return this.transport.json({ method: "POST", path: this.at(), idempotent: true, signal });
  }

  /** Ends the session whose token this client has, and its streams. */
  async end({ signal }: CallOptions = {}): Promise<void> {
    return this.transport.done({ method: "DELETE", path: this.at(), idempotent: true, signal });
  }
}
