import { concat, toBytes } from "../bytes.js";
import { invalid } from "../errors.js";
import type { FileTree } from "./types.js";

export const block = 512;
export const tarTypes = { file: "0", hardLink: "1", symlink: "2", folder: "5" } as const;

export interface TarHeader {
  type: string;
  name: Uint8Array;
  link: Uint8Array;
  mode: number;
  size: number;
  /** In seconds. */
  modified: number;
}

export function padding(size: number): number {
  return (block - (size % block)) % block;
}

/** The sum of a header's bytes, with its own field taken as spaces. */
export function checksum(header: Uint8Array): number {
  return header.reduce((sum, byte, at) => sum + (at >= 148 && at < 156 ? 32 : byte), 0);
}

const largest = 8 ** 11 - 1;

function plainHeader({ type, name, link, mode, size, modified }: TarHeader): Uint8Array {
  const header = new Uint8Array(block);
  const octal = (at: number, digits: number, value: number): void => {
    header.set(
      toBytes(
        Math.min(Math.max(Math.floor(value), 0), largest)
          .toString(8)
          .padStart(digits, "0"),
      ),
      at,
    );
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

/** A PAX record begins with its own length, digits included. */
function record(key: string, value: Uint8Array): Uint8Array {
  const rest = key.length + value.length + 3;
  const length = rest + String(rest + String(rest).length).length;
  return concat([toBytes(`${length} ${key}=`), value, toBytes("\n")]);
}

/** An entry's header, after an extended one for whatever does not fit in it. */
export function headerBytes(header: TarHeader): Uint8Array {
  const records = concat([
    ...(header.name.length > 100 ? [record("path", header.name)] : []),
    ...(header.link.length > 100 ? [record("linkpath", header.link)] : []),
    ...(header.size > largest ? [record("size", toBytes(String(header.size)))] : []),
  ]);
  if (records.length === 0) return plainHeader(header);
  const extended = plainHeader({ ...header, type: "x", name: toBytes("PaxHeader"), size: records.length });
  return concat([extended, records, new Uint8Array(padding(records.length)), plainHeader(header)]);
}

export function tarOf(files: FileTree): Uint8Array {
  const parts = Object.entries(files).flatMap(([name, data]) => {
    if (/^\/|(^|\/)\.\.(\/|$)|(^|\/)\.?$|\0/.test(name)) {
      throw invalid(
        `${JSON.stringify(name)} is not the path of a file below the folder`,
        "make it relative, with no ..",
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
  return concat([...parts, new Uint8Array(2 * block)]);
}
