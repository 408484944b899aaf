import { newDecoder } from "./bytes.js";
import type { OutputChunk, WaitOptions } from "./commands/types.js";
import { Resource } from "./http/resource.js";
import type { Transport } from "./http/transport.js";
import { type EventsOptions, Job } from "./job.js";
import type { GpuLeaseInfo } from "./models.js";
import type { CallOptions, ListOptions } from "./options.js";

export type LeaseWaitOptions = Pick<WaitOptions, "onStdout" | "onStderr" | "signal">;

/** A piece of what a lease's command printed. */
export interface LeaseOutput extends OutputChunk {
  /** Counts from 1. A last piece with no bytes, which ends a broken character, repeats the number before it. */
  number: number;
}

/** A handle on a lease, which goes on whether or not any client holds one. Iterating it gives its command's output. */
export class GpuLease extends Job<GpuLeaseInfo, LeaseOutput> {
  /** @internal */
  constructor(transport: Transport, info: GpuLeaseInfo) {
    super(transport, "/v1/gpu-leases", info);
  }

  /** Gives both streams as they are written, each byte once, until it has ended. */
  override async *events(options?: EventsOptions): AsyncGenerator<LeaseOutput, void> {
    const decoders = { stdout: newDecoder(), stderr: newDecoder() };
    let number = 0;
    for await (const part of super.events(options)) {
      number = part.number;
      yield { ...part, text: decoders[part.stream].decode(part.bytes, { stream: true }) };
    }
    for (const stream of ["stdout", "stderr"] as const) {
      const text = decoders[stream].decode(); // it ended in the middle of a character
      if (text) yield { number, stream, bytes: new Uint8Array(), text };
    }
  }

  /** Waits until it has ended and its outputs are back. One that fails is a result, with its `state` and `exitCode`. */
  async wait({ onStdout, onStderr, signal }: LeaseWaitOptions = {}): Promise<GpuLeaseInfo> {
    const pass = ({ stream, text }: LeaseOutput): unknown =>
      text && (stream === "stdout" ? onStdout : onStderr)?.(text);
    return this.end(this.info.events, (onStdout ?? onStderr) && pass, signal);
  }
}

/** The team's GPU leases. `box.leaseGpu` asks for one. */
export class GpuLeases extends Resource {
  async get(id: string, options?: CallOptions): Promise<GpuLease> {
    return new GpuLease(this.transport, await this.show(this.at(id), options));
  }

  /** Lists them, oldest first. */
  async list(options: ListOptions = {}): Promise<GpuLease[]> {
    const records = await this.transport.list<GpuLeaseInfo>(this.at(), {}, options);
    return records.map((info) => new GpuLease(this.transport, info));
  }
}
