// Draws a chart through an official MCP client, and prints the client's results as JSON.
// Usage: node chart.mjs 1|2|2-sessionless URL|PROGRAM
const [line, server] = process.argv.slice(2);

const modules =
  line === "1"
    ? ["sdk/client/index.js", "sdk/client/stdio.js", "sdk/client/streamableHttp.js"]
    : ["client", "client/stdio"];
const { Client, StdioClientTransport, StreamableHTTPClientTransport } = Object.assign(
  {},
  ...(await Promise.all(modules.map((name) => import(`@modelcontextprotocol/${name}`)))),
);

const transport = server.startsWith("http:")
  ? new StreamableHTTPClientTransport(new URL(server), {
      requestInit: { headers: { Authorization: `Bearer ${process.env.PADDOCK_API_KEY}` } },
    })
  : new StdioClientTransport({ command: server, args: ["mcp"], env: process.env });
const options = line === "2-sessionless" ? { versionNegotiation: { mode: { pin: "2026-07-28" } } } : {};
const client = new Client({ name: "chart", version: "1.0.0" }, options);
const errors = [];
client.onerror = (error) => errors.push(String(error));
await client.connect(transport);

const call = (name, args) => client.callTool({ name, arguments: args });
const { tools } = await client.listTools();
await call("write_file", { path: "sales.csv", content: "region,revenue\nnorth,3\nsouth,5\nnorth,4\n" });
const table = await call("run_code", {
  code: "import pandas as pd\ntotals = pd.read_csv('sales.csv').groupby('region').sum()\ntotals",
});
const chart = await call("run_code", { code: "totals.plot.bar(color='#ff0000', legend=False);" });
const mistake = await call("read_file", { path: "missing.csv" });

console.log(
  JSON.stringify({
    tools: tools.length,
    table: table.content[0].text,
    images: chart.content.filter((content) => content.type === "image"),
    mistake: mistake.isError,
    errors,
  }),
);
await transport.terminateSession?.();
await client.close();
