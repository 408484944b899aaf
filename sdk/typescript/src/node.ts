// The entry point for Node. It exports the same API, and enables the features that need Node's built-in modules.
import { packContext, readDockerfile } from "./node/context.js";
import { fetchOptions } from "./node/fetch.js";
import { locator } from "./node/home.js";
import { pack } from "./node/pack.js";
import { listen, upgrade } from "./node/tunnel.js";
import { saveFile, saveDirectory } from "./node/unpack.js";
import { platform } from "./platform.js";

platform.node = { locator, fetchOptions, pack, packContext, readDockerfile, saveFile, saveDirectory, upgrade, listen };

export * from "./index.js";
