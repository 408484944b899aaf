import { WritableFiles } from "./files/writable.js";
import { Resource } from "./http/resource.js";
import type { CallOptions, ListOptions, Size } from "./options.js";

export interface VolumeOptions extends CallOptions {
  /** The limit of its files together. The default is 10 GiB. */
  size?: Size;
  /** A volume to begin as a copy of. It gives the size too. */
  from?: string;
}

/** A tree of files that outlives sandboxes. */
export interface Volume {
  id: string;
  /** A fork's branch has none. */
  name?: string;
  size: number;
  /** By the files that the storage has, without their holes. */
  used: number;
  files: number;
  /** When its last change reached the storage. */
  storedAt: Date;
  /** Why its changes do not reach the storage, while they do not. */
  unsaved?: string;
  /** The volume that it began as a copy of. */
  parent?: string;
  /** The fork that it was made for, and is deleted with. */
  branchOf?: string;
  /** Those that have it, paused ones included. */
  sandboxes: string[];
  createdAt: Date;
}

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
