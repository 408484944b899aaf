// A download stays apart from its target until all of it has come, and merging it is known to harm nothing.
import * as fs from "node:fs/promises";
import { tmpdir } from "node:os";
import { basename, dirname, join, resolve } from "node:path";
import { hasCode, invalid } from "../errors.js";
import { checkNotGitData, checkOutsideGit, isGitName } from "./git.js";
import { describe, namesIn, quoted, raw, spelt, temporaryIn, upward } from "./paths.js";
import { invalidArchive } from "./untar.js";

/** Takes a file, a link or a whole new folder to its place, by way of a temporary name beside that place. */
interface Move {
  from: string;
  beside: string;
  to: string;
}

/**
 * Has `fill` make a file or folder at a path that it is given, and then moves or merges that into `local`.
 * A refusal or a failure changes nothing there. No link is followed, and a file that is replaced keeps its mode.
 */
export async function staged(local: string, force: boolean, fill: (path: string) => Promise<void>): Promise<void> {
  const path = spelt(resolve(local));
  const target = join(await realFolder(dirname(path)), basename(path));
  if (!force) await checkOutsideGit(target);
  const stage = await makeStage(target);
  const moves: Move[] = [];
  try {
    // If this process is killed, git must not offer to commit what it leaves behind.
    await fs.writeFile(raw(`${stage}/.gitignore`), "*\n");
    await fill(`${stage}/copy`);
    await plan(`${stage}/copy`, target, force, moves);
    await fs.mkdir(raw(dirname(target)), { recursive: true });
    await carryOut(moves);
  } finally {
    await remove(stage);
  }
}

/** Resolves the links in the path of a folder that need not exist. */
async function realFolder(path: string): Promise<string> {
  try {
    return await fs.realpath(raw(path), "latin1");
  } catch (error) {
    if (!hasCode(error, "ENOENT") || dirname(path) === path) throw error;
    return join(await realFolder(dirname(path)), basename(path));
  }
}

/** Makes a private folder, on the target's file system if possible, so that merging only renames. */
async function makeStage(target: string): Promise<string> {
  let near = target;
  for (near of upward(target)) if ((await describe(near))?.isDirectory()) break;
  let stage = temporaryIn(near);
  try {
    await fs.mkdir(raw(stage), 0o700);
  } catch (error) {
    if (near !== target || !hasCode(error, "EACCES")) throw error;
    stage = temporaryIn(spelt(tmpdir())); // the folders below the target may still be writable
    await fs.mkdir(raw(stage), 0o700);
  }
  return stage;
}

async function plan(from: string, to: string, force: boolean, moves: Move[]): Promise<void> {
  const [source, present] = await Promise.all([fs.lstat(raw(from)), describe(to)]);
  if (!force && (isGitName(basename(to)) || present?.isDirectory())) await checkNotGitData(to);
  if (source.isDirectory() && present?.isDirectory()) {
    await fs.chmod(raw(from), 0o700); // it is about to be emptied
    for (const name of await namesIn(from)) await plan(`${from}/${name}`, `${to}/${name}`, force, moves);
    return;
  }
  if (present?.isDirectory())
    throw invalid(`${quoted(to)} is a folder, and the copy has a file there`, "remove it, or copy elsewhere");
  if (present && source.isDirectory()) throw invalidArchive(`${quoted(to)} is a link or a file where it has a folder`);
  if (present && source.isFile()) await inherit(raw(from), raw(to));
  moves.push({ from, beside: temporaryIn(dirname(to)), to });
}

/** Gives a file the mode of the file that it replaces and, as far as this user may, the group and the owner. */
async function inherit(file: Buffer, replaced: Buffer): Promise<void> {
  const old = await fs.stat(replaced).catch(() => undefined); // a link to nothing has no mode to keep
  if (!old?.isFile()) return;
  await fs
    .chown(file, old.uid, old.gid)
    .catch(() => fs.chown(file, -1, old.gid))
    .catch(() => undefined);
  await fs.chmod(file, old.mode & 0o777);
}

/** Moves everything beside its place first, which finds a read-only folder or a full disk before any change. */
async function carryOut(moves: Move[]): Promise<void> {
  try {
    for (const { from, beside } of moves) await relocate(from, beside);
    for (const { beside, to } of moves) await fs.rename(raw(beside), raw(to));
  } catch (error) {
    for (const { beside } of moves) await remove(beside);
    throw error;
  }
}

/** Renames, also a folder that is read-only, and copies to another file system. */
async function relocate(from: string, to: string): Promise<void> {
  const source = await fs.lstat(raw(from));
  // Moving a folder rewrites its "..".
  if (source.isDirectory()) await fs.chmod(raw(from), source.mode | 0o700);
  try {
    await fs.rename(raw(from), raw(to));
  } catch (error) {
    if (!hasCode(error, "EXDEV")) throw error;
    if (source.isSymbolicLink()) return fs.symlink(await fs.readlink(raw(from), "buffer"), raw(to));
    if (source.isDirectory()) {
      await fs.mkdir(raw(to), 0o700);
      for (const name of await namesIn(from)) await relocate(`${from}/${name}`, `${to}/${name}`);
    } else {
      await fs.copyFile(raw(from), raw(to));
    }
    await fs.utimes(raw(to), source.atime, source.mtime);
  }
  if (source.isDirectory()) await fs.chmod(raw(to), source.mode);
}

/** Removes a copy of our own, whose folders may forbid writing. */
async function remove(path: string): Promise<void> {
  const present = await describe(path);
  if (!present) return;
  if (!present.isDirectory()) return fs.unlink(raw(path));
  await fs.chmod(raw(path), 0o700);
  for (const name of await namesIn(path)) await remove(`${path}/${name}`);
  await fs.rmdir(raw(path));
}
