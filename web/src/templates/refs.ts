import type { Template } from "@paddock-run/sdk";

/** The names by which a version can be asked for, without its digest. */
export function refsOf({ name, tags, builtIn }: Template): string[] {
  return builtIn ? [name] : tags.map((tag) => (tag === "latest" ? name : `${name}:${tag}`));
}

/** The name that always means this version. */
export function exactRef({ name, digest, builtIn }: Template): string {
  return builtIn || !digest ? name : `${name}@${digest}`;
}
