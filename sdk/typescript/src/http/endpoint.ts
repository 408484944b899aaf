import { invalidRequest } from "../errors.js";
import { getEnv, platform } from "../platform.js";

/** A server's URL and an API key. A web page needs no key if a proxy in front of the server adds the key. */
export interface Endpoint {
  url: string;
  apiKey?: string | undefined;
}

/** Says which server a client uses. */
export interface EndpointOptions {
  /**
   * Give `url` and `apiKey` together. They default to `PADDOCK_URL` and `PADDOCK_API_KEY`. In a browser, `url` defaults
   * to the page's origin.
   */
  url?: string | undefined;
  apiKey?: string | undefined;
  /** In Node, the Paddock home whose server to use when no URL is given. The default is the CLI's home. */
  home?: string | undefined;
}

/**
 * Returns a function that finds the server. That function reads a home every time, because a restarted server may use
 * another port.
 */
export function createLocator({ url, apiKey, home }: EndpointOptions): () => Endpoint | undefined {
  let urlName = "url";
  let keyName = "apiKey";
  if (url === undefined && apiKey === undefined && home === undefined) {
    urlName = "PADDOCK_URL";
    keyName = "PADDOCK_API_KEY";
    url = getEnv(urlName);
    apiKey = getEnv(keyName);
  }

  if (url === undefined && apiKey === undefined && platform.node) return platform.node.locator(home);

  const pageOrigin = platform.node ? undefined : (globalThis as { location?: { origin: string } }).location?.origin;
  url = (url ?? pageOrigin)?.trim();
  apiKey = apiKey?.trim();
  if (!url || (!apiKey && !pageOrigin)) {
    throw invalidRequest(
      `${url ? keyName : urlName} is not set`,
      `set both ${urlName} and ${keyName}, which \`paddock env\` prints`,
    );
  }
  if (apiKey && !/^[!-~]+$/.test(apiKey)) {
    throw invalidRequest(
      `${keyName} has a space or another character that is not valid in an API key`,
      "copy the key again",
    );
  }
  const endpoint = { url: parseBaseUrl(url, urlName), apiKey };
  return () => endpoint;
}

function parseBaseUrl(url: string, name: string): string {
  try {
    const { protocol, origin, pathname, href } = new URL(url);
    if (/^https?:$/.test(protocol) && href === origin + pathname) return href.replace(/\/+$/, "");
  } catch {
    // The error is thrown below.
  }
  throw invalidRequest(`${name} is not the address of a server`, "write it like https://paddock.example.com");
}
