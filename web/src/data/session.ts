import { AuthenticationError, Client, PaddockError } from "@paddock-run/sdk";
import { save, saved } from "./saved";
import { Store } from "./store";

interface Session {
  /** Worth nothing without the cookie, which no script can read. */
  token?: string | undefined;
  /** A link is being traded for a token. */
  starting?: boolean;
  /** Why there is none. */
  ended?: unknown;
}

export const session = new Store<Session>({ token: saved("session") });

/** Short, so that a page says that the server is away. Streams and queries go on trying by themselves. */
const retryFor = 3;
let current: { token?: string | undefined; client: Client } | undefined;

/** The client of the present session. */
export function api(): Client {
  const { token } = session.get();
  if (!current || current.token !== token) current = { token, client: new Client({ apiKey: token, retryFor }) };
  return current.client;
}

function become(next: Session): void {
  save("session", next.token);
  session.set(next);
}

/** Trades an API key or a link's token for a session, and keeps neither. */
export async function signIn(secret: string): Promise<void> {
  become({ token: (await new Client({ apiKey: secret, retryFor }).sessions.start()).token });
}

export async function signOut(): Promise<void> {
  await api().sessions.end();
  become({});
}

/** Signs in by the token in the address, if there is one, and takes that out of the history. */
export function followLink(): void {
  const token = /^#(pdl_\w+)$/.exec(location.hash)?.[1];
  if (!token) return;
  history.replaceState(null, "", location.pathname + location.search);
  const before = session.get();
  session.set({ starting: true });
  // A link that is opened again must not end the session that it began.
  signIn(token).catch((error: unknown) => session.set({ token: before.token, ended: error }));
}

/** Goes back to the sign-in page if an error says that the session is over. */
export function notice(error: unknown): void {
  const { token } = session.get();
  if (!(error instanceof AuthenticationError) || !token) return;
  // Another tab may have just signed in, and so replaced the cookie.
  const newer = saved("session");
  become(newer === token ? { ended: error } : { token: newer, ended: error });
}

/** Whether the same call may work in a moment. */
export function passing(error: unknown): boolean {
  return error instanceof PaddockError && (error.status === undefined || [502, 503, 504].includes(error.status));
}

addEventListener("storage", () => {
  const token = saved("session");
  if (token !== session.get().token) session.set({ token });
});
