import { Resource } from "./http/resource.js";
import type { Session, SignInLink } from "./models.js";
import type { CallOptions } from "./options.js";

/** Signs browsers in to the dashboard. Only a page from the server's own origin can start, use or end a session. */
export class Sessions extends Resource {
  /** Returns a single-use URL that signs a browser in with the permissions of this client's API key. */
  async link({ signal }: CallOptions = {}): Promise<SignInLink> {
    return this.transport.json({ method: "POST", path: this.pathTo("links"), idempotent: true, signal });
  }

  /** Exchanges this client's API key for a session. The key may be the token after the `#` of a sign-in link. */
  async start({ signal }: CallOptions = {}): Promise<Session> {
    return this.transport.json({ method: "POST", path: this.pathTo(), idempotent: true, signal });
  }

  /** Ends the session whose token this client uses, and closes the session's streams. */
  async end({ signal }: CallOptions = {}): Promise<void> {
    return this.transport.callAndDiscard({ method: "DELETE", path: this.pathTo(), idempotent: true, signal });
  }
}
