// Node's fetch gives up on a reply after 300 seconds, and has no option for certificates.
// Both are up to its dispatcher, so each request names one.
import { readFileSync } from "node:fs";
import { rootCertificates } from "node:tls";
import { invalid } from "../errors.js";
import { variable } from "../platform.js";

interface Dispatcher {
  dispatch(options: object, handler: unknown): boolean;
}

/** The one that fetch would use, which may be the application's own, as for a proxy. */
function globalDispatcher(): Dispatcher {
  const generation = parseInt(process.versions.undici ?? "") >= 8 ? 2 : 1;
  return Reflect.get(globalThis, Symbol.for(`undici.globalDispatcher.${generation}`)) as Dispatcher;
}

function certificatesIn(name: string): string[] {
  const file = variable(name);
  if (!file) return [];
  let text: string;
  try {
    text = readFileSync(file, "utf8");
  } catch (error) {
    throw invalid(`cannot read ${name}: ${(error as Error).message}`, "name a PEM file, or unset it");
  }
  const found = text.match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g);
  if (!found) throw invalid(`${name} names ${file}, which holds no certificate`, "name a PEM file, or unset it");
  return found;
}

/** Node's roots with those of PADDOCK_CA_FILE, or undefined if that is not set. */
export function trustedRoots(): string[] | undefined {
  const own = certificatesIn("PADDOCK_CA_FILE");
  return own.length > 0 ? [...rootCertificates, ...certificatesIn("NODE_EXTRA_CA_CERTS"), ...own] : undefined;
}

const trusting = new Map<string, Dispatcher>();

function dispatcherTrusting(ca: string[]): Dispatcher {
  const key = ca.slice(rootCertificates.length).join();
  const Agent = globalDispatcher().constructor as new (options: object) => Dispatcher;
  const agent = trusting.get(key) ?? new Agent({ connect: { ca } });
  trusting.set(key, agent);
  return agent;
}

export function fetchOptions(): object {
  // Deno and Bun have a fetch of their own.
  if ("Deno" in globalThis) return {};
  if ("Bun" in globalThis) return { timeout: false };
  const ca = trustedRoots();
  const dispatcher: Dispatcher = {
    dispatch: (options, handler) =>
      (ca ? dispatcherTrusting(ca) : globalDispatcher()).dispatch(
        { ...options, headersTimeout: 0, bodyTimeout: 0 },
        handler,
      ),
  };
  return { dispatcher };
}
