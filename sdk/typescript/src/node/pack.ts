import { constants, createReadStream } from "node:fs";
import { access, lstat, readdir, readlink, stat } from "node:fs/promises";
import { invalidRequest } from "../errors.js";
import { blockSize, headerBytes, padding, type TarHeader, tarTypes } from "../files/tar.js";
import { bodyOf } from "../http/body.js";
import type { Packed } from "../platform.js";

/** Reports whether a path is excluded (`ignored`), and whether everything below it is excluded too (`wholly`). */
export type Ignorer = (name: string) => { ignored: boolean; wholly: boolean };

/** An entry of an archive. Its path is bytes, because a file name need not be UTF-8. */
type Member = TarHeader & { path: Buffer };

const slash = Buffer.from("/");

/** Yields a directory's entries without following links. It skips sockets, pipes and devices. */
async function* walk(directory: Buffer, prefix: Buffer, ignorer: Ignorer | undefined): AsyncGenerator<Member> {
  for (const child of (await readdir(directory, "buffer")).sort((a, b) => a.compare(b))) {
    const path = Buffer.concat([directory, slash, child]);
    const name = Buffer.concat([prefix, child]);
    const { ignored = false, wholly = false } = ignorer?.(name.toString()) ?? {};
    if (wholly) continue;
    const info = await lstat(path);
    const member = {
      path,
      name,
      link: Buffer.alloc(0),
      mode: info.mode & 0o777,
      size: 0,
      modified: info.mtimeMs / 1000,
    };
    if (info.isDirectory()) {
      const inside = Buffer.concat([name, slash]);
      if (!ignored) yield { ...member, type: tarTypes.directory, name: inside };
      yield* walk(path, inside, ignorer);
    } else if (info.isSymbolicLink() && !ignored) {
      yield { ...member, type: tarTypes.symlink, link: await readlink(path, "buffer") };
    } else if (info.isFile() && !ignored) {
      await access(path, constants.R_OK);
      yield { ...member, type: tarTypes.file, size: info.size };
    }
  }
}

async function* read(path: string | Buffer, size = Infinity): AsyncGenerator<Uint8Array> {
  const stream = createReadStream(path, { end: size - 1, highWaterMark: Math.min(size, 256 << 10) });
  yield* stream as AsyncIterable<Buffer>;
  if (stream.bytesRead < size && size < Infinity) {
    throw invalidRequest(
      `${path.toString()} shrank while it was being copied`,
      "copy the file when nothing is writing to it",
    );
  }
}

async function* archive(members: Member[]): AsyncGenerator<Uint8Array> {
  for (const member of members) {
    yield headerBytes(member);
    if (member.size > 0) yield* read(member.path, member.size);
    yield new Uint8Array(padding(member.size));
  }
  yield new Uint8Array(2 * blockSize);
}

/**
 * Prepares a file or directory for upload. It walks a directory first, so an unreadable file is found before anything
 * is sent.
 */
export async function pack(path: string, ignorer?: Ignorer): Promise<Packed> {
  const info = await stat(path);
  if (!info.isDirectory()) {
    await access(path, constants.R_OK);
    // A pipe cannot be read twice, so only a regular file is reopened for a retry.
    return {
      isDirectory: false,
      mode: info.mode & 0o777,
      body: info.isFile() ? { open: () => read(path) } : bodyOf(read(path)),
    };
  }
  const members: Member[] = [];
  for await (const member of walk(Buffer.from(path), Buffer.alloc(0), ignorer)) members.push(member);
  return { isDirectory: true, body: { open: () => archive(members) } };
}
