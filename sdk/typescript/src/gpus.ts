import { newDecoder } from "./bytes.js";
import type { OutputChunk, WaitOptions } from "./commands/types.js";
import { Resource } from "./http/resource.js";
import type { Transport } from "./http/transport.js";
import { type EventsOptions, Job } from "./job.js";
import type { GpuLeaseInfo } from "./models.js";
import type { CallOptions, ListOptions } from "./options.js";

export type LeaseWaitOptions = Pick<WaitOptions, "onStdout" | "onStderr" | "signal">;

/** A chunk of the output of a GPU lease's command. */
export interface LeaseOutput extends OutputChunk {
  /**
   * The position in the log, counting from 1. If the output ends in the middle of a character, a last chunk with no
   * bytes repeats the previous number.
   */
  number: number;
}

/** A handle for a GPU lease. The lease continues even if no client has a handle. Iterating yields its output. */
export class GpuLease extends Job<GpuLeaseInfo, LeaseOutput> {
  /** @internal */
  constructor(transport: Transport, info: GpuLeaseInfo) {
    super(transport, "/v1/gpu-leases", info);
  }

  /** Yields stdout and stderr as they are written, each byte once, until the lease finishes. */
  override async *events(options?: EventsOptions): AsyncGenerator<LeaseOutput, void> {
    const decoders = { stdout: newDecoder(), stderr: newDecoder() };
    let number = 0;
    for await (const part of super.events(options)) {
      number = part.number;
      yield { ...part, text: decoders[part.stream].decode(part.bytes, { stream: true }) };
    }
    for (const stream of ["stdout", "stderr"] as const) {
      const text = decoders[stream].decode(); // flushes an incomplete last character
      if (text) yield { number, stream, bytes: new Uint8Array(), text };
    }
  }

  /**
   * Waits until the lease has finished and its outputs have been copied back. A failed lease is returned instead of
   * thrown; see its `state` and `exitCode`.
   */
  async wait({ onStdout, onStderr, signal }: LeaseWaitOptions = {}): Promise<GpuLeaseInfo> {
    const pass = ({ stream, text }: LeaseOutput): unknown =>
      text && (stream === "stdout" ? onStdout : onStderr)?.(text);
    return this.waitForEnd(this.info.events, (onStdout ?? onStderr) && pass, signal);
  }
}

/** Finds the team's GPU leases. To request a lease, use `box.leaseGpu`. */
export class GpuLeases extends Resource {
  /** Returns a handle for the lease with the given ID. */
  async get(id: string, options?: CallOptions): Promise<GpuLease> {
    return new GpuLease(this.transport, await this.getJson(this.pathTo(id), options));
  }

  /** Lists the leases, oldest first. */
  async list(options: ListOptions = {}): Promise<GpuLease[]> {
    const records = await this.transport.list<GpuLeaseInfo>(this.pathTo(), {}, options);
    return records.map((info) => new GpuLease(this.transport, info));
  }
}
