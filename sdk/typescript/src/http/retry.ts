import { ConnectionError, PaddockError } from "../errors.js";

/** Whether the connection failed, at the client or at a proxy. A certificate that is refused stays so. */
function dropped(error: unknown): boolean {
  if (error instanceof ConnectionError) return error.code !== "untrusted_certificate";
  return error instanceof PaddockError && error.code === "" && [502, 503, 504].includes(error.status ?? 0);
}

function sleep(ms: number, signal: AbortSignal | undefined): Promise<void> {
  return new Promise((resolve) => {
    const wake = (): void => {
      clearTimeout(timer);
      signal?.removeEventListener("abort", wake);
      resolve();
    };
    const timer = setTimeout(wake, ms);
    signal?.addEventListener("abort", wake);
  });
}

/** What a retry needs to know of its server. */
export interface Peer {
  /** For how many milliseconds it may be away. */
  patience(): number;
  answers(signal: AbortSignal | undefined): Promise<boolean>;
}

/** Decides whether a call that has failed is tried again. */
export class Retry {
  readonly #peer: Peer;
  readonly #signal: AbortSignal | undefined;
  #since: number | undefined;
  #pause = 0;
  #probe: ReturnType<typeof setTimeout> | undefined;
  #wasHeld = false;

  constructor(peer: Peer, signal: AbortSignal | undefined) {
    this.#peer = peer;
    this.#signal = signal;
  }

  /** Gives a call that has made progress its full patience back. Call it when the call ends, too. */
  reset(): void {
    clearTimeout(this.#probe);
    this.#since = undefined;
  }

  /** Pauses before the next try, or throws if there is to be none. */
  async after(error: unknown): Promise<void> {
    clearTimeout(this.#probe);
    this.#signal?.throwIfAborted();
    if (!dropped(error) && !(error instanceof PaddockError && error.code === "unavailable")) throw error;
    if (this.#since === undefined || (this.#wasHeld && dropped(error)))
      [this.#since, this.#pause] = [performance.now(), 20];
    const patience = this.#peer.patience();
    if (performance.now() - this.#since >= patience) throw error;
    await sleep(this.#pause, this.#signal);
    this.#signal?.throwIfAborted();
    this.#pause = Math.min(2 * this.#pause, 1000);

    // Browsers and proxies cut off a call that waits long. If the server answers meanwhile, it was not away.
    this.#wasHeld = false;
    this.#probe = setTimeout(
      () => void this.#peer.answers(this.#signal).then((answered) => (this.#wasHeld = answered)),
      Math.min(patience / 6, 10_000),
    );
  }
}
