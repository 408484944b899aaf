import { type CommandInfo, NotFoundError, type Sandbox } from "@paddock-run/sdk";
import type { Terminal } from "@xterm/xterm";
import { save, saved } from "../data/saved";
import { passing, session } from "../data/session";
import { sleep } from "../data/streams";
import { ifAwake } from "../sandboxes/awake";
import { Keyboard } from "./keyboard";

/** How much of a shell's past is drawn on coming back to it. */
const replay = 256 * 1024;
/** With this much not yet drawn, it lets go and skips ahead, since a socket cannot be slowed. */
const backlog = 4 * 1024 * 1024;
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
  keyboard: Keyboard,
  signal: AbortSignal,
  connected: () => void,
): Promise<number | null> {
  const url = `${location.origin.replace(/^http/, "ws")}/v1/sandboxes/${box.id}/commands/${shell.id}/terminal?offset=${from}`;
  // A browser cannot give a socket a header.
  const socket = new WebSocket(url, ["paddock", session.get().token ?? ""]);
  socket.binaryType = "arraybuffer";
  let [received, drawn, ended] = [from, from, false];
  keyboard.replaying = drawn < shell.stdoutBytes;
  const resize = (): void => {
    if (socket.readyState === WebSocket.OPEN)
      socket.send(JSON.stringify({ type: "resize", cols: terminal.cols, rows: terminal.rows }));
  };
  const resizes = terminal.onResize(resize);
  const close = (): void => socket.close();
  signal.addEventListener("abort", close);
  socket.onmessage = ({ data }: MessageEvent<string | ArrayBuffer>) => {
    if (typeof data === "string") {
      const { type } = JSON.parse(data) as { type: "start" | "exit" | "error" };
      ended ||= type === "exit";
      if (type !== "start") return;
      resize();
      keyboard.attach(socket);
      return connected();
    }
    received += data.byteLength;
    terminal.write(new Uint8Array(data), () => {
      drawn += data.byteLength;
      // What an earlier socket left undrawn says nothing of the next one's replay.
      if (socket.readyState === WebSocket.OPEN) keyboard.replaying = drawn < shell.stdoutBytes;
    });
    if (received - drawn <= backlog) return;
    keyboard.hold();
    close();
  };
  return new Promise((resolve) => {
    socket.onclose = () => {
      resizes.dispose();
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
  const keyboard = new Keyboard(terminal);
  signal.addEventListener("abort", () => keyboard.dispose());
  while (!signal.aborted) {
    offset = await relay(
      box,
      shell,
      Math.max(offset, shell.stdoutStart, shell.stdoutBytes - replay),
      terminal,
      keyboard,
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
