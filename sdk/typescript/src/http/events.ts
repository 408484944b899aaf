import { newDecoder } from "../bytes.js";
import { errorOf } from "../errors.js";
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

/** The server speaks every 15 seconds, so a connection that is silent for this long is dead. */
const silence = 60_000;

async function* linesOf(chunks: AsyncIterable<Uint8Array>, giveUp: () => void): AsyncGenerator<string> {
  const decoder = newDecoder();
  let partial = "";
  let timer = setTimeout(giveUp, silence);
  try {
    for await (const chunk of chunks) {
      clearTimeout(timer); // a slow consumer is not a silent server
      const lines = decoder.decode(chunk, { stream: true }).split("\n");
      lines[0] = partial + (lines[0] ?? "");
      partial = lines.pop() ?? "";
      yield* lines;
      timer = setTimeout(giveUp, silence);
    }
  } finally {
    clearTimeout(timer);
  }
}

async function* eventsOf(lines: AsyncIterable<string>): AsyncGenerator<ServerEvent> {
  let fields = new Map<string, string>();
  for await (const line of lines) {
    const colon = line.indexOf(":");
    if (colon >= 0) {
      fields.set(line.slice(0, colon), line.slice(colon + 1).trim());
      continue;
    }
    const [id = "", name, data] = [fields.get("id"), fields.get("event"), fields.get("data")];
    fields = new Map();
    if (name && data) yield { id, name, data: fromWire(JSON.parse(data)) };
  }
}

/**
 * Follows server-sent events up to the one named `exit` or `end`, and reconnects after the last that it gave.
 * A stream that merely stops is never taken for one that has finished.
 */
export async function* follow(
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
        for await (const event of eventsOf(linesOf(transport.chunks(response, outer), abort))) {
          outer?.throwIfAborted();
          if (event.name === "error") throw errorOf(event.data as Problem);
          retry.reset();
          if (event.id) headers["Last-Event-ID"] = event.id;
          yield event;
          finished = event.name === "exit" || event.name === "end"; // reading on frees the connection for the next call
        }
        if (finished) return;
        throw transport.broken(new Error("the stream stopped before its end"));
      } catch (error) {
        if (finished) return;
        await retry.after(error);
      } finally {
        abort();
      }
    }
  } finally {
    retry.reset();
  }
}
