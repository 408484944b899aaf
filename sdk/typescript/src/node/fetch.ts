// Node's fetch times out after 300 seconds, and has no option for certificates. The dispatcher controls both, so every
// request specifies a dispatcher.
import { readFileSync } from "node:fs";
import { rootCertificates } from "node:tls";
import { invalidRequest } from "../errors.js";
import { getEnv } from "../platform.js";

interface Dispatcher {
  dispatch(options: object, handler: unknown): boolean;
}

/**
 * Returns the dispatcher that fetch would use, which the application may have replaced, for example to use a proxy.
 * Other runtimes have no dispatcher, and Jest hides it.
 */
function globalDispatcher(): Dispatcher | undefined {
  new Headers(); // Node creates the dispatcher when any part of fetch is first used
  const generation = parseInt(process.versions.undici ?? "") >= 8 ? 2 : 1;
  return Reflect.get(globalThis, Symbol.for(`undici.globalDispatcher.${generation}`)) as Dispatcher | undefined;
}

function certificatesIn(name: string): string[] {
  const file = getEnv(name);
  if (!file) return [];
  let text: string;
  try {
    text = readFileSync(file, "utf8");
  } catch (error) {
    throw invalidRequest(
      `cannot read ${name}: ${(error as Error).message}`,
      "set the variable to a PEM file, or unset it",
    );
  }
  const found = text.match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g);
  if (!found) {
    throw invalidRequest(
      `${name} names ${file}, which holds no certificate`,
      "set the variable to a PEM file, or unset it",
    );
  }
  return found;
}

/** Returns Node's root certificates plus those in PADDOCK_CA_FILE, or undefined if that variable is not set. */
export function trustedRoots(): string[] | undefined {
  const extraRoots = certificatesIn("PADDOCK_CA_FILE");
  return extraRoots.length > 0
    ? [...rootCertificates, ...certificatesIn("NODE_EXTRA_CA_CERTS"), ...extraRoots]
    : undefined;
}

const dispatchersByRoots = new Map<string, Dispatcher>();

/** Returns a dispatcher that trusts `ca`. It borrows the default's constructor, which Node does not export. */
function withRoots(defaultDispatcher: Dispatcher, ca: string[]): Dispatcher {
  const key = ca.slice(rootCertificates.length).join();
  const agent =
    dispatchersByRoots.get(key) ??
    (Reflect.construct(defaultDispatcher.constructor, [{ connect: { ca } }]) as Dispatcher);
  dispatchersByRoots.set(key, agent);
  return agent;
}

export function fetchOptions(): () => object {
  const ca = trustedRoots();
  return () => {
    const defaultDispatcher = globalDispatcher();
    if (!defaultDispatcher) return {};
    const dispatcher: Dispatcher = {
      dispatch: (options, handler) =>
        (ca ? withRoots(defaultDispatcher, ca) : defaultDispatcher).dispatch(
          { ...options, headersTimeout: 0, bodyTimeout: 0 },
          handler,
        ),
    };
    return { dispatcher };
  };
}
