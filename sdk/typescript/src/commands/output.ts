import { fromBase64, newDecoder } from "../bytes.js";
import { ConflictError } from "../errors.js";
import { follow } from "../http/events.js";
import { Retry } from "../http/retry.js";
import type { Transport } from "../http/transport.js";
import type { SandboxInfo } from "../models.js";
import type { OutputChunk, StreamOptions } from "./types.js";

/** Both streams of a command, as they are written. */
export async function* followOutput(
  transport: Transport,
  path: string,
  { from = {}, follow: following, signal }: StreamOptions,
): AsyncGenerator<OutputChunk, void> {
  const offsets = from !== "oldest" && { stdout_offset: from.stdout ?? 0, stderr_offset: from.stderr ?? 0 };
  const decoders = { stdout: newDecoder(), stderr: newDecoder() };
  const query = { ...offsets, follow: following, encoding: "base64" };
  for await (const { name, data } of follow(transport, `${path}/events`, query, signal)) {
    if (name === "stdout" || name === "stderr") {
      const bytes = fromBase64((data as { data: string }).data);
      yield { stream: name, bytes, text: decoders[name].decode(bytes, { stream: true }) };
    } else if (name === "exit") {
      for (const stream of ["stdout", "stderr"] as const) {
        const text = decoders[stream].decode(); // it ended in the middle of a character
        if (text) yield { stream, bytes: new Uint8Array(), text };
      }
    }
  }
}

/** A pause breaks a body of bytes as a failure of the network does, and asking again would wake the sandbox. */
async function refuseIfPaused(transport: Transport, path: string, signal: AbortSignal): Promise<void> {
  const { id, state } = await transport.json<SandboxInfo>({ method: "GET", path, signal });
  if (state !== "pausing" && state !== "paused") return;
  throw new ConflictError({
    code: "sandbox_paused",
    detail: `the sandbox ${id} was paused meanwhile`,
    hint: "read on from your offset, which wakes it",
  });
}

/** One stream of a command as bytes, which goes on at its offset after a broken connection. */
export async function* readOutput(
  transport: Transport,
  sandboxPath: string,
  path: string,
  query: { stream: string; offset: number; follow: boolean | undefined; epoch?: string | undefined },
  { signal, abort }: { signal: AbortSignal; abort: () => void },
): AsyncGenerator<Uint8Array, void> {
  const retry = new Retry(transport, signal);
  try {
    for (;;) {
      try {
        if (query.epoch) await refuseIfPaused(transport, sandboxPath, signal);
        const response = await transport.send({ method: "GET", path: `${path}/output`, query, signal });
        query.epoch = response.headers.get("Paddock-Epoch") ?? undefined;
        retry.reset();
        for await (const chunk of transport.chunks(response, signal)) {
          query.offset += chunk.length;
          yield chunk;
        }
        return;
      } catch (error) {
        await retry.after(error);
      }
    }
  } finally {
    retry.reset();
    abort();
  }
}
