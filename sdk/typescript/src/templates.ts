import { Builds, type BuildWaitOptions } from "./builds.js";
import { PaddockError } from "./errors.js";
import { Resource } from "./http/resource.js";
import type { Build, BuildOptions, Template } from "./models.js";
import type { CallOptions } from "./options.js";
import type { ByteStream } from "./streams.js";

/** A template build failed. `code` and `hint` come from the build's own error. */
export class BuildFailedError extends PaddockError {
  override name = "BuildFailedError";
  readonly build: Build;

  constructor(build: Build) {
    super(build.error ?? { code: "template_failed", detail: "the build failed" });
    this.build = build;
  }
}

/** Manages built-in templates and the team's templates. Each is identified as NAME, NAME:TAG or NAME@DIGEST. */
export class Templates extends Resource {
  /** Builds a new version of a template and waits for it. Throws a `BuildFailedError` if the build fails. */
  async build({ onLog, ...options }: BuildOptions & BuildWaitOptions): Promise<Template> {
    const { signal } = options;
    const builds = new Builds(this.transport, "/v1/builds");
    const build = await builds.wait((await builds.start(options)).id, { onLog, signal });
    if (!build.digest || build.error) throw new BuildFailedError(build);
    return this.get(`${build.template.replace(/:.*/, "")}@${build.digest}`, { signal });
  }

  /** Lists the built-in templates, and every version of the team's templates. */
  async list(options: CallOptions = {}): Promise<Template[]> {
    return this.transport.list(this.pathTo(), {}, options);
  }

  /** Describes one version of a template. */
  async get(ref: string, options?: CallOptions): Promise<Template> {
    return this.getJson(this.pathTo(ref), options);
  }

  /** Builds a built-in template now, instead of on its first use. */
  async prepare(name: string, { signal }: CallOptions = {}): Promise<Template> {
    return this.transport.json({ method: "POST", path: `${this.pathTo(name)}/prepare`, idempotent: true, signal });
  }

  /** Points a tag at a version of a template. */
  async tag(ref: string, tag: string, options?: CallOptions): Promise<Template> {
    return this.sendJson("POST", `${this.pathTo(ref)}/tags`, { ...options, tag });
  }

  /** Streams a template as a tar archive of an OCI layout. A build accepts that stream as its `archive`. */
  async export(ref: string, { signal }: CallOptions = {}): Promise<ByteStream> {
    return this.transport.stream({ method: "GET", path: `${this.pathTo(ref)}/export`, signal });
  }

  /**
   * Deletes every version of NAME, the version NAME@DIGEST, or the tag NAME:TAG. Sandboxes that use the template keep
   * working.
   */
  async delete(ref: string, options?: CallOptions): Promise<void> {
    return this.deleteMember(ref, options);
  }
}
