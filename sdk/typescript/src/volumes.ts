import { WritableFiles } from "./files/writable.js";
import { Resource } from "./http/resource.js";
import type { Volume, VolumeOptions } from "./models.js";
import type { CallOptions, ListOptions, Size } from "./options.js";

/** Manages volumes: directory trees that outlive sandboxes. */
export class Volumes extends Resource {
  /** Creates a volume, either empty or as a copy of another volume. */
  async create(name: string, options: VolumeOptions = {}): Promise<Volume> {
    return this.sendJson("POST", this.pathTo(), { ...options, name });
  }

  /** Lists volumes, oldest first. */
  async list(options: ListOptions = {}): Promise<Volume[]> {
    return this.transport.list(this.pathTo(), {}, options);
  }

  /** Finds a volume by its ID or name. */
  async get(ref: string, options?: CallOptions): Promise<Volume> {
    return this.getJson(this.pathTo(ref), options);
  }

  /** Sets a volume's size limit. A sandbox that mounts the volume sees the new limit when it next starts. */
  async resize(ref: string, size: Size, options?: CallOptions): Promise<Volume> {
    return this.sendJson("PATCH", this.pathTo(ref), { ...options, size });
  }

  /** Gives access to a volume's files. Reads always work. Writes work while no running sandbox mounts the volume. */
  files(ref: string): WritableFiles {
    return new WritableFiles(this.transport, this.pathTo(ref));
  }

  /** Deletes a volume. No sandbox may have the volume mounted. */
  async delete(ref: string, options?: CallOptions): Promise<void> {
    return this.deleteMember(ref, options);
  }
}
