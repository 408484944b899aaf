import { Resource } from "./http/resource.js";
import type { Port, PortOptions } from "./models.js";
import type { CallOptions } from "./options.js";
import { requireNode } from "./platform.js";

/* eslint-disable @typescript-eslint/ban-ts-comment, @typescript-eslint/consistent-type-imports --
   A browser project has no Node types, and only a doc comment is copied into the declaration files. */
/** @ts-ignore */
export type Socket = import("node:net").Socket;
/* eslint-enable @typescript-eslint/ban-ts-comment, @typescript-eslint/consistent-type-imports */

export interface ListenOptions extends CallOptions {
  /** The local port to listen on. The default is any free port. */
  localPort?: number;
  /** Called when a connection cannot be forwarded. That connection is then closed. */
  onError?: (error: unknown) => void;
}

/** A port on this machine's loopback interface that forwards to a sandbox. */
export interface Listener extends AsyncDisposable {
  readonly host: string;
  readonly port: number;
  /** Stops listening, and closes the open connections. */
  close(): Promise<void>;
}

/** Manages access to a sandbox's ports. */
export class Ports extends Resource {
  /** Gives a port a URL, or returns the URL that the port already has. */
  async open(port: number, { signal, ...options }: PortOptions = {}): Promise<Port> {
    return this.transport.json({
      method: "POST",
      path: this.pathTo(),
      json: { ...options, port },
      idempotent: true,
      signal,
    });
  }

  /** Lists the ports that have URLs. */
  async list(options: CallOptions = {}): Promise<Port[]> {
    return this.transport.list(this.pathTo(), {}, options);
  }

  /** Removes a port's URL and token, and disconnects its visitors. */
  async close(port: number, options?: CallOptions): Promise<void> {
    return this.deleteMember(String(port), options);
  }

  /** Opens a TCP connection to any port, whether or not the port has a URL. It needs Node. */
  async connect(port: number, { signal }: CallOptions = {}): Promise<Socket> {
    return requireNode("connect", "give the port a URL with open").upgrade(
      this.transport,
      `${this.pathTo(String(port))}/connect`,
      signal,
    );
  }

  /**
   * Listens on loopback and forwards each connection to a port in the sandbox, until the listener is closed or its
   * signal aborts. It needs Node.
   */
  async listen(port: number, options: ListenOptions = {}): Promise<Listener> {
    return requireNode("listen", "give the port a URL with open").listen(
      (signal) => this.connect(port, { signal }),
      options,
    );
  }
}
