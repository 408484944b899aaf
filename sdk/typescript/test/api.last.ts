// Checks the SDK against a running server's OpenAPI document. It runs last, because it reads the other tests' requests.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { test } from "node:test";
import { Client } from "@paddock-run/sdk";
import type * as TS from "typescript";
import { requiredEnv } from "./support/setup.js";

interface Schema {
  $ref?: string;
  type?: string | string[];
  format?: string;
  contentEncoding?: string;
  items?: Schema;
  properties?: Record<string, Schema>;
  additionalProperties?: Schema | boolean;
}

interface Operation {
  operationId: string;
  requestBody?: { content: Record<string, { schema?: Schema }> };
  responses: Record<string, { content?: Record<string, { schema?: Schema }> }>;
}

const api = (await (await fetch(`${new Client().endpoint().url}/openapi.json`)).json()) as {
  paths: Record<string, Record<string, Operation>>;
  components: { schemas: Record<string, Schema> };
};
const { schemas } = api.components;
const operations = Object.entries(api.paths).flatMap(([path, item]) =>
  Object.entries(item).map(([method, operation]) => ({ path, method, ...operation })),
);

test("every operation has been called with success", () => {
  const reached = readFileSync(requiredEnv("TEST_REACHED"), "utf8");
  const missed = operations.filter(
    ({ method, path }) => !new RegExp(`^${method} ${path.replace(/{\w+}/g, "[^/\n]+")}$`, "im").test(reached),
  );
  // A browser's WebSocket cannot send a key, so the SDK drives terminals through events and stdin.
  assert.deepEqual(
    missed.map(({ operationId }) => operationId),
    ["attach-terminal"],
  );
});

const decoded: Record<string, string> = { data_base64: "bytes", path_base64: "rawPath" };
const camel = (name: string): string => decoded[name] ?? name.replace(/_./g, (pair) => pair.slice(1).toUpperCase());
const resolve = (schema: Schema): Schema => schemas[schema.$ref?.split("/").pop() ?? ""] ?? schema;

/** The SDK's type for a schema, where their names differ. */
const typeNames: Record<string, string> = {
  Batch: "BatchInfo",
  BatchRequest: "BatchOptions",
  BuildRequest: "BuildOptions",
  CellInfo: "CellResult",
  CodeRequest: "CodeOptions",
  CommandInfo: "CommandResult",
  CommandRequest: "StartOptions RunOptions",
  ContextRequest: "ContextOptions",
  CreateRequest: "CreateOptions",
  Error: "Problem",
  ForkRequest: "ForkOptions",
  GPULease: "GpuLeaseInfo",
  GPURequest: "GpuOptions",
  KeyRequest: "KeyOptions",
  MCPServer: "McpServer",
  Network: "NetworkInfo",
  PermissionAnswer: "AnswerOptions",
  PortRequest: "PortOptions",
  Process: "ProcessInfo",
  PromptRequest: "PromptOptions",
  ResumeRequest: "ResumeOptions",
  RewindRequest: "RewindOptions RewindTarget",
  SecretRequest: "SecretOptions",
  SnapshotRequest: "SnapshotOptions",
  Turn: "TurnInfo",
  UndoRequest: "UndoOptions",
  UpdateRequest: "UpdateOptions",
  VerifyRequest: "VerifyOptions",
  VolumeRequest: "VolumeOptions",
  Window: "ContextWindow",
};

/** Fields that are a method's own parameters, or that the SDK sets or reads for the caller. */
const handled: Record<string, string[]> = {
  BatchRequest: ["tasks"],
  BuildRequest: ["wait"],
  ChangesPage: ["items", "next_cursor", "from", "to"],
  CodeRequest: ["code", "wait"],
  CommandRequest: ["argv", "script", "stdin_base64", "wait", "encoding"],
  ExtendRequest: ["duration"],
  ForkRequest: ["count"],
  GPURequest: ["argv", "script"],
  PermissionAnswer: ["deny"],
  PortRequest: ["port"],
  PromptRequest: ["prompt"],
  ResizeRequest: ["size"],
  RewindRequest: ["snapshot"],
  SecretRequest: ["name", "value"],
  SignalRequest: ["signal", "leader_only"],
  TagRequest: ["tag"],
  UndoRequest: ["command"],
  TeamChange: ["no_ceiling"],
  TeamRequest: ["name"],
  Upload: ["id"],
  VolumeRequest: ["name"],
  WebhookRequest: ["url", "events"],
};

