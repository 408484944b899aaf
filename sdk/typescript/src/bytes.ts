import { invalidRequest } from "./errors.js";

/** Bytes that `Blob`, `Response` and `node:fs` all accept. This spelling also works before TypeScript 5.7. */
export type Bytes = ReturnType<Uint8Array["slice"]>;

const loneSurrogate = /\p{Surrogate}/u;

/** Returns the text, or throws if it has a lone surrogate, which UTF-8 encoding would silently replace. */
export function wellFormed(text: string): string {
  const at = text.search(loneSurrogate);
  if (at < 0) return text;
  // Do not quote the text, because it may be a secret.
  throw invalidRequest(
    `a string has a lone surrogate at index ${at}`,
    "fix the string with toWellFormed(), or send bytes",
  );
}

export function toBytes(data: string | Uint8Array): Bytes {
  if (typeof data === "string") return new TextEncoder().encode(wellFormed(data));
  if (ArrayBuffer.isView(data)) return new Uint8Array(data.buffer, data.byteOffset, data.byteLength) as Bytes;
  throw invalidRequest(`the data is ${typeof data}, not text or bytes`, "pass a string or a Uint8Array");
}

/** Returns a UTF-8 decoder that keeps a leading byte order mark, because the mark is part of the data. */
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
  const step = 8192; // below every engine's limit on the number of arguments
  let binary = "";
  for (let at = 0; at < bytes.length; at += step) binary += String.fromCharCode(...bytes.subarray(at, at + step));
  return btoa(binary);
}
