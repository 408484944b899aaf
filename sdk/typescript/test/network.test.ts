import assert from "node:assert/strict";
import { once } from "node:events";
import { get, type IncomingMessage } from "node:http";
import { connect } from "node:net";
import { text } from "node:stream/consumers";
import { after, test } from "node:test";
import { Client, ConnectionError, InvalidRequestError, Sandbox, UnavailableError } from "@paddock-run/sdk";
import { requiredEnv, outputUntil, assertFails, until } from "./support/setup.js";

const client = new Client();
const box = await Sandbox.create({ allow: ["pypi"] });
after(() => box.delete());

// This server answers an HTTP GET with "hello", and echoes any other input in upper case.
const server = `
import socket
listener = socket.create_server(("127.0.0.1", 8000))
print("ready", flush=True)
while True:
    with listener.accept()[0] as peer:
        data = b""
        while not data.endswith(b"\\r\\n\\r\\n") and (more := peer.recv(65536)):
            data += more
        peer.sendall(b"HTTP/1.0 200 OK\\r\\n\\r\\nhello" if data.startswith(b"GET") else data.upper())`;
await outputUntil(await box.start(["python3", "-S", "-c", server], { background: true }), /ready/);

test("rules and budgets are changed", async () => {
  await box.network.allow(["a.test", "GET b.test/api/*"]);
  await box.network.deny("c.test");
  await box.network.remove("a.test");
  await box.network.update({ maxBandwidth: "1m" });
  const { rules, maxBandwidth, presets } = await box.network.get();
  assert.deepEqual(
    rules.map(({ action, rule }) => `${action} ${rule}`),
    ["deny c.test", "allow GET b.test/api/*", "allow pypi"],
  );
  assert.deepEqual([maxBandwidth, "pypi" in presets], [1 << 20, true]);
  assert.deepEqual((await box.network.update({ rules: [] })).rules, []);
});

test("traffic is summed up by host", async () => {
  assert.ok(!(await box.run("getent ahostsv4 refused.test.")).ok);
  const hosts = await client.audit.hosts({ sandbox: box.id, since: box.info.createdAt });
  const found = hosts.find(({ host }) => host === "refused.test");
  assert.deepEqual([found?.allowed, found?.refused, found?.refusal?.wouldAllow], [0, 1, "refused.test"]);
  assert.ok(found?.lastAt instanceof Date);
});

test("a secret is granted as a placeholder, rotated and revoked", async () => {
  await client.secrets.set("MY_TOKEN", "dummy-value-1", { scope: ["api.test"] });
  const [grant] = (await box.network.grant("TOKEN=MY_TOKEN")).secrets;
  assert.equal((await box.run("printf %s $TOKEN")).stdout, grant?.placeholder);
  const rotated = await client.secrets.set("MY_TOKEN", "dummy-value-2");
  assert.deepEqual([rotated.version, await client.secrets.list()], [2, [rotated]]);
  assert.deepEqual((await box.network.revoke("MY_TOKEN")).secrets, []);
  assert.doesNotMatch(
    (await assertFails(client.secrets.set("BAD", "dummy\ud800"), InvalidRequestError, "invalid_request")).message,
    /dummy/,
  );
  await client.secrets.delete("MY_TOKEN");
  assert.deepEqual(await client.secrets.list(), []);
});

test("a port has a URL until it is closed", async () => {
  const port = await box.ports.open(8000);
  assert.deepEqual(await box.ports.list(), [port]);
  const visit = async (): Promise<string> => {
    const request = get(client.endpoint().url, {
      agent: false,
      headers: { Host: new URL(port.url).host, "Paddock-Token": port.token },
    });
    return text(((await once(request, "response")) as [IncomingMessage])[0]);
  };
  assert.equal(await visit(), "hello");
  await box.ports.close(8000);
  assert.notEqual(await visit(), "hello");
});

test("any port is reached over TCP, directly or from a local one", async () => {
  assert.equal(await text((await box.ports.connect(8000)).end("direct")), "DIRECT");
  await assertFails(box.ports.connect(8001), UnavailableError, "port_closed");

  await using listener = await box.ports.listen(8000);
  assert.equal(await text(connect(listener.port, listener.host).end("x".repeat(500_000))), "X".repeat(500_000));
  assert.equal(await (await fetch(`http://${listener.host}:${listener.port}/`)).text(), "hello");
  await assert.rejects(box.ports.listen(8000, { localPort: listener.port }), { code: "EADDRINUSE" });

  const errors: unknown[] = [];
  await using closed = await box.ports.listen(8001, { onError: (error) => errors.push(error) });
  assert.equal(await text(connect(closed.port, closed.host)), "");
  assert.ok((await until(() => errors[0])) instanceof UnavailableError);
});

test("PADDOCK_CA_FILE is trusted, for calls and for TCP", async (t) => {
  const options = { url: requiredEnv("TEST_TLS_URL"), apiKey: client.endpoint().apiKey };
  await assertFails(new Client(options).me(), ConnectionError, "untrusted_certificate");
  t.after(() => delete process.env.PADDOCK_CA_FILE);
  process.env.PADDOCK_CA_FILE = requiredEnv("TEST_TLS_ROOT");
  const secure = await new Client(options).sandboxes.get(box.id);
  const socket = await secure.ports.connect(8000);
  socket.write("secure\r\n\r\n");
  assert.equal(await text(socket), "SECURE\r\n\r\n");
  process.env.PADDOCK_CA_FILE = "/dev/null";
  assert.throws(() => new Client(options), /PADDOCK_CA_FILE names \/dev\/null/);
});
