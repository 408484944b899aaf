import { Builds, type BuildWaitOptions } from "./builds.js";
import { PaddockError } from "./errors.js";
import { Resource } from "./http/resource.js";
import type { Build, BuildOptions, Template } from "./models.js";
import type { CallOptions } from "./options.js";
import type { ByteStream } from "./streams.js";

/** A template could not be built. The code and the hint are those of the build's own error. */
export class BuildFailedError extends PaddockError {
  override name = "BuildFailedError";
  readonly build: Build;

  constructor(build: Build) {
    super(build.error ?? { code: "template_failed", detail: "the build failed" });
    this.build = build;
  }
}

/** The built-in templates and the team's. One is named as NAME, NAME:TAG or NAME@DIGEST. */
export class Templates extends Resource {
  /** Builds a new version, and returns it when it is ready. A build that fails is a `BuildFailedError`. */
  async build({ onLog, ...options }: BuildOptions & BuildWaitOptions): Promise<Template> {
    const { signal } = options;
    const builds = new Builds(this.transport, "/v1/builds");
    const build = await builds.wait((await builds.start(options)).id, { onLog, signal });
    if (!build.digest || build.error) throw new BuildFailedError(build);
    return this.get(`${build.template.replace(/:.*/, "")}@${build.digest}`, { signal });
  }

  /** Lists the built-in ones, and every version of the team's. */
  async list(options: CallOptions = {}): Promise<Template[]> {
    return this.transport.list(this.at(), {}, options);
  }

  async get(ref: string, options?: CallOptions): Promise<Template> {
    return this.show(this.at(ref), options);
  }

  /** Builds a built-in one now, and not at its first use. */
  async prepare(name: string, { signal }: CallOptions = {}): Promise<Template> {
    return this.transport.json({ method: "POST", path: `${this.at(name)}/prepare`, idempotent: true, signal });
  }

  /** Moves a tag to a version. */
  async tag(ref: string, tag: string, options?: CallOptions): Promise<Template> {
    return this.submit("POST", `${this.at(ref)}/tags`, { ...options, tag });
  }

  /** Streams a tar of an OCI layout, which a build takes as its `archive`. */
  async export(ref: string, { signal }: CallOptions = {}): Promise<ByteStream> {
    return this.transport.stream({ method: "GET", path: `${this.at(ref)}/export`, signal });
  }

  /** Removes all of NAME, the version NAME@DIGEST, or the tag NAME:TAG. Sandboxes that were made from it go on working. */
  async delete(ref: string, options?: CallOptions): Promise<void> {
    return this.erase(ref, options);
  }
}
