import type { Problem } from "./models.js";

/** The base class of the SDK's errors. An aborted call rejects with its signal's reason instead. */
export class PaddockError extends Error {
  override name = "PaddockError";
  /** A stable identifier for programs to act on. It is empty if a proxy answered instead of the server. */
  readonly code: string;
  /** What went wrong. */
  readonly detail: string;
  /** What to do next. */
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

/** The server could not be reached, or stayed unreachable for longer than `retryFor`. */
export class ConnectionError extends PaddockError {
  override name = "ConnectionError";
}

/** The request or the client's configuration is invalid. */
export class InvalidRequestError extends PaddockError {
  override name = "InvalidRequestError";
}

/** The API key is unknown, expired or revoked. */
export class AuthenticationError extends PaddockError {
  override name = "AuthenticationError";
}

/** The API key lacks a scope, or the sandbox's user lacks permission. */
export class ForbiddenError extends PaddockError {
  override name = "ForbiddenError";
}

/** The sandbox, file or other resource does not exist. `code` says which kind is missing. */
export class NotFoundError extends PaddockError {
  override name = "NotFoundError";
}

/** The resource's present state does not allow the call. */
export class ConflictError extends PaddockError {
  override name = "ConflictError";
}

/** The requested output has been discarded, or was undone by a rewind. */
export class OutputExpiredError extends PaddockError {
  override name = "OutputExpiredError";
}

/** A limit, quota or spend cap was reached, or a disk is full. */
export class LimitError extends PaddockError {
  override name = "LimitError";
  /** The number of seconds after which the same call may succeed, if the server gave a number. */
  retryAfter: number | undefined;
}

/** The server, its storage, the sandbox or a port in the sandbox did not answer. */
export class UnavailableError extends PaddockError {
  override name = "UnavailableError";
}

const errorClasses: Record<number, typeof PaddockError | undefined> = {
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

export function errorFromProblem(problem: Problem): PaddockError {
  return new (errorClasses[problem.status] ?? PaddockError)(problem);
}

/** Returns the error for an unsuccessful response, which may have come from the server or from a proxy. */
export function errorFromResponse(url: string, status: number, body: string, retryAfter?: string | null): PaddockError {
  const error = errorFromProblem(
    parseProblem(body) ?? {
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

function parseProblem(body: string): Problem | undefined {
  try {
    const { code, status, detail } = JSON.parse(body) as Partial<Problem>;
    return code && status && detail ? (JSON.parse(body) as Problem) : undefined;
  } catch {
    return undefined;
  }
}

/** Returns the error for a mistake that the SDK finds without calling the server. */
export function invalidRequest(detail: string, hint: string): InvalidRequestError {
  return new InvalidRequestError({ code: "invalid_request", detail, hint });
}

/** Reports whether an error has one of the codes, such as `file_not_found` or Node's `ENOENT`. */
export function hasCode(error: unknown, ...codes: string[]): boolean {
  return typeof error === "object" && error !== null && "code" in error && codes.includes(String(error.code));
}
