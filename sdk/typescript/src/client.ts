import { Turns } from "./agents/turns.js";
import { Audit } from "./audit.js";
import { Batches } from "./batches/batches.js";
import { Builds } from "./builds.js";
import { GpuLeases } from "./gpus.js";
import type { Endpoint } from "./http/endpoint.js";
import { type ClientOptions, Transport } from "./http/transport.js";
import { Keys } from "./keys.js";
import { Quotas, type UsageOptions } from "./metering.js";
import type { Harness, Identity, UsageReport } from "./models.js";
import type { CallOptions } from "./options.js";
import { Sandboxes } from "./sandboxes/sandboxes.js";
import { Secrets } from "./secrets.js";
import { Server } from "./server.js";
import { Sessions } from "./sessions.js";
import { Snapshots } from "./snapshots.js";
import { SnapshotStorage } from "./storage.js";
import { Teams } from "./teams.js";
import { Templates } from "./templates.js";
import { Volumes } from "./volumes.js";
import { Webhooks } from "./webhooks.js";

/** A client for one Paddock server. It never starts a server, and it does not need to be closed. */
export class Client {
  readonly sandboxes: Sandboxes;
  readonly snapshots: Snapshots;
  readonly turns: Turns;
  readonly batches: Batches;
  readonly gpuLeases: GpuLeases;
  readonly templates: Templates;
  readonly builds: Builds;
  readonly volumes: Volumes;
  readonly secrets: Secrets;
  readonly audit: Audit;
  readonly webhooks: Webhooks;
  readonly keys: Keys;
  readonly sessions: Sessions;
  readonly teams: Teams;
  readonly quotas: Quotas;
  readonly storage: SnapshotStorage;
  readonly server: Server;
  readonly #transport: Transport;

  constructor(options: ClientOptions = {}) {
    const transport = new Transport(options);
    this.#transport = transport;
    this.sandboxes = new Sandboxes(this);
    this.snapshots = new Snapshots(transport, "/v1/snapshots");
    this.turns = new Turns(transport, "/v1/turns");
    this.batches = new Batches(transport, "/v1/batches");
    this.gpuLeases = new GpuLeases(transport, "/v1/gpu-leases");
    this.templates = new Templates(transport, "/v1/templates");
    this.builds = new Builds(transport, "/v1/builds");
    this.volumes = new Volumes(transport, "/v1/volumes");
    this.secrets = new Secrets(transport, "/v1/secrets");
    this.audit = new Audit(transport, "/v1/audit");
    this.webhooks = new Webhooks(transport, "/v1/webhooks");
    this.keys = new Keys(transport, "/v1/keys");
    this.sessions = new Sessions(transport, "/v1/session");
    this.teams = new Teams(transport, "/v1/teams");
    this.quotas = new Quotas(transport, "/v1/quotas");
    this.storage = new SnapshotStorage(transport, "/v1/storage");
    this.server = new Server(transport, "/v1/server");
  }

  /** @internal */
  get transport(): Transport {
    return this.#transport;
  }

  /** Returns the server's URL and the API key that the client is using. */
  endpoint(): Endpoint {
    return { ...this.#transport.endpoint() };
  }

  /** Returns the client's own API key and team. */
  async me({ signal }: CallOptions = {}): Promise<Identity> {
    return this.#transport.json({ method: "GET", path: "/v1/me", signal });
  }

  /** Lists the coding agents in the catalog. */
  async harnesses(options: CallOptions = {}): Promise<Harness[]> {
    return this.#transport.list("/v1/harnesses", {}, options);
  }

  /** Reports the usage so far, and its cost. */
  async usage({ by, signal, ...filter }: UsageOptions = {}): Promise<UsageReport> {
    const query = { ...filter, by: by?.join(",") };
    return this.#transport.json({ method: "GET", path: "/v1/usage", query, signal });
  }
}