test("the package's types have every field, with times as dates", () => {
  const require = createRequire(import.meta.url);
  const ts = require("typescript") as typeof TS;
  const entry = require.resolve("@paddock-run/sdk").replace(/cjs\/node\.js$/, "index.d.ts");
  // Compile the declarations as a browser project would, without Node's types.
  const program = ts.createProgram([entry], {
    strict: true,
    types: [],
    target: ts.ScriptTarget.ES2022,
    module: ts.ModuleKind.Preserve,
    skipDefaultLibCheck: true,
  });
  assert.deepEqual(
    ts.getPreEmitDiagnostics(program).map(({ messageText }) => messageText),
    [],
  );
  const checker = program.getTypeChecker();
  const exported = checker.getExportsOfModule(
    checker.getSymbolAtLocation(program.getSourceFile(entry) ?? assert.fail()) ?? assert.fail(),
  );

  const wrong = Object.entries(schemas).flatMap(([name, { properties = {} }]) => {
    const names = (typeNames[name] ?? name).split(" ");
    const types = exported
      .filter((symbol) => names.includes(symbol.name))
      .map((symbol) => checker.getDeclaredTypeOfSymbol(symbol));
    const fields = types
      .flatMap((type) => (type.isUnion() ? type.types : [type]))
      .flatMap((type) => type.getProperties());
    const skipped = name.startsWith("Page") ? ["items", "next_cursor"] : (handled[name] ?? []);
    return Object.entries(properties).flatMap(([key, { format }]) => {
      const field = fields.find((symbol) => symbol.name === camel(key));
      const fits =
        field && checker.typeToString(checker.getTypeOfSymbol(field)).includes("Date") === (format === "date-time");
      return fits || skipped.includes(key) ? [] : [`${name}.${key}`];
    });
  });
  assert.deepEqual(wrong, []);
});

/** Builds a value that has every field of a schema, once in the API's form and once in the SDK's form. */
function sample(of: Schema, name = ""): [wire: unknown, ours: unknown] {
  const schema = resolve(of);
  const foreign = { my_key: "2026-01-01T00:00:00Z", myKey: 1, created_at: "2026-01-01T00:00:00Z" };
  if (schema.format === "date-time") return [foreign.created_at, new Date(foreign.created_at)];
  if (schema.contentEncoding === "base64") return name === "data" ? ["AQI=", "AQI="] : ["AQI=", new Uint8Array([1, 2])];
  if (schema.items) return sample(schema.items).map((item) => [item]) as [unknown, unknown];
  if (schema.properties) {
    const fields = Object.entries(schema.properties).map(([key, field]) => [key, ...sample(field, key)] as const);
    return [
      Object.fromEntries(fields.map(([key, wire]) => [key, wire])),
      Object.fromEntries(fields.map(([key, , ours]) => [camel(key), ours])),
    ];
  }
  if (typeof schema.additionalProperties === "object") {
    return sample(schema.additionalProperties).map((item) => ({ my_key: item, myKey: item })) as [unknown, unknown];
  }
  // A point's coordinates may be anything in the schema, and are numbers or strings.
  const free = Object.keys(schema).every((key) => key === "description") && name !== "x" && name !== "y";
  return free ? [foreign, foreign] : ["text", "text"];
}

test("every schema is converted whole, and users' keys are not", async () => {
  const schemasOf = (bodies: (Operation["requestBody"] | Operation["responses"][string])[]): Schema[] =>
    bodies.flatMap((body) => body?.content?.["application/json"]?.schema ?? []).filter(({ $ref }) => $ref);
  let [reply, sent]: unknown[] = [];
  const client = new Client({
    url: "http://127.0.0.1:1",
    apiKey: "dummy",
    async fetch(_url, { body }) {
      sent = JSON.parse((body as string | undefined) ?? "null");
      return Response.json(reply ?? {});
    },
  });
  const replies = schemasOf(operations.flatMap(({ responses }) => Object.values(responses)));
  const requests = schemasOf(operations.map(({ requestBody }) => requestBody));
  assert.ok(replies.length > 50 && requests.length > 20);
  // Log entries arrive as events, so no JSON reply refers to their schemas.
  for (const schema of [...replies, { $ref: "TurnEvent" }, { $ref: "LeaseOutput" }]) {
    const [wire, ours] = sample(schema);
    reply = wire;
    assert.deepEqual(await client.me(), ours);
  }
  for (const schema of requests) {
    // The SDK encodes a command's input itself, and takes `signal` for an AbortSignal.
    const { stdin_base64: _input, signal: _name, ...properties } = resolve(schema).properties ?? {};
    const [wire, ours] = sample({ properties });
    await client.keys.create(ours as object);
    assert.deepEqual(sent, wire);
  }
});
