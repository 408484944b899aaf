import { newDecoder, toBytes } from "./bytes.js";
import { tarOf } from "./files/tar.js";
import type { FileTree } from "./files/types.js";
import { type Body, bodyOf, type Content, isStream } from "./http/body.js";
import { followEvents } from "./http/events.js";
import { Resource } from "./http/resource.js";
import type { Build, BuildOptions } from "./models.js";
import type { CallOptions, ListOptions } from "./options.js";
import { requireNode } from "./platform.js";

/**
 * The files for a build: a tar archive (plain or compressed), files in memory, or, in Node, the path of a directory or
 * an archive.
 */
export type BuildSource = Content | FileTree;

export interface BuildWaitOptions extends CallOptions {
  /** Receives the log as it is written. If it returns a promise, the SDK awaits the promise. */
  onLog?: (text: string) => unknown;
}

const withoutNode = "pass files in memory, or a tar archive";

function isTree(source: BuildSource | undefined): source is FileTree {
  return (
    typeof source === "object" &&
    !isStream(source) &&
    !ArrayBuffer.isView(source) &&
    !(source instanceof Blob || source instanceof ArrayBuffer)
  );
}

async function archiveOf(source: BuildSource): Promise<Body> {
  if (typeof source === "string") return (await requireNode("a path", withoutNode).packContext(source)).body;
  return bodyOf(isTree(source) ? tarOf(source) : source);
}

async function dockerfileOf(context: BuildSource | undefined): Promise<string | undefined> {
  if (typeof context === "string") return requireNode("a path", withoutNode).readDockerfile(context);
  const content = isTree(context) ? context.Dockerfile : undefined;
  return content === undefined ? undefined : newDecoder().decode(toBytes(content));
}

/** Manages template builds. To start a build and wait for it in one call, use `templates.build`. */
export class Builds extends Resource {
  /** Uploads a build's files, starts the build, and returns without waiting for it. */
  async start({ context, contexts = {}, archive, ...options }: BuildOptions): Promise<Build> {
    const upload = async (source: BuildSource | undefined): Promise<string | undefined> => {
      if (source === undefined) return undefined;
      const body = await archiveOf(source);
      const { signal } = options;
      const { id } = await this.transport.json<{ id: string }>({ method: "PUT", path: "/v1/uploads", body, signal });
      return id;
    };
    const dockerfile = options.dockerfile ?? (await dockerfileOf(context));
    const uploads = {
      context: await upload(context),
      archive: await upload(archive),
      contexts: {} as Record<string, unknown>,
    };
    for (const [name, source] of Object.entries(contexts)) uploads.contexts[name] = await upload(source);
    return this.sendJson("POST", this.pathTo(), { ...options, ...uploads, dockerfile, wait: false });
  }

  /** Fetches a build's present state. */
  async get(id: string, options?: CallOptions): Promise<Build> {
    return this.getJson(this.pathTo(id), options);
  }

  /** Waits for a build to finish. A failed build is returned instead of thrown; see its `error`. */
  async wait(id: string, { onLog, signal }: BuildWaitOptions = {}): Promise<Build> {
    if (onLog) for await (const text of this.logs(id, { signal })) await onLog(text);
    return this.transport.json({ method: "GET", path: this.pathTo(id), query: { wait: true }, signal });
  }

  /** Yields a build's log from the beginning, as it is written, until the build finishes. */
  async *logs(id: string, { signal }: CallOptions = {}): AsyncGenerator<string, void> {
    for await (const { name, data } of followEvents(this.transport, `${this.pathTo(id)}/events`, {}, signal)) {
      if (name === "log") yield (data as { data: string }).data;
    }
  }

  /** Cancels a build, and returns when it has stopped. */
  async cancel(id: string, { signal }: CallOptions = {}): Promise<Build> {
    return this.transport.json({ method: "POST", path: `${this.pathTo(id)}/cancel`, idempotent: true, signal });
  }

  /** Lists the team's last 200 builds, oldest first. */
  async list(options: ListOptions = {}): Promise<Build[]> {
    return this.transport.list(this.pathTo(), {}, options);
  }
}
