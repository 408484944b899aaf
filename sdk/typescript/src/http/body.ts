import { type Bytes, toBytes } from "../bytes.js";
import { chunksOf } from "../streams.js";

/** What a file can be written from. A stream cannot be sent twice, so a call that has begun on one is not retried. */
export type Content =
  string | Uint8Array | ArrayBuffer | Blob | ReadableStream<Uint8Array> | AsyncIterable<Uint8Array | string>;

/** The body of a request. */
export interface Body {
  /** Gives it afresh for each try. */
  open(): Bytes | Blob | AsyncIterable<Uint8Array>;
  /** Whether it has been read and cannot be given again. */
  spent?: boolean;
}

export function isStream(content: unknown): content is ReadableStream<Uint8Array> | AsyncIterable<Uint8Array | string> {
  return typeof content === "object" && content !== null && ("getReader" in content || Symbol.asyncIterator in content);
}

export function bodyOf(content: Content): Body {
  if (content instanceof Blob) return { open: () => content };
  if (!isStream(content)) {
    const bytes = content instanceof ArrayBuffer ? new Uint8Array(content) : toBytes(content);
    return { open: () => bytes };
  }
  const body: Body = {
    async *open() {
      body.spent = true;
      let held = "";
      for await (const chunk of "getReader" in content ? chunksOf(content) : content) {
        if (typeof chunk === "string") {
          // Text may be cut between the halves of a surrogate pair.
          const text = held + chunk;
          held = /[\ud800-\udbff]$/.exec(text.slice(-1))?.[0] ?? "";
          yield toBytes(text.slice(0, text.length - held.length));
        } else {
          yield toBytes(chunk);
        }
      }
      yield toBytes(held);
    },
  };
  return body;
}
