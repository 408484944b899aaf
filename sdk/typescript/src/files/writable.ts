import { hasCode } from "../errors.js";
import { type Body, bodyOf, type Content } from "../http/body.js";
import type { Entry } from "../models.js";
import type { CallOptions } from "../options.js";
import { needNode } from "../platform.js";
import { ReadableFiles } from "./readable.js";
import { tarOf } from "./tar.js";
import type { FileTree, Mode, Path, WriteOptions } from "./types.js";

function octal(mode: Mode | undefined): string | undefined {
  return typeof mode === "number" ? mode.toString(8) : mode;
}

/** Files that can be changed too, as a volume's can. */
export class WritableFiles extends ReadableFiles {
  /** Replaces a file at once, and makes its parents. */
  async write(path: Path, content: Content, { mode, signal }: WriteOptions = {}): Promise<Entry> {
    return this.#put("/files", path, bodyOf(content), signal, mode);
  }

  /** Writes files in one call, by their paths below a folder, which by default is the home. */
  async writeMany(files: FileTree, { folder = ".", signal }: CallOptions & { folder?: Path } = {}): Promise<Entry> {
    return this.writeArchive(folder, tarOf(files), { signal });
  }

  /** Merges a tar archive, plain or gzipped, into a folder. */
  async writeArchive(folder: Path, archive: Exclude<Content, string>, { signal }: CallOptions = {}): Promise<Entry> {
    return this.#put("/files/archive", folder, bodyOf(archive), signal);
  }

  /**
   * Copies a local file to `path`, or merges a local folder into the folder `path`, with its links. It needs Node.
   * New files get the local modes, and existing files keep their own.
   */
  async upload(local: string, path: Path, { signal }: CallOptions = {}): Promise<Entry> {
    const packed = await needNode("upload", "use write, writeMany or writeArchive").pack(local);
    if (packed.folder) return this.#put("/files/archive", path, packed.body, signal);
    const replaces = await this.exists(path, { signal }).catch((error: unknown) => {
      // The write says what is wrong with the path, and a key may write without being allowed to read.
      if (hasCode(error, "invalid_request", "permission_denied", "forbidden")) return false;
      throw error;
    });
    return this.#put("/files", path, packed.body, signal, replaces ? undefined : packed.mode);
  }

  /** Makes a folder and its parents. The default mode is 0755. */
  async mkdir(path: Path, { mode, signal }: CallOptions & { mode?: Mode } = {}): Promise<Entry> {
    return this.transport.json(this.about("POST", "/files/mkdir", path, signal, { mode: octal(mode) }));
  }

  /** Sets permissions. */
  async chmod(path: Path, mode: Mode, { signal }: CallOptions = {}): Promise<Entry> {
    return this.transport.json(this.about("POST", "/files/chmod", path, signal, { mode: octal(mode) }));
  }

  /** Renames a file or folder. It replaces what is at `to` only with `overwrite`. */
  async move(path: Path, to: Path, { overwrite, signal }: CallOptions & { overwrite?: boolean } = {}): Promise<Entry> {
    return this.transport.json(this.about("POST", "/files/move", path, signal, { to, overwrite }));
  }

  /** Deletes a file, a link or an empty folder, or with `recursive` all that is below it too. */
  async remove(path: Path, { recursive, signal }: CallOptions & { recursive?: boolean } = {}): Promise<void> {
    return this.transport.done(this.about("DELETE", "/files", path, signal, { recursive }));
  }

  #put(route: string, path: Path, body: Body, signal: AbortSignal | undefined, mode?: Mode): Promise<Entry> {
    return this.transport.json({ ...this.about("PUT", route, path, signal, { mode: octal(mode) }), body });
  }
}
