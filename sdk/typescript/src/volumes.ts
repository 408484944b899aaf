import { WritableFiles } from "./files/writable.js";
import { Resource } from "./http/resource.js";
import type { Volume, VolumeOptions } from "./models.js";
import type { CallOptions, ListOptions, Size } from "./options.js";

/** The team's volumes. */
export class Volumes extends Resource {
  async create(name: string, options: VolumeOptions = {}): Promise<Volume> {
    return this.submit("POST", this.at(), { ...options, name });
  }

  /** Lists them, oldest first. */
  async list(options: ListOptions = {}): Promise<Volume[]> {
    return this.transport.list(this.at(), {}, options);
  }

  /** Describes one, by its ID or name. */
  async get(ref: string, options?: CallOptions): Promise<Volume> {
    return this.show(this.at(ref), options);
  }

  /** Sets its limit. A sandbox that has it learns that when it next starts. */
  async resize(ref: string, size: Size, options?: CallOptions): Promise<Volume> {
    return this.submit("PATCH", this.at(ref), { ...options, size });
  }

  /** Its files. They can always be read, and can be written while no running sandbox has it. */
  files(ref: string): WritableFiles {
    return new WritableFiles(this.transport, this.at(ref));
  }

  /** Erases one that no sandbox has. */
  async delete(ref: string, options?: CallOptions): Promise<void> {
    return this.erase(ref, options);
  }
}
