import { invalid } from "./errors.js";

/** Bytes that `Blob`, `Response` and `node:fs` all accept. Spelt so that TypeScript before 5.7 reads it too. */
export type Bytes = ReturnType<Uint8Array["slice"]>;

const loneSurrogate = /\p{Surrogate}/u;

/** Refuses text that encoding would silently alter. */
export function wellFormed(text: string): string {
  const at = text.search(loneSurrogate);
  if (at < 0) return text;
  // The text is not quoted, since it may be a secret.
  throw invalid(`a text has half of a surrogate pair at index ${at}`, "mend it with toWellFormed(), or send bytes");
}

export function toBytes(data: string | Uint8Array): Bytes {
  if (typeof data === "string") return new TextEncoder().encode(wellFormed(data));
  if (ArrayBuffer.isView(data)) return new Uint8Array(data.buffer, data.byteOffset, data.byteLength) as Bytes;
  throw invalid(`the data is ${typeof data}, not text or bytes`, "pass a string or a Uint8Array");
}

/** A decoder that keeps a leading byte order mark, which is part of what was written. */
export function newDecoder(): InstanceType<typeof TextDecoder> {
  return new TextDecoder("utf-8", { ignoreBOM: true });
}

export function concat(parts: readonly Uint8Array[]): Bytes {
  const whole = new Uint8Array(parts.reduce((size, part) => size + part.length, 0));
  let at = 0;
  for (const part of parts) {
    whole.set(part, at);
    at += part.length;
  }
  return whole;
}

export function fromBase64(text: string): Bytes {
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length);
  for (let i = 0; i < binary.length; i++) bytes[i] = binary.charCodeAt(i);
  return bytes;
}

export function toBase64(bytes: Uint8Array): string {
  const step = 8192; // within every engine's limit on arguments
  let binary = "";
  for (let at = 0; at < bytes.length; at += step) binary += String.fromCharCode(...bytes.subarray(at, at + step));
  return btoa(binary);
}
