import { concat, newDecoder } from "../bytes.js";
import { ConnectionError, errorFromResponse, invalidRequest } from "../errors.js";
import type { ListOptions, Page } from "../options.js";
import { getEnv, platform } from "../platform.js";
import { childSignal } from "../signals.js";
import { type ByteStream, chunksOf, streamOf } from "../streams.js";
import { type Query, queryString } from "./address.js";
import { type Body, isStream } from "./body.js";
import { createLocator, type Endpoint, type EndpointOptions } from "./endpoint.js";
import { Retry, type RetryTarget } from "./retry.js";
import { fromWire, toWire } from "./wire.js";

/** Configures a client. With no options, the client finds its server in the same way as the CLI. */
export interface ClientOptions extends EndpointOptions {
  /**
   * How many seconds to keep retrying a server that has answered before. The default is 60, and 0 turns retries off.
   */
  retryFor?: number;
  /**
   * The W3C trace to attach calls to, or a function that returns the present trace. The default is the `TRACEPARENT`
   * environment variable.
   */
  traceparent?: string | (() => string | undefined);
  /** Replaces the global `fetch`. Your function is then responsible for timeouts and certificates. */
  fetch?: (url: string, init: RequestInit) => Promise<Response>;
}

export interface Call {
  method: "GET" | "POST" | "PUT" | "PATCH" | "DELETE";
  path: string;
  query?: Query;
  headers?: Record<string, string>;
  /** The JSON body, with the SDK's camelCase names. */
  json?: object;
  body?: Body;
  /** Whether repeating the call is harmless even without an idempotency key. */
  idempotent?: boolean;
  signal: AbortSignal | undefined;
}

/** How long to retry a server that has never answered. This is short because the likely cause is a wrong address. */
const firstContactWindowMs = 2000;

export function idempotencyKey(): string {
  // crypto.randomUUID is not available in pages that are served over plain HTTP.
  return Array.from(crypto.getRandomValues(new Uint32Array(4)), (part) => part.toString(36)).join("-");
}

/** Sends calls to one server, with retries. */
export class Transport implements RetryTarget {
  readonly #options: ClientOptions;
  readonly #locate: () => Endpoint | undefined;
  readonly #fetchOptions: (() => object) | undefined;
  #url = "";
  #hasAnswered = false;

