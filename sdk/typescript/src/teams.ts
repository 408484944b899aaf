import { Resource } from "./http/resource.js";
import type { Team, TeamChange } from "./models.js";
import type { CallOptions, ListOptions } from "./options.js";

/** Manages the server's teams. */
export class Teams extends Resource {
  /** Creates a team, or returns the existing team with that name. */
  async create(name: string, options?: CallOptions): Promise<Team> {
    return this.sendJson("POST", this.pathTo(), { ...options, name });
  }

  /** Lists the teams. */
  async list(options: ListOptions = {}): Promise<Team[]> {
    return this.transport.list(this.pathTo(), {}, options);
  }

  /** Changes a team's settings, and returns when the change applies to the team's running sandboxes. */
  async update(ref: string, { ceiling, ...change }: TeamChange): Promise<Team> {
    return this.sendJson("PATCH", this.pathTo(ref), {
      ...change,
      ...(ceiling === null ? { noCeiling: true } : { ceiling }),
    });
  }

  /** Deletes a team and its API keys. The team must have no sandboxes. */
  async delete(ref: string, options?: CallOptions): Promise<void> {
    return this.deleteMember(ref, options);
  }
}
