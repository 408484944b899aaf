import { Resource } from "./http/resource.js";
import type { Team, TeamChange } from "./models.js";
import type { CallOptions, ListOptions } from "./options.js";

/** The server's teams. */
export class Teams extends Resource {
  /** Makes one, or returns the one that has the name. */
  async create(name: string, options?: CallOptions): Promise<Team> {
    return this.submit("POST", this.at(), { ...options, name });
  }

  async list(options: ListOptions = {}): Promise<Team[]> {
    return this.transport.list(this.at(), {}, options);
  }

  /** Returns when the change binds the team's running sandboxes. */
  async update(ref: string, { ceiling, ...change }: TeamChange): Promise<Team> {
    return this.submit("PATCH", this.at(ref), { ...change, ...(ceiling === null ? { noCeiling: true } : { ceiling }) });
  }

  /** Deletes one that has no sandboxes, with its keys. */
  async delete(ref: string, options?: CallOptions): Promise<void> {
    return this.erase(ref, options);
  }
}
