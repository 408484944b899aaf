import { type Bytes, toBytes } from "../bytes.js";
import { chunksOf } from "../streams.js";

/** The content of a file. A stream cannot be sent twice, so a call is not retried once it has read from a stream. */
export type Content =
  string | Uint8Array | ArrayBuffer | Blob | ReadableStream<Uint8Array> | AsyncIterable<Uint8Array | string>;

/** The body of a request. */
export interface Body {
  /** Returns the content. It is called again for each attempt. */
  open(): Bytes | Blob | AsyncIterable<Uint8Array>;
  /** Whether the source can be read only once and reading has begun. */
  consumed?: boolean;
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
      body.consumed = true;
      let pending = "";
      for await (const chunk of "getReader" in content ? chunksOf(content) : content) {
        if (typeof chunk === "string") {
          // A chunk of text may end between the halves of a surrogate pair, so carry the first half over.
          const text = pending + chunk;
          pending = /[\ud800-\udbff]$/.exec(text.slice(-1))?.[0] ?? "";
          yield toBytes(text.slice(0, text.length - pending.length));
        } else {
          yield toBytes(chunk);
        }
      }
      yield toBytes(pending);
    },
  };
  return body;
}
