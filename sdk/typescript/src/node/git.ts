// Recognizes the data directories of existing git repositories, which a download must not change. Writing there could
// discard commits, or install hooks and settings that git would then run on this machine.
import { basename, dirname } from "node:path";
import { invalidRequest } from "../errors.js";
import { lstatIfExists, namesIn, quoted, selfAndAncestors, temporaryPrefix, toBuffer } from "./paths.js";

const exists = async (path: string): Promise<boolean> => (await lstatIfExists(path)) !== undefined;

/** Reports whether any file system treats the name as ".git". */
export function isGitName(name: string): boolean {
  // HFS+ ignores these characters. NTFS ignores an alternate stream's name and trailing dots and spaces, and also
  // accepts 8.3 short names.
  const visible = toBuffer(name)
    .toString()
    .replace(/[\u200c-\u200f\u202a-\u202e\u206a-\u206f\ufeff]/g, "");
  return /^(\.git|git~1)[. ]*(:|$)/i.test(visible);
}

async function isGitData(path: string): Promise<boolean> {
  if (!isGitName(basename(path))) {
    // A bare repository, or the directory that a .git file points to.
    return (await exists(`${path}/HEAD`)) && (await exists(`${path}/objects`)) && exists(`${path}/refs`);
  }
  const parent = dirname(path);
  if (!(await lstatIfExists(parent))?.isDirectory()) return false;
  const siblings = (await namesIn(parent)).filter((name) => !name.startsWith(temporaryPrefix));
  if (siblings.length === 0) return false;
  if (siblings.some(isGitName)) return true;
  // A new .git among the files of a work tree would take those files away from their repository.
  for (const directory of selfAndAncestors(parent)) if (await exists(`${directory}/.git`)) return true;
  return false;
}

/** Like `checkOutsideGit`, but checks only the last component of the resolved path. */
export async function checkNotGitData(path: string): Promise<void> {
  if (!(await isGitData(path))) return;
  throw invalidRequest(
    `the copy would change ${quoted(path)}, which belongs to an existing git repository, so nothing was copied`,
    "copy to a new directory and `git fetch` from there, or pass force: true",
  );
}

/** Throws if a resolved path is the data directory of an existing repository, or is inside such a directory. */
export async function checkOutsideGit(path: string): Promise<void> {
  for (const ancestor of selfAndAncestors(path)) {
    await checkNotGitData(ancestor);
    // Stop at a work tree, which may legitimately be inside a bare repository.
    if (await exists(`${ancestor}/.git`)) return;
  }
}
