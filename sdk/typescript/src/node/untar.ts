import { PaddockError } from "../errors.js";
import { block, checksum, padding, type TarHeader } from "../files/tar.js";

export function invalidArchive(cause: string): PaddockError {
  return new PaddockError({
    code: "invalid_archive",
    detail: `the folder was not copied whole, since ${cause}`,
    hint: "copy the files that you need one by one",
  });
}

/** Far above any real names, and all of a header that is held in memory. */
const maxExtension = 1 << 20;

class Input {
  readonly #chunks: AsyncIterator<Uint8Array>;
  #held: Uint8Array = new Uint8Array();
  /** How much has been taken. */
  offset = 0;

  constructor(chunks: AsyncIterable<Uint8Array>) {
    this.#chunks = chunks[Symbol.asyncIterator]();
  }

  async *until(end: number): AsyncGenerator<Uint8Array> {
    while (this.offset < end) {
      if (this.#held.length === 0) {
        const next = await this.#chunks.next();
        if (next.done) throw invalidArchive("its archive ends early");
        this.#held = next.value;
      }
      const piece = this.#held.subarray(0, end - this.offset);
      this.#held = this.#held.subarray(piece.length);
      this.offset += piece.length;
      yield piece;
    }
  }

  async read(size: number): Promise<Buffer> {
    const pieces: Uint8Array[] = [];
    for await (const piece of this.until(this.offset + size)) pieces.push(piece);
    return Buffer.concat(pieces);
  }

  /** Reads on to the end, if that is near, so that the server sees its reply taken whole. */
  async finish(): Promise<void> {
    for (let left = maxExtension; left > 0;) {
      const next = await this.#chunks.next();
      left = next.done ? 0 : left - next.value.length;
    }
  }

  async skipTo(end: number): Promise<void> {
    for (const pieces = this.until(end); !(await pieces.next()).done;);
  }
}

function untilNul(field: Buffer): Buffer {
  return field.includes(0) ? field.subarray(0, field.indexOf(0)) : field;
}

/** A number is octal text, or binary if its first bit is set. */
function numberIn(field: Buffer): number {
  if (field.readUInt8() & 0x80)
    return field.readUInt8() === 0x80 ? field.subarray(1).reduce((n, byte) => n * 256 + byte, 0) : -1;
  return Number(`0o0${untilNul(field).toString("latin1").trim()}`);
}

function parseHeader(bytes: Buffer): TarHeader {
  if (numberIn(bytes.subarray(148, 156)) !== checksum(bytes)) throw invalidArchive("its archive is damaged");
  const name = untilNul(bytes.subarray(0, 100));
  const prefix =
    bytes.toString("latin1", 257, 263) === "ustar\0" ? untilNul(bytes.subarray(345, 500)) : Buffer.alloc(0);
  return {
    type: bytes.toString("latin1", 156, 157).replace("\0", "0"),
    name: prefix.length > 0 ? Buffer.concat([prefix, Buffer.from("/"), name]) : name,
    link: untilNul(bytes.subarray(157, 257)),
    mode: numberIn(bytes.subarray(100, 108)),
    size: numberIn(bytes.subarray(124, 136)),
    modified: numberIn(bytes.subarray(136, 148)),
  };
}

/** What an extended header, of PAX or of GNU, says of the next entry. */
function parseExtension(type: string, data: Buffer): Partial<TarHeader> {
  if (type !== "x") return { [type === "L" ? "name" : "link"]: untilNul(data) };
  const header: Partial<TarHeader> = {};
  for (let rest = data; rest.length > 0;) {
    const [start, digits, key] = /^(\d+) ([^=]+)=/.exec(rest.toString("latin1", 0, 512)) ?? [];
    const length = Number(digits);
    if (!start || length <= start.length || length > rest.length) throw invalidArchive("its archive is damaged");
    const value = rest.subarray(start.length, length - 1);
    if (key === "path") header.name = value;
    if (key === "linkpath") header.link = value;
    if (key === "size") header.size = Number(value.toString());
    if (key === "mtime") header.modified = Number(value.toString());
    rest = rest.subarray(length);
  }
  return header;
}

/** Gives each entry of a tar archive, whose content must be read before the next entry is. */
export async function* entriesOf(
  chunks: AsyncIterable<Uint8Array>,
): AsyncGenerator<[TarHeader, AsyncIterable<Uint8Array>]> {
  const input = new Input(chunks);
  let extension: Partial<TarHeader> = {};
  for (let bytes = await input.read(block); bytes.some(Boolean); bytes = await input.read(block)) {
    const plain = parseHeader(bytes);
    const extending = "xLK".includes(plain.type);
    const header = extending ? plain : { ...plain, ...extension };
    const size = "123456".includes(header.type) ? 0 : header.size;
    if (!Number.isSafeInteger(size) || size < 0 || (extending && size > maxExtension))
      throw invalidArchive("its archive is damaged");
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
