import { newDecoder, toBytes } from "./bytes.js";
import { tarOf } from "./files/tar.js";
import type { FileTree } from "./files/types.js";
import { type Body, bodyOf, type Content, isStream } from "./http/body.js";
import { follow } from "./http/events.js";
import { Resource } from "./http/resource.js";
import type { Build, BuildOptions } from "./models.js";
import type { CallOptions, ListOptions } from "./options.js";
import { needNode } from "./platform.js";

/** Files for a build: a tar archive, plain or compressed; files in memory; or in Node, the path of a folder or an archive. */
export type BuildSource = Content | FileTree;

export interface BuildWaitOptions extends CallOptions {
  /** Gets the log as it is written. A promise that it returns is awaited. */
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
  if (typeof source === "string") return (await needNode("a path", withoutNode).packContext(source)).body;
  return bodyOf(isTree(source) ? tarOf(source) : source);
}

async function dockerfileOf(context: BuildSource | undefined): Promise<string | undefined> {
  if (typeof context === "string") return needNode("a path", withoutNode).readDockerfile(context);
  const content = isTree(context) ? context.Dockerfile : undefined;
  return content === undefined ? undefined : newDecoder().decode(toBytes(content));
}

/** The builds of templates. `templates.build` starts one and waits. */
export class Builds extends Resource {
  /** Sends its files, and returns once it has begun. */
  async start({ context, contexts = {}, archive, ...options }: BuildOptions): Promise<Build> {
    const upload = async (source: BuildSource | undefined): Promise<string | undefined> => {
      if (source === undefined) return undefined;
      const body = await archiveOf(source);
      return (
        await this.transport.json<{ id: string }>({ method: "PUT", path: "/v1/uploads", body, signal: options.signal })
      ).id;
    };
    const dockerfile = options.dockerfile ?? (await dockerfileOf(context));
    const uploads = {
      context: await upload(context),
      archive: await upload(archive),
      contexts: {} as Record<string, unknown>,
    };
    for (const [name, source] of Object.entries(contexts)) uploads.contexts[name] = await upload(source);
    return this.submit("POST", this.at(), { ...options, ...uploads, dockerfile, wait: false });
  }

  async get(id: string, options?: CallOptions): Promise<Build> {
    return this.show(this.at(id), options);
  }

  /** Waits for its end. One that fails is a result, with its `error`. */
  async wait(id: string, { onLog, signal }: BuildWaitOptions = {}): Promise<Build> {
    if (onLog) for await (const text of this.logs(id, { signal })) await onLog(text);
    return this.transport.json({ method: "GET", path: this.at(id), query: { wait: true }, signal });
  }

  /** Gives its log from the start, as it is written, until it ends. */
  async *logs(id: string, { signal }: CallOptions = {}): AsyncGenerator<string, void> {
    for await (const { name, data } of follow(this.transport, `${this.at(id)}/events`, {}, signal)) {
      if (name === "log") yield (data as { data: string }).data;
    }
  }

  /** Stops it, and returns when it has ended. */
  async cancel(id: string, { signal }: CallOptions = {}): Promise<Build> {
    return this.transport.json({ method: "POST", path: `${this.at(id)}/cancel`, idempotent: true, signal });
  }

  /** Lists the team's last 200, oldest first. */
  async list(options: ListOptions = {}): Promise<Build[]> {
    return this.transport.list(this.at(), {}, options);
  }
}
