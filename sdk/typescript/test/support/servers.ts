import { once } from "node:events";
import { createServer as createHttpServer, type RequestListener } from "node:http";
import { type AddressInfo, connect, createServer, type Server, type Socket } from "node:net";
import { Client, type ClientOptions } from "@paddock-run/sdk";

export interface Served extends Disposable {
  url: string;
  port: number;
  /** Breaks every connection. */
  cut(): void;
}

async function start(server: Server): Promise<Served> {
  const sockets = new Set<Socket>();
  server.on("connection", (socket) => sockets.add(socket));
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { port } = server.address() as AddressInfo;
  const cut = (): void => sockets.forEach((socket) => socket.destroy());
  return {
    url: `http://127.0.0.1:${port}`,
    port,
    cut,
    [Symbol.dispose]() {
      server.close();
      cut();
    },
  };
}

/** Serves HTTP on loopback. */
export function serve(listener: RequestListener): Promise<Served> {
  return start(createHttpServer(listener));
}

export interface Relay extends Served {
  /** A client that reaches the server through the relay. */
  client: Client;
  /** If set, the relay breaks a connection after this many more bytes of replies. */
  cutAfter?: number;
  /** Everything that clients have sent. */
  sent: string;
}

/** Starts a relay between a client and the server, which can break their connections. */
export async function relay(options?: ClientOptions): Promise<Relay> {
  const { url, apiKey } = new Client().endpoint();
  const served = await start(
    createServer((near) => {
      const far = connect(Number(new URL(url).port), "127.0.0.1");
      for (const [one, other] of [
        [near, far],
        [far, near],
      ] as const) {
        one.on("error", () => undefined).on("close", () => other.destroySoon());
      }
      near.on("data", (data) => (self.sent += data.toString("latin1"))).pipe(far);
      far.on("data", (data) => {
        const left = self.cutAfter ?? Infinity;
        near.write(data.subarray(0, left));
        self.cutAfter = data.length < left && left < Infinity ? left - data.length : undefined;
        if (data.length >= left) far.destroy();
      });
    }),
  );
  const self: Relay = { ...served, client: new Client({ url: served.url, apiKey, ...options }), sent: "" };
  return self;
}
