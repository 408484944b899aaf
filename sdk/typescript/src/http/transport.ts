import { concat, newDecoder } from "../bytes.js";
import { ConnectionError, invalid, refusalOf } from "../errors.js";
import type { ListOptions, Page } from "../options.js";
import { platform, variable } from "../platform.js";
import { childSignal } from "../signals.js";
import { type ByteStream, chunksOf, streamOf } from "../streams.js";
import { type Query, queryText } from "./address.js";
import { type Body, isStream } from "./body.js";
import { type Endpoint, type EndpointOptions, locator } from "./endpoint.js";
import { type Peer, Retry } from "./retry.js";
import { fromWire, toWire } from "./wire.js";

/** Configures a client. With none of them it finds its server as the CLI does. */
export interface ClientOptions extends EndpointOptions {
  /** For how many seconds a server that has answered before may be away. The default is 60, and 0 turns retries off. */
  retryFor?: number;
  /** The W3C trace that calls join, or what gives the present one. The default is the variable `TRACEPARENT`. */
  traceparent?: string | (() => string | undefined);
  /** Takes the place of the global `fetch`. Timeouts and certificates are then up to it. */
  fetch?: (url: string, init: RequestInit) => Promise<Response>;
}

export interface Call {
  method: "GET" | "POST" | "PUT" | "PATCH" | "DELETE";
  path: string;
  query?: Query;
  headers?: Record<string, string>;
  /** The body, in the SDK's spelling. */
  json?: object;
  body?: Body;
  /** A repeat is harmless without a key. */
  idempotent?: boolean;
  signal: AbortSignal | undefined;
}

/** How long a server that has never answered is tried for. It is short because the likely cause is a wrong address. */
const firstContact = 2000;

export function idempotencyKey(): string {
  // randomUUID is missing from pages that are not served over HTTPS.
  return Array.from(crypto.getRandomValues(new Uint32Array(4)), (part) => part.toString(36)).join("-");
}

/** Makes calls to one server, and retries them. */
export class Transport implements Peer {
  readonly #options: ClientOptions;
  readonly #locate: () => Endpoint | undefined;
  readonly #fetchOptions: (() => object) | undefined;
  #url = "";
  #answered = false;

  constructor(options: ClientOptions) {
    if (!((options.retryFor ?? 0) >= 0)) throw invalid("retryFor is not a number of seconds", "pass one, or 0");
    this.#options = options;
    this.#locate = locator(options);
    this.#fetchOptions = options.fetch ? undefined : platform.node?.fetchOptions();
  }

  endpoint(): Endpoint {
    const endpoint = this.#locate();
    if (endpoint) {
      this.#url = endpoint.url;
      return endpoint;
    }
    const hint = "start one with `paddock env`, or set PADDOCK_URL and PADDOCK_API_KEY";
    throw new ConnectionError({ code: "no_server", detail: "no Paddock server is running", hint });
  }

  /** The headers of every request. */
  headers({ apiKey }: Endpoint): Record<string, string> {
    const { traceparent = variable("TRACEPARENT") } = this.#options;
    const trace = typeof traceparent === "function" ? traceparent() : traceparent;
    return {
      ...(apiKey && { Authorization: `Bearer ${apiKey}` }),
      // The standard says to ignore one that is malformed.
      ...(trace && /^[0-9a-f-]{55}$/.test(trace) && { Traceparent: trace }),
    };
  }

