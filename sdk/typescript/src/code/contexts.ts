import { Resource } from "../http/resource.js";
import type { CallOptions } from "../options.js";
import type { Language } from "./types.js";

export interface ContextOptions extends CallOptions {
  /** Works wherever its ID does. If a context has the name, that one is returned. */
  name?: string;
  language?: Language;
  user?: string;
  cwd?: string;
  /** Laid over the sandbox's. */
  env?: Record<string, string | undefined>;
}

/** An interpreter that keeps its state between cells. */
export interface ContextInfo {
  id: string;
  name?: string;
  language: Language;
  /** One whose kernel has died is stopped until its next cell. */
  state: "idle" | "busy" | "stopped";
  user: string;
  /** Where its kernel starts. */
  cwd: string;
  pid?: number;
  /** How many its present kernel has run. */
  cells: number;
  createdAt: Date;
}

/** A sandbox's contexts. Each language has one without any call here. */
export class Contexts extends Resource {
  /** Makes one, and waits until its kernel is ready. */
  async create(options: ContextOptions = {}): Promise<ContextInfo> {
    return this.submit("POST", this.at(), { ...options });
  }

  /** Lists them, oldest first. */
  async list(options: CallOptions = {}): Promise<ContextInfo[]> {
    return this.transport.list(this.at(), {}, options);
  }

  /** Ends its cells and processes, and gives it a new kernel. */
  async restart(ref: string, { signal }: CallOptions = {}): Promise<ContextInfo> {
    return this.transport.json({ method: "POST", path: `${this.at(ref)}/restart`, signal });
  }

  /** Ends its cells and processes. */
  async delete(ref: string, options?: CallOptions): Promise<void> {
    return this.erase(ref, options);
  }
}
