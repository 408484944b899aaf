import type { CallOptions } from "../options.js";
import { pathSegment } from "./address.js";
import type { Transport } from "./transport.js";

/** The base class for a group of calls under one URL path. */
export abstract class Resource {
  readonly #transport: Transport;
  readonly #path: string;

  /** @internal */
  constructor(transport: Transport, path: string) {
    this.#transport = transport;
    this.#path = path;
  }

  /** @internal */
  protected get transport(): Transport {
    return this.#transport;
  }

  /** Returns the collection's URL path, or the path of one member. @internal */
  protected pathTo(...ref: [] | [string]): string {
    return this.#path + ref.map(pathSegment).join("");
  }

  /** @internal */
  protected getJson<T>(path: string, { signal }: CallOptions = {}): Promise<T> {
    return this.#transport.json({ method: "GET", path, signal });
  }

  /** Sends every option except the signal as the JSON body. @internal */
  protected sendJson<T>(
    method: "POST" | "PUT" | "PATCH",
    path: string,
    { signal, ...json }: CallOptions & Record<string, unknown>,
  ): Promise<T> {
    return this.#transport.json({ method, path, json, signal });
  }

  /** @internal */
  protected deleteMember(ref: string, { signal }: CallOptions = {}): Promise<void> {
    return this.#transport.callAndDiscard({ method: "DELETE", path: this.pathTo(ref), signal });
  }
}
