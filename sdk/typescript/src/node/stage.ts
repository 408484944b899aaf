// Stages a download beside its target, and merges it only when it is complete and known to be harmless.
import * as fs from "node:fs/promises";
import { tmpdir } from "node:os";
import { basename, dirname, join, resolve } from "node:path";
import { hasCode, invalidRequest } from "../errors.js";
import { checkNotGitData, checkOutsideGit, isGitName } from "./git.js";
import { lstatIfExists, namesIn, quoted, selfAndAncestors, temporaryPathIn, toBuffer, toByteString } from "./paths.js";
import { invalidArchive } from "./untar.js";

/** Moves a file, a link or an entirely new directory to its destination, by way of a temporary name beside it. */
interface Move {
  from: string;
  beside: string;
  to: string;
}

/**
 * Calls `fill` to create a file or directory at a temporary path, then moves or merges the result into `local`. If the
 * download is refused or fails, `local` is unchanged. No symbolic link is followed, and a replaced file keeps its mode.
 */
export async function staged(local: string, force: boolean, fill: (path: string) => Promise<void>): Promise<void> {
  const path = toByteString(resolve(local));
  const target = join(await realDirectory(dirname(path)), basename(path));
  if (!force) await checkOutsideGit(target);
  const stage = await makeStage(target);
  const moves: Move[] = [];
  try {
    // If this process is killed, git must not offer to commit the files that it leaves behind.
    await fs.writeFile(toBuffer(`${stage}/.gitignore`), "*\n");
    await fill(`${stage}/copy`);
    await planMoves(`${stage}/copy`, target, force, moves);
    await fs.mkdir(toBuffer(dirname(target)), { recursive: true });
    await applyMoves(moves);
  } finally {
    await remove(stage);
  }
}

/** Resolves the symbolic links in the path of a directory, which need not exist yet. */
async function realDirectory(path: string): Promise<string> {
  try {
    return await fs.realpath(toBuffer(path), "latin1");
  } catch (error) {
    if (!hasCode(error, "ENOENT") || dirname(path) === path) throw error;
    return join(await realDirectory(dirname(path)), basename(path));
  }
}

/** Creates a private staging directory, on the target's file system if possible, so that merging only renames. */
async function makeStage(target: string): Promise<string> {
  let nearest = target;
  for (nearest of selfAndAncestors(target)) if ((await lstatIfExists(nearest))?.isDirectory()) break;
  let stage = temporaryPathIn(nearest);
  try {
    await fs.mkdir(toBuffer(stage), 0o700);
  } catch (error) {
    if (nearest !== target || !hasCode(error, "EACCES")) throw error;
    // A read-only target is not an error, because the directories below it may still be writable.
    stage = temporaryPathIn(toByteString(tmpdir()));
    await fs.mkdir(toBuffer(stage), 0o700);
  }
  return stage;
}

async function planMoves(from: string, to: string, force: boolean, moves: Move[]): Promise<void> {
  const [source, present] = await Promise.all([fs.lstat(toBuffer(from)), lstatIfExists(to)]);
  if (!force && (isGitName(basename(to)) || present?.isDirectory())) await checkNotGitData(to);
  if (source.isDirectory() && present?.isDirectory()) {
    await fs.chmod(toBuffer(from), 0o700); // moving its children out needs write permission
    for (const name of await namesIn(from)) await planMoves(`${from}/${name}`, `${to}/${name}`, force, moves);
    return;
  }
  if (present?.isDirectory()) {
    throw invalidRequest(`cannot replace the directory ${quoted(to)} with a file`, "remove it, or copy elsewhere");
  }
  if (present && source.isDirectory()) {
    throw invalidArchive(`${quoted(to)} is a link or a file, but the archive has a directory there`);
  }
  if (present && source.isFile()) await copyModeAndOwner(toBuffer(from), toBuffer(to));
  moves.push({ from, beside: temporaryPathIn(dirname(to)), to });
}

/** Gives a file the mode of the file that it replaces, and also the group and owner if this user is allowed to. */
async function copyModeAndOwner(file: Buffer, replaced: Buffer): Promise<void> {
  const old = await fs.stat(replaced).catch(() => undefined); // a dangling link has no mode to keep
  if (!old?.isFile()) return;
  await fs
    .chown(file, old.uid, old.gid)
    .catch(() => fs.chown(file, -1, old.gid))
    .catch(() => undefined);
  await fs.chmod(file, old.mode & 0o777);
}

/**
 * Performs the moves in two passes. The first pass puts everything beside its destination, so a read-only directory or
 * a full disk is found before any existing file is replaced.
 */
async function applyMoves(moves: Move[]): Promise<void> {
  try {
    for (const { from, beside } of moves) await relocate(from, beside);
    for (const { beside, to } of moves) await fs.rename(toBuffer(beside), toBuffer(to));
  } catch (error) {
    for (const { beside } of moves) await remove(beside);
    throw error;
  }
}

/** Renames a path, even a read-only directory. Across file systems, it copies instead. */
async function relocate(from: string, to: string): Promise<void> {
  const source = await fs.lstat(toBuffer(from));
  // Moving a directory rewrites its ".." entry, which needs write permission.
  if (source.isDirectory()) await fs.chmod(toBuffer(from), source.mode | 0o700);
  try {
    await fs.rename(toBuffer(from), toBuffer(to));
  } catch (error) {
    if (!hasCode(error, "EXDEV")) throw error;
    if (source.isSymbolicLink()) return fs.symlink(await fs.readlink(toBuffer(from), "buffer"), toBuffer(to));
    if (source.isDirectory()) {
      await fs.mkdir(toBuffer(to), 0o700);
      for (const name of await namesIn(from)) await relocate(`${from}/${name}`, `${to}/${name}`);
    } else {
      await fs.copyFile(toBuffer(from), toBuffer(to));
    }
    await fs.utimes(toBuffer(to), source.atime, source.mtime);
  }
  if (source.isDirectory()) await fs.chmod(toBuffer(to), source.mode);
}

/** Removes a staged copy, even if its directories are read-only. */
async function remove(path: string): Promise<void> {
  const existing = await lstatIfExists(path);
  if (!existing) return;
  if (!existing.isDirectory()) return fs.unlink(toBuffer(path));
  await fs.chmod(toBuffer(path), 0o700);
  for (const name of await namesIn(path)) await remove(`${path}/${name}`);
  await fs.rmdir(toBuffer(path));
}