  constructor(options: ClientOptions) {
    if (!((options.retryFor ?? 0) >= 0)) {
      throw invalidRequest("retryFor is not a number of seconds", "pass a positive number, or 0 to turn retries off");
    }
    this.#options = options;
    this.#locate = createLocator(options);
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

  /** Returns the headers that every request carries. */
  headers({ apiKey }: Endpoint): Record<string, string> {
    const { traceparent = getEnv("TRACEPARENT") } = this.#options;
    const trace = typeof traceparent === "function" ? traceparent() : traceparent;
    return {
      ...(apiKey && { Authorization: `Bearer ${apiKey}` }),
      // The W3C standard says to ignore a malformed traceparent.
      ...(trace && /^[0-9a-f-]{55}$/.test(trace) && { Traceparent: trace }),
    };
  }

  retryWindowMs(): number {
    return Math.min((this.#options.retryFor ?? 60) * 1000, this.#hasAnswered ? Infinity : firstContactWindowMs);
  }

  async isReachable(signal: AbortSignal | undefined): Promise<boolean> {
    try {
      await (await this.send({ method: "GET", path: "/v1/me", signal })).text();
      return true;
    } catch {
      return false;
    }
  }

  /** Wraps the cause of a failed connection in a `ConnectionError`. */
  connectionError(cause: unknown): ConnectionError {
    let root = Object(cause) as { cause?: unknown; code?: unknown; message?: unknown };
    while (root.cause) root = root.cause;
    const [code, hint] = /CERT|UNABLE_TO_VERIFY/.test(String(root.code))
      ? ["untrusted_certificate", "check the host name, or trust the certificate with PADDOCK_CA_FILE"]
      : ["connection_failed", "check that it is running"];
    const reason = String(root.message === "" ? root.code : root.message);
    return new ConnectionError(
      { code, detail: `no connection to the Paddock server at ${this.#url}: ${reason}`, hint },
      { cause },
    );
  }

  /** Makes one attempt at a call. It returns a successful response, and throws for any other. */
  async send(call: Call): Promise<Response> {
    const { method, signal } = call;
    signal?.throwIfAborted();
    const endpoint = this.endpoint();
    const url = endpoint.url + call.path + queryString(call.query);
    const headers = { ...this.headers(endpoint), ...call.headers };
    // Never follow a redirect, because that could turn a POST into a GET, or send a file to another host.
    const init: RequestInit = { ...this.#fetchOptions?.(), method, headers, signal, redirect: "manual" };
    const source: { failure?: unknown } = {};
    const body = call.json ? JSON.stringify(toWire(call.json)) : call.body?.open();
    if (!isStream(body)) {
      init.body = body;
    } else if (platform.node) {
      // With any redirect mode but "error", Node keeps a copy of the whole stream in memory.
      Object.assign(init, {
        body: streamOf(recordingFailure(body, source)),
        duplex: "half",
        redirect: "error",
        window: null,
      });
    } else {
      // Browsers can stream a request only over HTTP/2, so read the whole body first.
      init.body = await new Response(streamOf(body)).blob();
    }
    let response: Response;
    try {
      response = await (this.#options.fetch ?? fetch)(url, init);
    } catch (error) {
      signal?.throwIfAborted();
      throw "failure" in source ? source.failure : this.connectionError(error);
    }
    this.#hasAnswered = true;
    if (response.ok) return response;
    const text = await response.text().catch(() => "");
    throw errorFromResponse(endpoint.url, response.status, text, response.headers.get("Retry-After"));
  }

  /** Yields the body of a response. A body that is cut off throws, so the data is never silently truncated. */
  async *chunks(response: Response, signal: AbortSignal | undefined): AsyncGenerator<Uint8Array, void> {
    try {
      if (response.body) yield* chunksOf<Uint8Array>(response.body);
    } catch (error) {
      signal?.throwIfAborted();
      throw this.connectionError(error);
    }
  }

  /** Makes a call and reads the response with `read`. It repeats both steps if the connection fails. */
  async call<T>(call: Call, read: (body: AsyncIterable<Uint8Array>, response: Response) => T | Promise<T>): Promise<T> {
    const headers = { ...call.headers };
    if (call.json) headers["Content-Type"] = "application/json";
    if (call.method !== "GET" && !call.idempotent) headers["Idempotency-Key"] ??= idempotencyKey();
    const retry = new Retry(this, call.signal);
    try {
      for (;;) {
        // Use a child signal, because fetch leaves its listener on a signal until garbage collection, and the caller's
        // signal may be long-lived.
        const { signal, abort } = childSignal(call.signal);
        try {
          const response = await this.send({ ...call, headers, signal });
          return await read(this.chunks(response, signal), response);
        } catch (error) {
          if (call.body?.consumed) throw error;
          await retry.waitBeforeRetry(error);
        } finally {
          abort();
        }
      }
    } finally {
      retry.reset();
    }
  }

  /** Makes a call, and returns its JSON reply and HTTP status. */
  jsonWithStatus<T>(call: Call): Promise<[T, number]> {
    return this.call(call, async (body, { status }) => {
      const text = newDecoder().decode(await collect(body));
      try {
        return [fromWire(JSON.parse(text)) as T, status];
      } catch {
        throw errorFromResponse(this.#url, status, text);
      }
    });
  }

  async json<T>(call: Call): Promise<T> {
    return (await this.jsonWithStatus<T>(call))[0];
  }

  /** Makes a call, and discards the reply. */
  async callAndDiscard(call: Call): Promise<void> {
    await this.call(call, collect);
  }

  /** Returns the body of a reply as a stream. Opening the stream is retried, but reading it is not. */
  async stream(call: Call): Promise<ByteStream> {
    const { signal, abort } = childSignal(call.signal);
    const retry = new Retry(this, signal);
    try {
      for (;;) {
        try {
          const response = await this.send({ ...call, signal });
          return streamOf(withCleanup(this.chunks(response, signal), abort), abort);
        } catch (error) {
          await retry.waitBeforeRetry(error);
        }
      }
    } catch (error) {
      abort();
      throw error;
    } finally {
      retry.reset();
    }
  }

  /** Fetches one page of a list, and converts each item with `convert`. */
  async page<T>(
    path: string,
    query: Query,
    signal: AbortSignal | undefined,
    convert: (item: never) => T,
  ): Promise<Page<T>> {
    const page = await this.json<Page<never>>({ method: "GET", path, query, signal });
    return { ...page, items: page.items.map(convert) };
  }

  /** Fetches pages of a list until the list ends or `limit` is reached. */
  async list<T>(path: string, query: Query, { signal, limit = Infinity }: ListOptions): Promise<T[]> {
    const items: T[] = [];
    for (let cursor: string | undefined; items.length < limit;) {
      const page = await this.json<Page<T>>({ method: "GET", path, query: { ...query, cursor }, signal });
      for (const item of page.items) items.push(item);
      cursor = page.nextCursor;
      if (!cursor) break;
    }
    return items.slice(0, limit);
  }
}

export async function collect(chunks: AsyncIterable<Uint8Array>): Promise<ReturnType<typeof concat>> {
  const parts: Uint8Array[] = [];
  for await (const chunk of chunks) parts.push(chunk);
  return concat(parts);
}

/** Records an error from the caller's own data source, which fetch would otherwise report as a network error. */
async function* recordingFailure(
  chunks: AsyncIterable<Uint8Array>,
  source: { failure?: unknown },
): AsyncGenerator<Uint8Array> {
  try {
    for await (const chunk of chunks) if (chunk.length > 0) yield chunk;
  } catch (error) {
    source.failure = error;
    throw error;
  }
}

async function* withCleanup<T>(items: AsyncIterable<T>, last: () => void): AsyncGenerator<T> {
  try {
    yield* items;
  } finally {
    last();
  }
}
