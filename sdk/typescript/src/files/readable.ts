import { type Bytes, concat, newDecoder, toBytes } from "../bytes.js";
import { hasCode } from "../errors.js";
import type { Query } from "../http/address.js";
import { type Call, collect, type Transport } from "../http/transport.js";
import type { Entry } from "../models.js";
import type { CallOptions, ListOptions } from "../options.js";
import { requireNode } from "../platform.js";
import { type ByteStream, streamOf } from "../streams.js";
import type { Path, ReadOptions } from "./types.js";

/**
 * Reads the files of a sandbox, a volume or a snapshot. A relative path, or `~`, is resolved from the user's home
 * directory.
 */
export class ReadableFiles {
  readonly #transport: Transport;
  readonly #ownerPath: string;
  readonly #user: string | undefined;

  /** Describes a call about one file. @internal */
  constructor(transport: Transport, ownerPath: string, user?: string) {
    this.#transport = transport;
    this.#ownerPath = ownerPath;
    this.#user = user;
  }

  /** @internal */
  protected get transport(): Transport {
    return this.#transport;
  }

  /** The URL path of the sandbox, volume or snapshot. @internal */
  protected get ownerPath(): string {
    return this.#ownerPath;
  }

  /** @internal */
  protected fileCall(
    method: Call["method"],
    route: string,
    path: Path,
    signal: AbortSignal | undefined,
    query?: Query,
  ): Call {
    return { method, path: this.#ownerPath + route, query: { ...query, path, user: this.#user }, signal };
  }

  /** Returns the bytes of a file, or of part of a file. */
  async read(path: Path, { offset, length, signal }: ReadOptions = {}): Promise<Bytes> {
    if (length === 0) {
      // The server would treat 0 as the whole file, so only check that the file exists.
      await this.stat(path, { signal });
      return new Uint8Array();
    }
    return this.#transport.call(this.fileCall("GET", "/files", path, signal, { offset, length }), collect);
  }

  /** Returns a file as UTF-8 text. A byte order mark and the line endings are preserved. */
  async readText(path: Path, options?: ReadOptions): Promise<string> {
    return newDecoder().decode(await this.read(path, options));
  }

  /** Streams a file. If the read cannot finish the stream fails, so the data is never silently truncated. */
  async stream(path: Path, { offset, length, signal }: ReadOptions = {}): Promise<ByteStream> {
    if (length === 0) return streamOf(new Blob([await this.read(path, { length, signal })]).stream());
    return this.#transport.stream(this.fileCall("GET", "/files", path, signal, { offset, length }));
  }

  /** Streams the contents of a directory as a tar archive. */
  async streamArchive(path: Path, { signal }: CallOptions = {}): Promise<ByteStream> {
    return this.#transport.stream(this.fileCall("GET", "/files/archive", path, signal));
  }

  /** Describes a path. If the last component is a symbolic link, it describes the link itself. */
  async stat(path: Path, { signal }: CallOptions = {}): Promise<Entry> {
    return this.#transport.json(this.fileCall("GET", "/files/stat", path, signal));
  }

  /** Reports whether the path exists. A dangling symbolic link counts. */
  async exists(path: Path, options?: CallOptions): Promise<boolean> {
    return (await this.#statIfExists(path, options, "file_not_found")) !== undefined;
  }

  /** Reports whether the path is a directory, or a symbolic link to a directory. */
  async isDir(path: Path, options?: CallOptions): Promise<boolean> {
    const type = (await this.#statIfExists(path, options, "file_not_found"))?.type;
    if (type !== "symlink") return type === "directory";
    const inside = concat([toBytes(path), toBytes("/.")]);
    return (await this.#statIfExists(inside, options, "file_not_found", "invalid_request")) !== undefined;
  }

  /** Lists the contents of a directory, down to `depth` levels (1 by default). */
  async list(path: Path = ".", { depth, ...options }: ListOptions & { depth?: number } = {}): Promise<Entry[]> {
    const query = { path, user: this.#user, depth: depth === Infinity ? 4096 : depth, limit: 1000 };
    return this.#transport.list(`${this.#ownerPath}/files/list`, query, options);
  }

  /**
   * Copies a file to the path `local`, or merges a directory into the directory `local`. It needs Node.
   *
   * Nothing is written outside `local`, whatever the sandbox sends. A download that is refused, aborted or cut off
   * changes nothing. Existing files keep their modes. Without `force`, nothing is written into an existing `.git`.
   */
  async download(
    path: Path,
    local: string,
    { force = false, signal }: CallOptions & { force?: boolean } = {},
  ): Promise<void> {
    const node = requireNode("download", "use read, stream or streamArchive");
    const { type, mode } = await this.stat(path, { signal });
    if (type === "directory" || (type === "symlink" && (await this.isDir(path, { signal })))) {
      return this.#transport.call(this.fileCall("GET", "/files/archive", path, signal), (body) =>
        node.saveDirectory(local, body, force),
      );
    }
    const bits = type === "symlink" ? 0o644 : parseInt(mode, 8);
    return this.#transport.call(this.fileCall("GET", "/files", path, signal), (body) =>
      node.saveFile(local, body, bits, force),
    );
  }

  async #statIfExists(path: Path, options: CallOptions | undefined, ...absent: string[]): Promise<Entry | undefined> {
    try {
      return await this.stat(path, options);
    } catch (error) {
      if (hasCode(error, ...absent)) return undefined;
      throw error;
    }
  }
}
