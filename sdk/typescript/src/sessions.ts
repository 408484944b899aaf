import { Resource } from "./http/resource.js";
import type { CallOptions } from "./options.js";

/** A URL that signs one browser in to the dashboard, once. */
export interface SignInLink {
  url: string;
  expiresAt: Date;
}

/** A browser's stand-in for an API key. */
export interface Session {
  /** Goes where an API key would. It works only together with the cookie that came with it. */
  token: string;
  expiresAt: Date;
}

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
