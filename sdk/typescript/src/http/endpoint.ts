import { invalid } from "../errors.js";
import { platform, variable } from "../platform.js";

/** A server, and a key for it. A page needs none if a proxy before the server adds it. */
export interface Endpoint {
  url: string;
  apiKey?: string | undefined;
}

/** Where a client's server is. */
export interface EndpointOptions {
  /** Goes with `apiKey`. They default to `PADDOCK_URL` and `PADDOCK_API_KEY`, and in a browser to the page's origin. */
  url?: string | undefined;
  apiKey?: string | undefined;
  /** The home whose server to use if none is named, in Node. The default is the CLI's. */
  home?: string | undefined;
}

/** Returns what finds the server. A home is asked each time, since a restarted server may have another port. */
export function locator({ url, apiKey, home }: EndpointOptions): () => Endpoint | undefined {
  let names = ["url", "apiKey"];
  if (url === undefined && apiKey === undefined && home === undefined) {
    [url, apiKey, names] = [variable("PADDOCK_URL"), variable("PADDOCK_API_KEY"), ["PADDOCK_URL", "PADDOCK_API_KEY"]];
  }
  const [urlName, keyName] = names as [string, string];
  if (url === undefined && apiKey === undefined && platform.node) return platform.node.locator(home);

  const page = platform.node ? undefined : (globalThis as { location?: { origin: string } }).location?.origin;
  url = (url ?? page)?.trim();
  apiKey = apiKey?.trim();
  if (!url || (!apiKey && !page)) {
    throw invalid(
      `${url ? keyName : urlName} is not set`,
      `set both ${urlName} and ${keyName}, which \`paddock env\` prints`,
    );
  }
  if (apiKey && !/^[!-~]+$/.test(apiKey)) {
    throw invalid(`${keyName} has a space, or a character that no key has`, "copy the key again");
  }
  const endpoint = { url: baseOf(url, urlName), apiKey };
  return () => endpoint;
}

function baseOf(url: string, name: string): string {
  try {
    const { protocol, origin, pathname, href } = new URL(url);
    if (/^https?:$/.test(protocol) && href === origin + pathname) return href.replace(/\/+$/, "");
  } catch {
    // Reported below.
  }
  throw invalid(`${name} is not the address of a server`, "write it like https://paddock.example.com");
}
