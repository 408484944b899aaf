import { type Bytes, concat, newDecoder, toBytes } from "../bytes.js";
import { hasCode } from "../errors.js";
import type { Query } from "../http/address.js";
import { type Call, collect, type Transport } from "../http/transport.js";
import type { Entry } from "../models.js";
import type { CallOptions, ListOptions } from "../options.js";
import { needNode } from "../platform.js";
import { type ByteStream, streamOf } from "../streams.js";
import type { Path, ReadOptions } from "./types.js";

/** Files that can be read, as a snapshot's can. A relative path, or `~`, starts from the user's home. */
export class ReadableFiles {
  readonly #transport: Transport;
  readonly #owner: string;
  readonly #user: string | undefined;

  /** @internal */
  constructor(transport: Transport, owner: string, user?: string) {
    this.#transport = transport;
    this.#owner = owner;
    this.#user = user;
  }

  /** @internal */
  protected get transport(): Transport {
    return this.#transport;
  }

  /** The path of the sandbox, volume or snapshot. @internal */
  protected get owner(): string {
    return this.#owner;
  }

  /** @internal */
  protected about(
    method: Call["method"],
    route: string,
    path: Path,
    signal: AbortSignal | undefined,
    query?: Query,
  ): Call {
    return { method, path: this.#owner + route, query: { ...query, path, user: this.#user }, signal };
  }

  /** Returns a file's bytes. */
  async read(path: Path, { offset, length, signal }: ReadOptions = {}): Promise<Bytes> {
    if (length === 0) return this.stat(path, { signal }).then(() => new Uint8Array()); // to the server, 0 is all
    return this.#transport.call(this.about("GET", "/files", path, signal, { offset, length }), collect);
  }

  /** Returns a file as UTF-8 text, exactly as it is: a byte order mark and line endings stay. */
  async readText(path: Path, options?: ReadOptions): Promise<string> {
    return newDecoder().decode(await this.read(path, options));
  }

  /** Streams a file. A stream that cannot finish fails; it never ends early. */
  async stream(path: Path, { offset, length, signal }: ReadOptions = {}): Promise<ByteStream> {
    if (length === 0) return streamOf(new Blob([await this.read(path, { length, signal })]).stream());
    return this.#transport.stream(this.about("GET", "/files", path, signal, { offset, length }));
  }

  /** Streams what a folder holds, as a tar archive. */
  async streamArchive(path: Path, { signal }: CallOptions = {}): Promise<ByteStream> {
    return this.#transport.stream(this.about("GET", "/files/archive", path, signal));
  }

  /** Describes a path. It does not follow a final link. */
  async stat(path: Path, { signal }: CallOptions = {}): Promise<Entry> {
    return this.#transport.json(this.about("GET", "/files/stat", path, signal));
  }

  /** Whether anything has the path, even a link to nothing. */
  async exists(path: Path, options?: CallOptions): Promise<boolean> {
    return (await this.#find(path, options, "file_not_found")) !== undefined;
  }

  /** Whether the path is a folder, or a link to one. */
  async isDir(path: Path, options?: CallOptions): Promise<boolean> {
    const type = (await this.#find(path, options, "file_not_found"))?.type;
    if (type !== "symlink") return type === "directory";
    const inside = concat([toBytes(path), toBytes("/.")]);
    return (await this.#find(inside, options, "file_not_found", "invalid_request")) !== undefined;
  }

  /** Lists what a folder holds, down to `depth` levels. The default is 1. */
  async list(path: Path = ".", { depth, ...options }: ListOptions & { depth?: number } = {}): Promise<Entry[]> {
    const query = { path, user: this.#user, depth: depth === Infinity ? 4096 : depth, limit: 1000 };
    return this.#transport.list(`${this.#owner}/files/list`, query, options);
  }

  /**
   * Copies a file to the path `local`, or merges a folder into the folder `local`. It needs Node.
   * Whatever the sandbox sends, nothing else is written. A download that is refused, aborted or cut off changes
   * nothing. Existing files keep their modes, and without `force` nothing is written into an existing `.git`.
   */
  async download(
    path: Path,
    local: string,
    { force = false, signal }: CallOptions & { force?: boolean } = {},
  ): Promise<void> {
    const node = needNode("download", "use read, stream or streamArchive");
    const { type, mode } = await this.stat(path, { signal });
    if (type === "directory" || (type === "symlink" && (await this.isDir(path, { signal })))) {
      return this.#transport.call(this.about("GET", "/files/archive", path, signal), (body) =>
        node.saveFolder(local, body, force),
      );
    }
    const bits = type === "symlink" ? 0o644 : parseInt(mode, 8);
    return this.#transport.call(this.about("GET", "/files", path, signal), (body) =>
      node.saveFile(local, body, bits, force),
    );
  }

  async #find(path: Path, options: CallOptions | undefined, ...absent: string[]): Promise<Entry | undefined> {
    try {
      return await this.stat(path, options);
    } catch (error) {
      if (hasCode(error, ...absent)) return undefined;
      throw error;
    }
  }
}
