import { PaddockError } from "../errors.js";
import { blockSize, checksum, padding, type TarHeader } from "../files/tar.js";

export function invalidArchive(cause: string): PaddockError {
  return new PaddockError({
    code: "invalid_archive",
    detail: `cannot copy the directory: ${cause}`,
    hint: "copy the files that you need one by one",
  });
}

/** The size limit of an extended header, which is read into memory. Real names are far shorter. */
const maxExtension = 1 << 20;

class ChunkReader {
  readonly #chunks: AsyncIterator<Uint8Array>;
  #buffered: Uint8Array = new Uint8Array();
  /** The number of bytes consumed so far. */
  offset = 0;

  constructor(chunks: AsyncIterable<Uint8Array>) {
    this.#chunks = chunks[Symbol.asyncIterator]();
  }

  async *until(end: number): AsyncGenerator<Uint8Array> {
    while (this.offset < end) {
      if (this.#buffered.length === 0) {
        const next = await this.#chunks.next();
        if (next.done) throw invalidArchive("the archive is truncated");
        this.#buffered = next.value;
      }
      const piece = this.#buffered.subarray(0, end - this.offset);
      this.#buffered = this.#buffered.subarray(piece.length);
      this.offset += piece.length;
      yield piece;
    }
  }

  async read(size: number): Promise<Buffer> {
    const pieces: Uint8Array[] = [];
    for await (const piece of this.until(this.offset + size)) pieces.push(piece);
    return Buffer.concat(pieces);
  }

  /** Drains the stream if its end is near, so that the server sees its reply read in full. */
  async finish(): Promise<void> {
    for (let left = maxExtension; left > 0;) {
      const next = await this.#chunks.next();
      left = next.done ? 0 : left - next.value.length;
    }
  }

  async skipTo(end: number): Promise<void> {
    const pieces = this.until(end);
    while (!(await pieces.next()).done) {
      // Discard the piece.
    }
  }
}

function untilNul(field: Buffer): Buffer {
  return field.includes(0) ? field.subarray(0, field.indexOf(0)) : field;
}

/** Parses a numeric field, which is octal text, or binary if its first bit is set. */
function parseNumber(field: Buffer): number {
  if (field.readUInt8() & 0x80) {
    return field.readUInt8() === 0x80 ? field.subarray(1).reduce((n, byte) => n * 256 + byte, 0) : -1;
  }
  return Number(`0o0${untilNul(field).toString("latin1").trim()}`);
}

function parseHeader(bytes: Buffer): TarHeader {
  if (parseNumber(bytes.subarray(148, 156)) !== checksum(bytes)) throw invalidArchive("the archive is damaged");
  const name = untilNul(bytes.subarray(0, 100));
  const prefix =
    bytes.toString("latin1", 257, 263) === "ustar\0" ? untilNul(bytes.subarray(345, 500)) : Buffer.alloc(0);
  return {
    type: bytes.toString("latin1", 156, 157).replace("\0", "0"),
    name: prefix.length > 0 ? Buffer.concat([prefix, Buffer.from("/"), name]) : name,
    link: untilNul(bytes.subarray(157, 257)),
    mode: parseNumber(bytes.subarray(100, 108)),
    size: parseNumber(bytes.subarray(124, 136)),
    modified: parseNumber(bytes.subarray(136, 148)),
  };
}

/** Parses a PAX or GNU extended header, which overrides fields of the next entry. */
function parseExtension(type: string, data: Buffer): Partial<TarHeader> {
  if (type !== "x") return { [type === "L" ? "name" : "link"]: untilNul(data) };
  const header: Partial<TarHeader> = {};
  for (let rest = data; rest.length > 0;) {
    const [start, digits, key] = /^(\d+) ([^=]+)=/.exec(rest.toString("latin1", 0, 512)) ?? [];
    const length = Number(digits);
    if (!start || length <= start.length || length > rest.length) throw invalidArchive("the archive is damaged");
    const value = rest.subarray(start.length, length - 1);
    if (key === "path") header.name = value;
    if (key === "linkpath") header.link = value;
    if (key === "size") header.size = Number(value.toString());
    if (key === "mtime") header.modified = Number(value.toString());
    rest = rest.subarray(length);
  }
  return header;
}

/** Yields each entry of a tar archive. The caller must read an entry's content before it asks for the next entry. */
export async function* entriesOf(
  chunks: AsyncIterable<Uint8Array>,
): AsyncGenerator<[TarHeader, AsyncIterable<Uint8Array>]> {
  const input = new ChunkReader(chunks);
  let extension: Partial<TarHeader> = {};
  for (let bytes = await input.read(blockSize); bytes.some(Boolean); bytes = await input.read(blockSize)) {
    const plain = parseHeader(bytes);
    const extending = "xLK".includes(plain.type);
    const header = extending ? plain : { ...plain, ...extension };
    const size = "123456".includes(header.type) ? 0 : header.size;
    if (!Number.isSafeInteger(size) || size < 0 || (extending && size > maxExtension)) {
      throw invalidArchive("the archive is damaged");
    }
    const end = input.offset + size;
    if (extending) {
      Object.assign(extension, parseExtension(header.type, await input.read(size)));
    } else {
      extension = {};
      yield [header, input.until(end)];
    }
    await input.skipTo(end + padding(size));
  }
  await input.finish();
}
