// A sandbox wrote the archive, so it is hostile. Nothing here follows a link or opens a name that exists.
import { chmod, link, lstat, mkdir, readlink, rename, rm, symlink, utimes, writeFile } from "node:fs/promises";
import { dirname, resolve } from "node:path";
import { hasCode, invalid } from "../errors.js";
import { type TarHeader, tarTypes } from "../files/tar.js";
import { describe, quoted, raw, spelt, temporaryIn } from "./paths.js";
import { staged } from "./stage.js";
import { entriesOf, invalidArchive } from "./untar.js";

/** Makes a thing under another name and renames it, so that it appears whole and replaces a link. */
async function replace(path: string, create: (temporary: Buffer) => Promise<void>): Promise<void> {
  const temporary = raw(temporaryIn(dirname(path)));
  try {
    await create(temporary);
    await rename(temporary, raw(path));
  } finally {
    await rm(temporary, { force: true }); // renaming one hard link over another leaves both
  }
}

async function setTime(path: Buffer, seconds: number): Promise<void> {
  if (seconds >= 0 && seconds < 2 ** 40) await utimes(path, seconds, seconds);
}

function stepsOf(name: Uint8Array): string[] {
  const text = spelt(name);
  const steps = text.split("/").filter((step) => step !== "" && step !== ".");
  const special =
    process.platform === "win32" &&
    steps.some((step) => /[\\:]|[. ]$|^(con|prn|aux|nul|com\d|lpt\d)(\.|$)/i.test(step));
  if (text.startsWith("/") || text.includes("\0") || steps.includes("..") || special) {
    throw invalidArchive(`${quoted(text)} is outside the target folder`);
  }
  return steps;
}

class Unpacker {
  readonly #root: string;
  /** Real folders. They stay so, since a rename cannot put a file or a link in a folder's place. */
  readonly #folders = new Set<string>();
  /** New folders get their modes last, as those may forbid writing. */
  readonly #made: [string, TarHeader][] = [];

  constructor(root: string) {
    this.#root = root;
  }

  async add(header: TarHeader, content: AsyncIterable<Uint8Array>): Promise<void> {
    const path = await this.#reach(header.name);
    if (path === undefined) return;
    if (header.type === tarTypes.folder) {
      if (await this.#folder(path, (header.mode & 0o777) | 0o700)) this.#made.push([path, header]);
    } else if (header.type === tarTypes.file) {
      await replace(path, async (temporary) => {
        await writeFile(temporary, content, { flag: "wx", mode: header.mode & 0o777 });
        await setTime(temporary, header.modified);
      });
    } else if (header.type === tarTypes.symlink) {
      await replace(path, (temporary) => symlink(Buffer.from(header.link), temporary));
    } else if (header.type === tarTypes.hardLink) {
      const first = raw((await this.#reach(header.link)) ?? this.#root);
      // On some systems a hard link to a symbolic one follows it.
      const target = (await lstat(first)).isSymbolicLink() && (await readlink(first, "buffer"));
      await replace(path, (temporary) => (target ? symlink(target, temporary) : link(first, temporary)));
    }
  }

  async finish(): Promise<void> {
    for (const [path, { mode, modified }] of this.#made.reverse()) {
      await setTime(raw(path), modified);
      if ((mode & 0o700) !== 0o700) await chmod(raw(path), mode & 0o755);
    }
  }

  /** Makes sure that all above a name are real folders, and returns its path unless it is the top. */
  async #reach(name: Uint8Array): Promise<string | undefined> {
    let path: string | undefined;
    for (const step of stepsOf(name)) {
      if (path !== undefined) await this.#folder(path, 0o755);
      path = `${path ?? this.#root}/${step}`;
    }
    return path;
  }

  /** Returns whether it had to make the folder. */
  async #folder(path: string, mode: number): Promise<boolean> {
    if (this.#folders.has(path)) return false;
    let made = true;
    try {
      await mkdir(raw(path), mode);
    } catch (error) {
      if (!hasCode(error, "EEXIST")) throw error;
      if (!(await lstat(raw(path))).isDirectory())
        throw invalidArchive(`${quoted(path)} is a link or a file where it has a folder`);
      made = false;
    }
    this.#folders.add(path);
    return made;
  }
}

/** Merges a tar archive into a folder. Owners, set-ID bits, devices and pipes are dropped, and the umask applies. */
export async function saveFolder(local: string, archive: AsyncIterable<Uint8Array>, force: boolean): Promise<void> {
  // An earlier download may have left a link there, aimed wherever its sandbox chose.
  const present = await describe(spelt(resolve(local)));
  if (present && !present.isDirectory())
    throw invalid(`${local} is a link or a file`, "remove it, or name the folder itself");
  await staged(local, force, async (copy) => {
    await mkdir(raw(copy));
    const unpacker = new Unpacker(copy);
    for await (const [header, content] of entriesOf(archive)) await unpacker.add(header, content);
    await unpacker.finish();
  });
}

/** Writes one file. The mode is for a new file, since an existing file keeps its own. */
export async function saveFile(
  local: string,
  content: AsyncIterable<Uint8Array>,
  mode: number,
  force: boolean,
): Promise<void> {
  const path = resolve(local);
  const present = await describe(spelt(path));
  if (present?.isDirectory()) throw invalid(`${local} is a folder`, "name the file to write in it");
  // /dev/null and /dev/stdout must not be replaced. No other link counts, since a sandbox may have aimed it.
  const isStream = present?.isSymbolicLink()
    ? ["/dev", "/dev/fd", "/proc/self/fd"].includes(dirname(path))
    : present && !present.isFile() && !present.isSocket();
  if (isStream) return writeFile(path, content, { flag: "a" });
  await staged(local, force, (copy) => writeFile(raw(copy), content, { flag: "wx", mode: mode & 0o777 }));
}
