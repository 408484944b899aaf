import { type CommandInfo, NotFoundError, type Sandbox } from "@paddock-run/sdk";
import type { Terminal } from "@xterm/xterm";
import { save, saved } from "../data/saved";
import { passing, session } from "../data/session";
import { sleep } from "../data/streams";
import { ifAwake } from "../sandboxes/awake";

/** How much of a shell's past is drawn on coming back to it. */
const replay = 256 * 1024;
/** With this much not yet drawn, it lets go and skips ahead, since a socket cannot be slowed. */
const backlog = 4 * 1024 * 1024;
/** The server takes no more in one message. */
const piece = 32 * 1024;
/** A live shell keeps its sandbox from being idle, so one that has been left at its prompt ends. */
const env = { TMOUT: "3600" };

const keyOf = (box: Sandbox): string => `shell.${box.id}`;

/** Ends the shell that this tab has in a sandbox. */
export async function endShell(box: Sandbox): Promise<void> {
  const shell = await running(box);
  save(keyOf(box), undefined, "sessionStorage");
  if (shell) await box.command(shell.id).kill();
}

async function running(box: Sandbox): Promise<CommandInfo | undefined> {
  const id = saved(keyOf(box), "sessionStorage");
  try {
    const info = id ? await box.command(id).info() : undefined;
    return info?.state === "running" ? info : undefined;
  } catch (error) {
    if (error instanceof NotFoundError) return undefined;
    throw error;
  }
}

/** Joins a terminal to a command from an offset. It gives the offset that it reached, or null when the command has ended. */
function relay(
  box: Sandbox,
  shell: CommandInfo,
  from: number,
  terminal: Terminal,
  signal: AbortSignal,
  connected: () => void,
): Promise<number | null> {
  const url = `${location.origin.replace(/^http/, "ws")}/v1/sandboxes/${box.id}/commands/${shell.id}/terminal?offset=${from}`;
  // A browser cannot give a socket a header.
  const socket = new WebSocket(url, ["paddock", session.get().token ?? ""]);
  socket.binaryType = "arraybuffer";
  let [received, drawn, ended] = [from, from, false];
  const send = (data: Uint8Array<ArrayBuffer>): void => {
    // What the terminal answers to the questions in an old output must not be typed again.
    if (socket.readyState !== WebSocket.OPEN || drawn < shell.stdoutBytes) return;
    for (let at = 0; at < data.length; at += piece) socket.send(data.subarray(at, at + piece));
  };
  const resize = (): void => {
    if (socket.readyState === WebSocket.OPEN)
      socket.send(JSON.stringify({ type: "resize", cols: terminal.cols, rows: terminal.rows }));
  };
  const listeners = [
    terminal.onData((text) => send(new TextEncoder().encode(text))),
    terminal.onBinary((text) => send(Uint8Array.from(text, (character) => character.charCodeAt(0)))),
    terminal.onResize(resize),
  ];
  const close = (): void => socket.close();
  signal.addEventListener("abort", close);
  socket.onmessage = ({ data }: MessageEvent<string | ArrayBuffer>) => {
    if (typeof data === "string") {
      const { type } = JSON.parse(data) as { type: "start" | "exit" | "error" };
      ended ||= type === "exit";
      if (type !== "start") return;
      resize();
      return connected();
    }
    received += data.byteLength;
    terminal.write(new Uint8Array(data), () => (drawn += data.byteLength));
    if (received - drawn > backlog) close();
  };
  return new Promise((resolve) => {
    socket.onclose = () => {
      for (const listener of listeners) listener.dispose();
      signal.removeEventListener("abort", close);
      resolve(ended ? null : received);
    };
  });
}

/** Runs this tab's shell on a terminal, through lost connections, until that ends or the signal aborts. */
export async function runShell(
  box: Sandbox,
  terminal: Terminal,
  signal: AbortSignal,
  connected: (is: boolean) => void,
): Promise<void> {
  const start = async (): Promise<CommandInfo> => {
    const command = await box.shell({ cols: terminal.cols, rows: terminal.rows, env });
    save(keyOf(box), command.id, "sessionStorage");
    // None of its output is old.
    return { ...(await command.info()), stdoutBytes: 0 };
  };
  let shell = (await running(box)) ?? (await start());
  let offset: number | null = 0;
  while (!signal.aborted) {
    offset = await relay(
      box,
      shell,
      Math.max(offset, shell.stdoutStart, shell.stdoutBytes - replay),
      terminal,
      signal,
      () => connected(true),
    );
    if (offset === null) return;
    connected(false);
    await sleep(500);
    try {
      const { id } = shell;
      shell = await ifAwake(box, () => box.command(id).info({ signal }));
    } catch (error) {
      if (!passing(error)) throw error;
    }
  }
}
