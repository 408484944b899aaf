import { once } from "node:events";
import * as http from "node:http";
import * as https from "node:https";
import { type AddressInfo, createServer, type Socket } from "node:net";
import { text } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { invalid, refusalOf } from "../errors.js";
import { Retry } from "../http/retry.js";
import type { Transport } from "../http/transport.js";
import type { Listener, ListenOptions } from "../ports.js";
import { childSignal } from "../signals.js";
import { trustedRoots } from "./fetch.js";

function tryUpgrade(transport: Transport, path: string, signal: AbortSignal | undefined): Promise<Socket> {
  const endpoint = transport.endpoint();
  const headers = { ...transport.headers(endpoint), Connection: "Upgrade", Upgrade: "tcp" };
  const { request } = endpoint.url.startsWith("https:") ? https : http;
  return new Promise((resolve, reject) => {
    request(endpoint.url + path, { headers, signal, agent: false, ca: trustedRoots() })
      .on("error", (error) => {
        reject(transport.broken(error));
      })
      .on("upgrade", (_response, socket, early) => {
        if (early.length > 0) socket.unshift(early);
        resolve(socket);
      })
      .on("response", (response) => {
        const status = response.statusCode ?? 0;
        const refuse = (body: string): void => {
          reject(
            status < 300
              ? invalid("a proxy before the server does not pass upgrades on", "let it pass the header Upgrade")
              : refusalOf(endpoint.url, status, body),
          );
        };
        text(response).then(refuse, refuse.bind(undefined, ""));
      })
      .end();
  });
}

/** Turns a request into a TCP connection, which fetch cannot. */
export async function upgrade(transport: Transport, path: string, signal: AbortSignal | undefined): Promise<Socket> {
  const retry = new Retry(transport, signal);
  try {
    for (;;) {
      try {
        return await tryUpgrade(transport, path, signal);
      } catch (error) {
        await retry.after(error);
      }
    }
  } finally {
    retry.reset();
  }
}

export async function listen(
  connect: (signal: AbortSignal) => Promise<Socket>,
  { localPort = 0, onError, signal: outer }: ListenOptions,
): Promise<Listener> {
  outer?.throwIfAborted();
  const open = new Set<Socket>();
  const { signal, abort } = childSignal(outer);
  const relay = async (local: Socket): Promise<void> => {
    const own = new AbortController();
    open.add(local);
    local.on("error", () => undefined); // the visitor's own failure is nobody else's
    local.on("close", () => {
      open.delete(local);
      own.abort();
    });
    try {
      const remote = await connect(own.signal);
      remote.allowHalfOpen = true;
      await Promise.allSettled([pipeline(local, remote), pipeline(remote, local)]);
      remote.destroy();
    } catch (error) {
      if (!local.destroyed) onError?.(error);
    } finally {
      local.destroy();
    }
  };
  const server = createServer({ allowHalfOpen: true }, (local) => void relay(local));
  const closed = new Promise<void>((resolve) => server.once("close", resolve));
  const close = (): Promise<void> => {
    abort();
    return closed;
  };
  signal.addEventListener("abort", () => {
    server.close();
    for (const local of open) local.destroy();
  });
  try {
    await once(server.listen(localPort, "127.0.0.1"), "listening", { signal });
  } catch (error) {
    abort();
    throw error;
  }
  const { address: host, port } = server.address() as AddressInfo;
  return { host, port, close, [Symbol.asyncDispose]: close };
}
