import { ConnectionError, PaddockError } from "../errors.js";

/**
 * Reports whether the connection failed, at the client or at a proxy. An untrusted certificate does not count, because
 * a retry cannot fix it.
 */
function isConnectionFailure(error: unknown): boolean {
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

/** What `Retry` needs to know about the server. */
export interface RetryTarget {
  /** Returns how many milliseconds to keep retrying while the server is unreachable. */
  retryWindowMs(): number;
  /** Reports whether the server answers a request now. */
  isReachable(signal: AbortSignal | undefined): Promise<boolean>;
}

/** Decides whether and when to retry a failed call. */
export class Retry {
  readonly #target: RetryTarget;
  readonly #signal: AbortSignal | undefined;
  #failingSince: number | undefined;
  #delayMs = 0;
  #probe: ReturnType<typeof setTimeout> | undefined;
  #probeSucceeded = false;

  constructor(target: RetryTarget, signal: AbortSignal | undefined) {
    this.#target = target;
    this.#signal = signal;
  }

  /** Restarts the retry window after a call has made progress. Also call this at the end, to cancel the probe. */
  reset(): void {
    clearTimeout(this.#probe);
    this.#failingSince = undefined;
  }

  /** Sleeps until the next attempt is due, or throws the error if there should be no more attempts. */
  async waitBeforeRetry(error: unknown): Promise<void> {
    clearTimeout(this.#probe);
    this.#signal?.throwIfAborted();
    if (!isConnectionFailure(error) && !(error instanceof PaddockError && error.code === "unavailable")) throw error;
    if (this.#failingSince === undefined || (this.#probeSucceeded && isConnectionFailure(error))) {
      this.#failingSince = performance.now();
      this.#delayMs = 20;
    }
    const retryWindowMs = this.#target.retryWindowMs();
    if (performance.now() - this.#failingSince >= retryWindowMs) throw error;
    await sleep(this.#delayMs, this.#signal);
    this.#signal?.throwIfAborted();
    this.#delayMs = Math.min(2 * this.#delayMs, 1000);

    // Browsers and proxies cut off a call that waits for a long time. If the server answers a probe during the next
    // attempt, the server was reachable, and a dropped connection restarts the retry window.
    this.#probeSucceeded = false;
    this.#probe = setTimeout(
      () => void this.#target.isReachable(this.#signal).then((answered) => (this.#probeSucceeded = answered)),
      Math.min(retryWindowMs / 6, 10_000),
    );
  }
}
