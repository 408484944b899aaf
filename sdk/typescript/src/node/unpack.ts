// Writes downloads to the local disk. Everything that a sandbox sends is treated as hostile, so this module never
// follows a symbolic link or opens an existing path.
import { chmod, link, lstat, mkdir, readlink, rename, rm, symlink, utimes, writeFile } from "node:fs/promises";
import { dirname, resolve } from "node:path";
import { hasCode, invalidRequest } from "../errors.js";
import { type TarHeader, tarTypes } from "../files/tar.js";
import { lstatIfExists, quoted, temporaryPathIn, toBuffer, toByteString } from "./paths.js";
import { staged } from "./stage.js";
import { entriesOf, invalidArchive } from "./untar.js";

/** Creates a file or link under a temporary name and renames it, so it appears complete and replaces any link. */
async function replace(path: string, create: (temporary: Buffer) => Promise<void>): Promise<void> {
  const temporary = toBuffer(temporaryPathIn(dirname(path)));
  try {
    await create(temporary);
    await rename(temporary, toBuffer(path));
  } finally {
    await rm(temporary, { force: true }); // renaming a hard link over another link to the same file leaves both
  }
}

async function setTime(path: Buffer, seconds: number): Promise<void> {
  if (seconds >= 0 && seconds < 2 ** 40) await utimes(path, seconds, seconds);
}

function splitEntryName(name: Uint8Array): string[] {
  const text = toByteString(name);
  const steps = text.split("/").filter((step) => step !== "" && step !== ".");
  const special =
    process.platform === "win32" &&
    steps.some((step) => /[\\:]|[. ]$|^(con|prn|aux|nul|com\d|lpt\d)(\.|$)/i.test(step));
  if (text.startsWith("/") || text.includes("\0") || steps.includes("..") || special) {
    throw invalidArchive(`${quoted(text)} is outside the target directory`);
  }
  return steps;
}

class Unpacker {
  readonly #root: string;
  /** Paths that are known to be real directories. A rename cannot replace a directory with a file or a link. */
  readonly #directories = new Set<string>();
  /** The new directories. They get their modes last, because a mode may forbid writing. */
  readonly #newDirectories: [string, TarHeader][] = [];

  constructor(root: string) {
    this.#root = root;
  }

  async add(header: TarHeader, content: AsyncIterable<Uint8Array>): Promise<void> {
    const path = await this.#preparePath(header.name);
    if (path === undefined) return;
    if (header.type === tarTypes.directory) {
      if (await this.#ensureDirectory(path, (header.mode & 0o777) | 0o700)) this.#newDirectories.push([path, header]);
    } else if (header.type === tarTypes.file) {
      await replace(path, async (temporary) => {
        await writeFile(temporary, content, { flag: "wx", mode: header.mode & 0o777 });
        await setTime(temporary, header.modified);
      });
    } else if (header.type === tarTypes.symlink) {
      await replace(path, (temporary) => symlink(Buffer.from(header.link), temporary));
    } else if (header.type === tarTypes.hardLink) {
      const first = toBuffer((await this.#preparePath(header.link)) ?? this.#root);
      // On some systems, creating a hard link to a symbolic link follows the symbolic link.
      const target = (await lstat(first)).isSymbolicLink() && (await readlink(first, "buffer"));
      await replace(path, (temporary) => (target ? symlink(target, temporary) : link(first, temporary)));
    }
  }

  async finish(): Promise<void> {
    for (const [path, { mode, modified }] of this.#newDirectories.reverse()) {
      await setTime(toBuffer(path), modified);
      if ((mode & 0o700) !== 0o700) await chmod(toBuffer(path), mode & 0o755);
    }
  }

  /** Ensures that every parent of an entry is a real directory. Returns the entry's path, or undefined for the root. */
  async #preparePath(name: Uint8Array): Promise<string | undefined> {
    let path: string | undefined;
    for (const step of splitEntryName(name)) {
      if (path !== undefined) await this.#ensureDirectory(path, 0o755);
      path = `${path ?? this.#root}/${step}`;
    }
    return path;
  }

  /** Ensures that a path is a real directory, and reports whether it had to create the directory. */
  async #ensureDirectory(path: string, mode: number): Promise<boolean> {
    if (this.#directories.has(path)) return false;
    let made = true;
    try {
      await mkdir(toBuffer(path), mode);
    } catch (error) {
      if (!hasCode(error, "EEXIST")) throw error;
      if (!(await lstat(toBuffer(path))).isDirectory()) {
        throw invalidArchive(`${quoted(path)} is a link or a file, but the archive has a directory there`);
      }
      made = false;
    }
    this.#directories.add(path);
    return made;
  }
}

/** Merges a tar archive into a directory. Owners, set-ID bits, devices and pipes are dropped, and the umask applies. */
export async function saveDirectory(local: string, archive: AsyncIterable<Uint8Array>, force: boolean): Promise<void> {
  // An earlier download may have left a link here, pointing wherever its sandbox chose.
  const existing = await lstatIfExists(toByteString(resolve(local)));
  if (existing && !existing.isDirectory()) {
    throw invalidRequest(`${local} is a link or a file`, "remove it, or give the path of the directory itself");
  }
  await staged(local, force, async (copy) => {
    await mkdir(toBuffer(copy));
    const unpacker = new Unpacker(copy);
    for await (const [header, content] of entriesOf(archive)) await unpacker.add(header, content);
    await unpacker.finish();
  });
}

/** Writes one file. The mode applies only to a new file; an existing file keeps its own mode. */
export async function saveFile(
  local: string,
  content: AsyncIterable<Uint8Array>,
  mode: number,
  force: boolean,
): Promise<void> {
  const path = resolve(local);
  const existing = await lstatIfExists(toByteString(path));
  if (existing?.isDirectory()) throw invalidRequest(`${local} is a directory`, "name the file to write inside it");
  // Devices such as /dev/null and /dev/stdout must be written to, not replaced. A link elsewhere does not count,
  // because a sandbox may have chosen its target.
  const isStream = existing?.isSymbolicLink()
    ? ["/dev", "/dev/fd", "/proc/self/fd"].includes(dirname(path))
    : existing && !existing.isFile() && !existing.isSocket();
  if (isStream) return writeFile(path, content, { flag: "a" });
  await staged(local, force, (copy) => writeFile(toBuffer(copy), content, { flag: "wx", mode: mode & 0o777 }));
}
