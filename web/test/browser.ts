import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { after, type TestContext } from "node:test";
import { type BrowserContextOptions, chromium, type Locator, type Page } from "playwright-core";
import { Client, type CreateOptions, type Sandbox } from "../../sdk/typescript/src/node.js";

export const client = new Client();
export const server = client.endpoint().url;
export const root = new URL("../../", import.meta.url).pathname;
export const shots = `${root}.build/screenshots`;

const browser = await chromium.launch({
  executablePath: execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim(),
  // Whatever it tries to reach beside the test's server does not exist.
  args: ["--disable-gpu", "--host-resolver-rules=MAP *.localhost 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
});
after(() => browser.close());

export function cli(...args: string[]): string {
  return execFileSync(process.env.TEST_PROGRAM ?? "", args, {
    encoding: "utf8",
    stdio: ["ignore", "pipe", "pipe"],
  }).trim();
}

export function address(path: string): string {
  return `${server}/dashboard${path}`;
}

/** A page in a browser of its own. The test fails if a page of the app throws, breaks its policy, or asks another origin for anything. */
export async function blank(t: TestContext, options: BrowserContextOptions = {}): Promise<Page> {
  const context = await browser.newContext({
    viewport: { width: 1360, height: 860 },
    locale: "en-GB",
    reducedMotion: "reduce",
    ...options,
  });
  // This only turns a hang into an error.
  context.setDefaultTimeout(1000 * (Number(process.env.TEST_PATIENCE) || 120));
  const page = await context.newPage();
  const faults: string[] = [];
  page.on("pageerror", (error) => faults.push(String(error.stack)));
  page.on("dialog", (dialog) => faults.push(`a script has run: ${dialog.message()}`));
  await page.exposeFunction("fault", (text: string) => faults.push(text));
  // In a sandbox's frame, that is the policy at work.
  await page.addInitScript(
    `if (top === window) addEventListener("securitypolicyviolation", (e) => fault(e.violatedDirective + " at " + e.sourceFile))`,
  );
  page.on("request", (request) => {
    if (request.frame() === page.mainFrame() && new URL(request.url()).origin !== server) faults.push(request.url());
  });
  t.after(async () => {
    await page.screenshot({ path: `${shots}/ends/${t.name.replace(/\W+/g, "-")}.png` });
    await context.close();
    assert.deepEqual(faults, []);
  });
  return page;
}

/** A page that has been signed in as a user's is, at a path of the app. */
export async function visit(t: TestContext, path: string, options?: BrowserContextOptions): Promise<Page> {
  const page = await blank(t, options);
  await page.goto(cli("dashboard", "--no-open"));
  await see(page.getByRole("heading", { name: "Sandboxes", exact: true }));
  if (path !== "/sandboxes") await page.goto(address(path));
  return page;
}

export const see = (locator: Locator): Promise<void> => locator.filter({ visible: true }).first().waitFor();
export const gone = (locator: Locator): Promise<void> =>
  locator.filter({ visible: true }).first().waitFor({ state: "hidden" });

export function press(within: Page | Locator, name: string | RegExp): Promise<void> {
  return within.getByRole("button", { name, exact: true }).click();
}

export function tab(page: Page, name: string): Promise<void> {
  return page.getByRole("navigation", { name: "Sandbox", exact: true }).getByRole("link", { name }).click();
}

/** Fills in the dialog that is open, and sends it. */
export async function submit(page: Page, verb: string, fields: Record<string, string> = {}): Promise<void> {
  const dialog = page.getByRole("dialog");
  for (const [label, text] of Object.entries(fields)) await dialog.getByLabel(label, { exact: true }).fill(text);
  await press(dialog, verb);
}

/** It speaks the agents' protocol, and takes each line of a prompt as an order. */
export const harness = "acp:python3 /home/user/.cache/agent.py";

export async function withAgent(options: CreateOptions = {}): Promise<Sandbox> {
  const box = await client.sandboxes.create({ harness, ...options });
  await box.files.write(".cache/agent.py", readFileSync(`${root}test/model/agent.py`));
  return box;
}
