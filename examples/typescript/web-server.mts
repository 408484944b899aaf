// Starts a web server in a sandbox, and fetches a page before a mistake, after it, and after undoing it.
// With the SDK installed and a server running (`paddock env`): npx tsx web-server.mts
import { Sandbox } from "@paddock-run/sdk";

await using box = await Sandbox.create();
await box.files.write("site/index.html", "Hello from a sandbox");

const server = await box.start("python3 -u -m http.server --bind 127.0.0.1 --directory site 8000", {
  background: true,
});
for await (const { text } of server) if (text.includes("Serving")) break;

await using local = await box.ports.listen(8000);
async function show(when: string): Promise<void> {
  const response = await fetch(`http://${local.host}:${local.port}/index.html`);
  const page = await response.text();
  console.log(`${when}: ${response.ok ? page : response.status}`);
}

await show("At first");
const good = await box.snapshot();
try {
  await box.run("rm -r site");
  await show("After the mistake");
  await box.rewind(good); // restores the web server's process too
  await show("After the rewind");
} finally {
  await box.client.snapshots.delete(good.id);
}
