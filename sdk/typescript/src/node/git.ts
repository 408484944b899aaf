// A download must leave the data of existing git repositories alone. Writing there could discard commits, and
// install hooks or settings that git would then run on this machine.
import { basename, dirname } from "node:path";
import { invalid } from "../errors.js";
import { describe, namesIn, quoted, raw, temporaryPrefix, upward } from "./paths.js";

const exists = async (path: string): Promise<boolean> => (await describe(path)) !== undefined;

/** Whether some file system takes a name for ".git". */
export function isGitName(name: string): boolean {
  // HFS+ ignores these characters. NTFS ignores a stream's name and trailing dots and spaces, and has short names.
  const visible = raw(name)
    .toString()
    .replace(/[\u200c-\u200f\u202a-\u202e\u206a-\u206f\ufeff]/g, "");
  return /^(\.git|git~1)[. ]*(:|$)/i.test(visible);
}

async function isGitData(path: string): Promise<boolean> {
  if (!isGitName(basename(path))) {
    // A bare repository, or the folder that a .git file points to.
    return (await exists(`${path}/HEAD`)) && (await exists(`${path}/objects`)) && exists(`${path}/refs`);
  }
  const parent = dirname(path);
  if (!(await describe(parent))?.isDirectory()) return false;
  const siblings = (await namesIn(parent)).filter((name) => !name.startsWith(temporaryPrefix));
  if (siblings.length === 0) return false;
  if (siblings.some(isGitName)) return true;
  // A new .git among the files of a work tree would take them over from their repository.
  for (const folder of upward(parent)) if (await exists(`${folder}/.git`)) return true;
  return false;
}

/** Judges only the last step of a resolved path. */
export async function checkNotGitData(path: string): Promise<void> {
  if (!(await isGitData(path))) return;
  throw invalid(
    `the copy would change ${quoted(path)}, the data of an existing git repository, so nothing was copied`,
    "copy to a new folder and `git fetch` from there, or pass force: true",
  );
}

/** Throws if a resolved path is, or lies in, the data of an existing repository. */
export async function checkOutsideGit(path: string): Promise<void> {
  for (const step of upward(path)) {
    await checkNotGitData(step);
    if (await exists(`${step}/.git`)) return; // a work tree, which may itself lie in a bare repository
  }
}
