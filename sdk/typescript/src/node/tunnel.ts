import { once } from "node:events";
import * as http from "node:http";
import * as https from "node:https";
import { type AddressInfo, createServer, type Socket } from "node:net";
import { text } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { errorFromResponse, invalidRequest } from "../errors.js";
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
        reject(transport.connectionError(error));
      })
      .on("upgrade", (_response, socket, early) => {
        if (early.length > 0) socket.unshift(early);
        resolve(socket);
      })
      .on("response", (response) => {
        const status = response.statusCode ?? 0;
        const rejectWithBody = (body: string): void => {
          reject(
            status < 300
              ? invalidRequest("a proxy blocked the upgrade to TCP", "configure it to pass the Upgrade header")
              : errorFromResponse(endpoint.url, status, body),
          );
        };
        text(response).then(rejectWithBody, rejectWithBody.bind(undefined, ""));
      })
      .end();
  });
}

/** Upgrades an HTTP request to a raw TCP connection, which fetch cannot do. */
export async function upgrade(transport: Transport, path: string, signal: AbortSignal | undefined): Promise<Socket> {
  const retry = new Retry(transport, signal);
  try {
    for (;;) {
      try {
        return await tryUpgrade(transport, path, signal);
      } catch (error) {
        await retry.waitBeforeRetry(error);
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
    const controller = new AbortController();
    open.add(local);
    local.on("error", () => undefined); // a local client's failure affects only that connection
    local.on("close", () => {
      open.delete(local);
      controller.abort();
    });
    try {
      const remote = await connect(controller.signal);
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