  patience(): number {
    return Math.min((this.#options.retryFor ?? 60) * 1000, this.#answered ? Infinity : firstContact);
  }

  async answers(signal: AbortSignal | undefined): Promise<boolean> {
    try {
      await (await this.send({ method: "GET", path: "/v1/me", signal })).text();
      return true;
    } catch {
      return false;
    }
  }

  /** The error for a connection that failed with a cause. */
  broken(cause: unknown): ConnectionError {
    let root = Object(cause) as { cause?: unknown; code?: unknown; message?: unknown };
    while (root.cause) root = root.cause;
    const [code, hint] = /CERT|UNABLE_TO_VERIFY/.test(String(root.code))
      ? ["untrusted_certificate", "check its name, or trust its certificate with PADDOCK_CA_FILE"]
      : ["connection_failed", "check that it is running"];
    const reason = String(root.message === "" ? root.code : root.message);
    return new ConnectionError(
      { code, detail: `no connection to the Paddock server at ${this.#url}: ${reason}`, hint },
      { cause },
    );
  }

  /** Makes one try, and returns only a successful response. */
  async send(call: Call): Promise<Response> {
    const { method, signal } = call;
    signal?.throwIfAborted();
    const endpoint = this.endpoint();
    const url = endpoint.url + call.path + queryText(call.query);
    const headers = { ...this.headers(endpoint), ...call.headers };
    // A redirect is never followed: it would turn a POST into a GET, or take a file elsewhere.
    const init: RequestInit = { ...this.#fetchOptions?.(), method, headers, signal, redirect: "manual" };
    const source: { failure?: unknown } = {};
    const body = call.json ? JSON.stringify(toWire(call.json)) : call.body?.open();
    if (!isStream(body)) {
      init.body = body;
    } else if (platform.node) {
      // Under any other policy for redirects, Node keeps a copy of the whole stream.
      Object.assign(init, { body: streamOf(watched(body, source)), duplex: "half", redirect: "error", window: null });
    } else {
      init.body = await new Response(streamOf(body)).blob(); // browsers stream a request over HTTP/2 alone
    }
    let response: Response;
    try {
      response = await (this.#options.fetch ?? fetch)(url, init);
    } catch (error) {
      signal?.throwIfAborted();
      throw "failure" in source ? source.failure : this.broken(error);
    }
    this.#answered = true;
    if (response.ok) return response;
    const text = await response.text().catch(() => "");
    throw refusalOf(endpoint.url, response.status, text, response.headers.get("Retry-After"));
  }

  /** The body of a response. One that is cut off fails; it never ends early. */
  async *chunks(response: Response, signal: AbortSignal | undefined): AsyncGenerator<Uint8Array, void> {
    try {
      if (response.body) yield* chunksOf<Uint8Array>(response.body);
    } catch (error) {
      signal?.throwIfAborted();
      throw this.broken(error);
    }
  }

  /** Makes a call and reads its reply, both again if the connection fails. */
  async call<T>(call: Call, read: (body: AsyncIterable<Uint8Array>, response: Response) => T | Promise<T>): Promise<T> {
    const headers = { ...call.headers };
    if (call.json) headers["Content-Type"] = "application/json";
    if (call.method !== "GET" && !call.idempotent) headers["Idempotency-Key"] ??= idempotencyKey();
    const retry = new Retry(this, call.signal);
    try {
      for (;;) {
        // fetch leaves its listener on a signal until it is collected, and callers' signals live long.
        const { signal, abort } = childSignal(call.signal);
        try {
          const response = await this.send({ ...call, headers, signal });
          return await read(this.chunks(response, signal), response);
        } catch (error) {
          if (call.body?.spent) throw error;
          await retry.after(error);
        } finally {
          abort();
        }
      }
    } finally {
      retry.reset();
    }
  }

  /** Makes a call whose reply is JSON, and returns that with the status. */
  reply<T>(call: Call): Promise<[T, number]> {
    return this.call(call, async (body, { status }) => {
      const text = newDecoder().decode(await collect(body));
      try {
        return [fromWire(JSON.parse(text)) as T, status];
      } catch {
        throw refusalOf(this.#url, status, text);
      }
    });
  }

  async json<T>(call: Call): Promise<T> {
    return (await this.reply<T>(call))[0];
  }

  /** Makes a call whose reply says nothing. */
  async done(call: Call): Promise<void> {
    await this.call(call, collect);
  }

  /** Opens a reply as a stream. Only the opening is retried. */
  async stream(call: Call): Promise<ByteStream> {
    const { signal, abort } = childSignal(call.signal);
    const retry = new Retry(this, signal);
    try {
      for (;;) {
        try {
          return streamOf(andThen(this.chunks(await this.send({ ...call, signal }), signal), abort), abort);
        } catch (error) {
          await retry.after(error);
        }
      }
    } catch (error) {
      abort();
      throw error;
    } finally {
      retry.reset();
    }
  }

  /** Fetches one page of a list, and converts its items, whose type only the caller knows. */
  async page<T>(
    path: string,
    query: Query,
    signal: AbortSignal | undefined,
    convert: (item: never) => T,
  ): Promise<Page<T>> {
    const page = await this.json<Page<never>>({ method: "GET", path, query, signal });
    return { ...page, items: page.items.map(convert) };
  }

  /** Fetches the pages of a list. */
  async list<T>(path: string, query: Query, { signal, limit = Infinity }: ListOptions): Promise<T[]> {
    const items: T[] = [];
    for (let cursor: string | undefined; items.length < limit;) {
      const page = await this.json<Page<T>>({ method: "GET", path, query: { ...query, cursor }, signal });
      for (const item of page.items) items.push(item);
      if (!(cursor = page.nextCursor)) break;
    }
    return items.slice(0, limit);
  }
}

export async function collect(chunks: AsyncIterable<Uint8Array>): Promise<ReturnType<typeof concat>> {
  const parts: Uint8Array[] = [];
  for await (const chunk of chunks) parts.push(chunk);
  return concat(parts);
}

/** Notes a failure of the caller's own data, which fetch would report as one of the network. */
async function* watched(chunks: AsyncIterable<Uint8Array>, source: { failure?: unknown }): AsyncGenerator<Uint8Array> {
  try {
    for await (const chunk of chunks) if (chunk.length > 0) yield chunk;
  } catch (error) {
    throw (source.failure = error);
  }
}

async function* andThen<T>(items: AsyncIterable<T>, last: () => void): AsyncGenerator<T> {
  try {
    yield* items;
  } finally {
    last();
  }
}
