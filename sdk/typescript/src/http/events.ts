import { newDecoder } from "../bytes.js";
import { errorFromProblem } from "../errors.js";
import type { Problem } from "../models.js";
import { childSignal } from "../signals.js";
import type { Query } from "./address.js";
import { Retry } from "./retry.js";
import type { Transport } from "./transport.js";
import { fromWire } from "./wire.js";

export interface ServerEvent {
  id: string;
  name: string;
  data: unknown;
}

/** The server sends something every 15 seconds, so a connection that is silent for this long is dead. */
const silenceTimeoutMs = 60_000;

async function* readLines(chunks: AsyncIterable<Uint8Array>, onTimeout: () => void): AsyncGenerator<string> {
  const decoder = newDecoder();
  let partial = "";
  let timer = setTimeout(onTimeout, silenceTimeoutMs);
  try {
    for await (const chunk of chunks) {
      clearTimeout(timer); // time that the consumer takes does not count as silence
      const lines = decoder.decode(chunk, { stream: true }).split("\n");
      lines[0] = partial + (lines[0] ?? "");
      partial = lines.pop() ?? "";
      yield* lines;
      timer = setTimeout(onTimeout, silenceTimeoutMs);
    }
  } finally {
    clearTimeout(timer);
  }
}

async function* parseEvents(lines: AsyncIterable<string>): AsyncGenerator<ServerEvent> {
  let fields = new Map<string, string>();
  for await (const line of lines) {
    const colon = line.indexOf(":");
    if (colon >= 0) {
      fields.set(line.slice(0, colon), line.slice(colon + 1).trim());
      continue;
    }

    // A blank line completes the event.
    const id = fields.get("id") ?? "";
    const name = fields.get("event");
    const data = fields.get("data");
    fields = new Map();
    if (name && data) yield { id, name, data: fromWire(JSON.parse(data)) };
  }
}

/**
 * Yields server-sent events up to `exit` or `end`. A stream that stops earlier is not treated as finished: this
 * function reconnects, and continues after the last event that it yielded.
 */
export async function* followEvents(
  transport: Transport,
  path: string,
  query: Query,
  outer: AbortSignal | undefined,
): AsyncGenerator<ServerEvent, void> {
  const headers: Record<string, string> = { Accept: "text/event-stream" };
  const retry = new Retry(transport, outer);
  try {
    for (;;) {
      const { signal, abort } = childSignal(outer);
      let finished = false;
      try {
        const response = await transport.send({ method: "GET", path, query, headers, signal });
        for await (const event of parseEvents(readLines(transport.chunks(response, outer), abort))) {
          outer?.throwIfAborted();
          if (event.name === "error") throw errorFromProblem(event.data as Problem);
          retry.reset();
          if (event.id) headers["Last-Event-ID"] = event.id;
          yield event;
          // Read past the last event to the end of the body, so that the connection can be reused.
          finished = event.name === "exit" || event.name === "end";
        }
        if (finished) return;
        throw transport.connectionError(new Error("the event stream ended early"));
      } catch (error) {
        if (finished) return;
        await retry.waitBeforeRetry(error);
      } finally {
        abort();
      }
    }
  } finally {
    retry.reset();
  }
}
