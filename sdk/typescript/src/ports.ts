import { Resource } from "./http/resource.js";
import type { Port, PortOptions } from "./models.js";
import type { CallOptions } from "./options.js";
import { needNode } from "./platform.js";

/* eslint-disable @typescript-eslint/ban-ts-comment, @typescript-eslint/consistent-type-imports -- a browser's project has no Node types, and only this form of the comment reaches the declarations */
/** @ts-ignore */
export type Socket = import("node:net").Socket;
/* eslint-enable @typescript-eslint/ban-ts-comment, @typescript-eslint/consistent-type-imports */

export interface ListenOptions extends CallOptions {
  /** The default is a free one. */
  localPort?: number;
  /** Told why a connection could not be passed on. That connection is closed. */
  onError?: (error: unknown) => void;
}

/** A port on this machine's loopback that leads into a sandbox. */
export interface Listener extends AsyncDisposable {
  readonly host: string;
  readonly port: number;
  /** Stops listening, and cuts off its connections. */
  close(): Promise<void>;
}

/** The ways to reach a server in a sandbox. */
export class Ports extends Resource {
  /** Gives a port a URL, or returns the one that it has. */
  async open(port: number, { signal, ...options }: PortOptions = {}): Promise<Port> {
    return this.transport.json({
      method: "POST",
      path: this.at(),
      json: { ...options, port },
      idempotent: true,
      signal,
    });
  }

  /** Lists the ports that have URLs. */
  async list(options: CallOptions = {}): Promise<Port[]> {
    return this.transport.list(this.at(), {}, options);
  }

  /** Takes a port's URL and token away, and cuts off its visitors. */
  async close(port: number, options?: CallOptions): Promise<void> {
    return this.erase(String(port), options);
  }

  /** Opens a TCP connection to any port, which need have no URL. It needs Node. */
  async connect(port: number, { signal }: CallOptions = {}): Promise<Socket> {
    return needNode("connect", "give the port a URL with open").upgrade(
      this.transport,
      `${this.at(String(port))}/connect`,
      signal,
    );
  }

  /** Listens on loopback, and passes each connection on to a port, until it is closed or its signal aborts. It needs Node. */
  async listen(port: number, options: ListenOptions = {}): Promise<Listener> {
    return needNode("listen", "give the port a URL with open").listen(
      (signal) => this.connect(port, { signal }),
      options,
    );
  }
}
