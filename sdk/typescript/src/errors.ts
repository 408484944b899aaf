import type { Problem } from "./models.js";

/** What every error of the SDK extends. An aborted call rejects with its signal's reason instead. */
export class PaddockError extends Error {
  override name = "PaddockError";
  /** Stable, for programs to act on. It is empty if a proxy answered in the server's place. */
  readonly code: string;
  /** The cause. */
  readonly detail: string;
  /** The next step. */
  readonly hint: string | undefined;
  /** The HTTP status, if a server answered. */
  readonly status: number | undefined;

  constructor(problem: Pick<Problem, "code" | "detail"> & Partial<Problem>, options?: { cause?: unknown }) {
    super(problem.hint ? `${problem.detail}; ${problem.hint}` : problem.detail, options);
    this.code = problem.code;
    this.detail = problem.detail;
    this.hint = problem.hint;
    this.status = problem.status;
  }
}

/** The server could not be reached, or stayed away for longer than `retryFor`. */
export class ConnectionError extends PaddockError {
  override name = "ConnectionError";
}

/** The call, or the client's configuration, is wrong as it stands. */
export class InvalidRequestError extends PaddockError {
  override name = "InvalidRequestError";
}

/** The key is unknown, expired or revoked. */
export class AuthenticationError extends PaddockError {
  override name = "AuthenticationError";
}

/** The key lacks a scope, or the sandbox's user lacks a right. */
export class ForbiddenError extends PaddockError {
  override name = "ForbiddenError";
}

/** There is no such sandbox, file or other thing. The code says which. */
export class NotFoundError extends PaddockError {
  override name = "NotFoundError";
}

/** The call does not fit the present state of what it names. */
export class ConflictError extends PaddockError {
  override name = "ConflictError";
}

/** The output that was asked for has been dropped, or undone by a rewind. */
export class OutputExpiredError extends PaddockError {
  override name = "OutputExpiredError";
}

/** A limit, a quota or a spend cap was reached, or a disk is full. */
export class LimitError extends PaddockError {
  override name = "LimitError";
  /** The seconds after which the same call may work, if the server said. */
  retryAfter: number | undefined;
}

/** The server, its storage, the sandbox or a port in it did not answer. */
export class UnavailableError extends PaddockError {
  override name = "UnavailableError";
}

const kinds: Record<number, typeof PaddockError | undefined> = {
  400: InvalidRequestError,
  401: AuthenticationError,
  402: LimitError,
  403: ForbiddenError,
  404: NotFoundError,
  409: ConflictError,
  410: OutputExpiredError,
  413: LimitError,
  423: ConflictError,
  429: LimitError,
  502: UnavailableError,
  503: UnavailableError,
  504: UnavailableError,
  507: LimitError,
};

export function errorOf(problem: Problem): PaddockError {
  return new (kinds[problem.status] ?? PaddockError)(problem);
}

/** The error for a reply that is not a success, whoever sent it. */
export function refusalOf(url: string, status: number, body: string, retryAfter?: string | null): PaddockError {
  const error = errorOf(
    problemIn(body) ?? {
      status,
      title: "",
      code: "",
      detail: `${url} answered ${status}: ${JSON.stringify(body.trim().slice(0, 200))}`,
      hint: "check that this is the address of a Paddock server",
    },
  );
  if (error instanceof LimitError && Number(retryAfter) > 0) error.retryAfter = Number(retryAfter);
  return error;
}

function problemIn(body: string): Problem | undefined {
  try {
    const { code, status, detail } = JSON.parse(body) as Partial<Problem>;
    return code && status && detail ? (JSON.parse(body) as Problem) : undefined;
  } catch {
    return undefined;
  }
}

/** A mistake that is caught before the server is called. */
export function invalid(detail: string, hint: string): InvalidRequestError {
  return new InvalidRequestError({ code: "invalid_request", detail, hint });
}

/** Whether an error has one of some codes, such as `file_not_found`, or Node's `ENOENT`. */
export function hasCode(error: unknown, ...codes: string[]): boolean {
  return typeof error === "object" && error !== null && "code" in error && codes.includes(String(error.code));
}
