import type { Terminal } from "@xterm/xterm";

/** The server takes no more in one message. */
const piece = 32 * 1024;
const escape = 0x1b;

/** Takes what is typed on a terminal to one socket after another. */
export class Keyboard {
  /** Set while old output is drawn. What the terminal answers to the questions in that must not be typed again. */
  replaying = false;
  private socket: WebSocket | undefined;
  private held: Uint8Array<ArrayBuffer>[] | undefined;
  private readonly listeners;

  constructor(terminal: Terminal) {
    this.listeners = [
      terminal.onData((text) => this.type(new TextEncoder().encode(text))),
      terminal.onBinary((text) => this.type(Uint8Array.from(text, (character) => character.charCodeAt(0)))),
    ];
  }

  /** Keeps keys for the next socket, since one of them may be the Ctrl+C that ends a flood. */
  hold(): void {
    this.held ??= [];
  }

  attach(socket: WebSocket): void {
    const { held } = this;
    [this.socket, this.held] = [socket, undefined];
    for (const data of held ?? []) this.send(data);
  }

  dispose(): void {
    for (const listener of this.listeners) listener.dispose();
  }

  private type(data: Uint8Array<ArrayBuffer>): void {
    // Every answer begins with an escape.
    if (data[0] === escape && (this.replaying || this.held)) return;
    if (this.held) this.held.push(data);
    else this.send(data);
  }

  private send(data: Uint8Array<ArrayBuffer>): void {
    if (this.socket?.readyState !== WebSocket.OPEN) return;
    for (let at = 0; at < data.length; at += piece) this.socket.send(data.subarray(at, at + piece));
  }
}
