/** A web stream that works in `for await` under any TypeScript `lib` setting, and in Safari. */
export type ByteStream = ReadableStream<Uint8Array> & AsyncIterable<Uint8Array>;

/** Iterates over a web stream, and cancels the stream if the loop is left early. */
export async function* chunksOf<T>(stream: ReadableStream<T>): AsyncGenerator<T, void> {
  const reader = stream.getReader();
  try {
    for (let next = await reader.read(); !next.done; next = await reader.read()) yield next.value;
  } finally {
    await reader.cancel().catch(() => undefined); // if the stream failed, the read has already thrown
  }
}

/** Returns a web stream that reads only when its consumer does. `stop` must abort a read that is in progress. */
export function streamOf(chunks: AsyncIterable<Uint8Array>, stop?: () => void): ByteStream {
  const iterator = chunks[Symbol.asyncIterator]();
  const stream = new ReadableStream<Uint8Array>(
    {
      async pull(controller) {
        const next = await iterator.next();
        if (next.done) controller.close();
        else controller.enqueue(next.value);
      },
      async cancel() {
        stop?.();
        await iterator.return?.();
      },
    },
    { highWaterMark: 0 },
  );
  return Symbol.asyncIterator in stream
    ? (stream as ByteStream)
    : Object.assign(stream as ReadableStream<Uint8Array>, { [Symbol.asyncIterator]: () => chunksOf(stream) });
}
