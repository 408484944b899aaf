import type { CallOptions } from "../options.js";
import { step } from "./address.js";
import type { Transport } from "./transport.js";

/** The calls under one path. */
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

  /** The path, or that of one member. @internal */
  protected at(...ref: [] | [string]): string {
    return this.#path + ref.map(step).join("");
  }

  /** @internal */
  protected show<T>(path: string, { signal }: CallOptions = {}): Promise<T> {
    return this.#transport.json({ method: "GET", path, signal });
  }

  /** Sends all of the options but the signal as the body. @internal */
  protected submit<T>(
    method: "POST" | "PUT" | "PATCH",
    path: string,
    { signal, ...json }: CallOptions & Record<string, unknown>,
  ): Promise<T> {
    return this.#transport.json({ method, path, json, signal });
  }

  /** @internal */
  protected erase(ref: string, { signal }: CallOptions = {}): Promise<void> {
    return this.#transport.done({ method: "DELETE", path: this.at(ref), signal });
  }
}
