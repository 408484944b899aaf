// Node's fetch gives up on a reply after 300 seconds, and has no option for certificates.
// Both are up to its dispatcher, so each request names one.
import { readFileSync } from "node:fs";
import { rootCertificates } from "node:tls";
import { invalid } from "../errors.js";
import { variable } from "../platform.js";

interface Dispatcher {
  dispatch(options: object, handler: unknown): boolean;
}

/** The one that fetch would use, which may be the application's own, as for a proxy. Other runtimes have none, and Jest hides it. */
function globalDispatcher(): Dispatcher | undefined {
  new Headers(); // Node makes it when any of fetch is first used
  const generation = parseInt(process.versions.undici ?? "") >= 8 ? 2 : 1;
  return Reflect.get(globalThis, Symbol.for(`undici.globalDispatcher.${generation}`)) as Dispatcher | undefined;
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

/** A dispatcher of the same kind, since Node does not export the class. */
function withRoots(usual: Dispatcher, ca: string[]): Dispatcher {
  const key = ca.slice(rootCertificates.length).join();
  const agent = trusting.get(key) ?? (Reflect.construct(usual.constructor, [{ connect: { ca } }]) as Dispatcher);
  trusting.set(key, agent);
  return agent;
}

export function fetchOptions(): () => object {
  const ca = trustedRoots();
  return () => {
    const usual = globalDispatcher();
    if (!usual) return {};
    const dispatcher: Dispatcher = {
      dispatch: (options, handler) =>
        (ca ? withRoots(usual, ca) : usual).dispatch({ ...options, headersTimeout: 0, bodyTimeout: 0 }, handler),
    };
    return { dispatcher };
  };
}
