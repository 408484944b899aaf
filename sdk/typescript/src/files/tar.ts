import { concat, toBytes } from "../bytes.js";
import { invalidRequest } from "../errors.js";
import type { FileTree } from "./types.js";

/** Archives consist of blocks of this many bytes. */
export const blockSize = 512;
export const tarTypes = { file: "0", hardLink: "1", symlink: "2", directory: "5" } as const;

export interface TarHeader {
  type: string;
  name: Uint8Array;
  link: Uint8Array;
  mode: number;
  size: number;
  /** The modification time, in seconds since the Unix epoch. */
  modified: number;
}

export function padding(size: number): number {
  return (blockSize - (size % blockSize)) % blockSize;
}

/** Returns the sum of a header's bytes, counting the checksum field itself as spaces. */
export function checksum(header: Uint8Array): number {
  return header.reduce((sum, byte, at) => sum + (at >= 148 && at < 156 ? 32 : byte), 0);
}

const maxOctal = 8 ** 11 - 1;

function ustarHeader({ type, name, link, mode, size, modified }: TarHeader): Uint8Array {
  const header = new Uint8Array(blockSize);
  const octal = (at: number, digits: number, value: number): void => {
    const clamped = Math.min(Math.max(Math.floor(value), 0), maxOctal);
    header.set(toBytes(clamped.toString(8).padStart(digits, "0")), at);
  };
  header.set(name.subarray(0, 100), 0);
  octal(100, 7, mode);
  octal(108, 7, 0);
  octal(116, 7, 0);
  octal(124, 11, size);
  octal(136, 11, modified);
  header.set(toBytes(type), 156);
  header.set(link.subarray(0, 100), 157);
  header.set(toBytes("ustar\x0000"), 257);
  octal(148, 7, checksum(header));
  return header;
}

/** Encodes a PAX record. A record starts with its total length, which includes the digits of that length. */
function paxRecord(key: string, value: Uint8Array): Uint8Array {
  const rest = key.length + value.length + 3;
  const length = rest + String(rest + String(rest).length).length;
  return concat([toBytes(`${length} ${key}=`), value, toBytes("\n")]);
}

/** Encodes an entry's header, preceded by a PAX extended header if any field does not fit. */
export function headerBytes(header: TarHeader): Uint8Array {
  const records = concat([
    ...(header.name.length > 100 ? [paxRecord("path", header.name)] : []),
    ...(header.link.length > 100 ? [paxRecord("linkpath", header.link)] : []),
    ...(header.size > maxOctal ? [paxRecord("size", toBytes(String(header.size)))] : []),
  ]);
  if (records.length === 0) return ustarHeader(header);
  const extended = ustarHeader({ ...header, type: "x", name: toBytes("PaxHeader"), size: records.length });
  return concat([extended, records, new Uint8Array(padding(records.length)), ustarHeader(header)]);
}

export function tarOf(files: FileTree): Uint8Array {
  const parts = Object.entries(files).flatMap(([name, data]) => {
    if (/^\/|(^|\/)\.\.(\/|$)|(^|\/)\.?$|\0/.test(name)) {
      throw invalidRequest(
        `${JSON.stringify(name)} is not a valid relative file path`,
        'use a path inside the directory, with no leading "/" and no ".."',
      );
    }
    const content = toBytes(data);
    const header = {
      name: toBytes(name),
      link: new Uint8Array(),
      mode: 0o644,
      size: content.length,
      modified: Date.now() / 1000,
    };
    return [headerBytes({ ...header, type: tarTypes.file }), content, new Uint8Array(padding(content.length))];
  });
  return concat([...parts, new Uint8Array(2 * blockSize)]);
}
