/** Signing in, and knowing whether the server is there. */

import { get, link, pageKey, request } from "./api.js";
import { pause } from "./pace.js";
import { followClock } from "./time.js";
import { Value } from "./value.js";

const PULSE_MS = 2000;
const PATIENCE_MS = 10_000;

export const session = { name: "", readOnly: true, manage: false };

/** "read", "write" or "manage". The owner may change it while the page is open. */
export const right = new Value("read");

async function askWho(signal) {
  const client = await get("/v1/session", {}, signal);
  Object.assign(session, { name: client.name, readOnly: client.read_only, manage: client.manage });
  right.set(client.read_only ? "read" : client.manage ? "manage" : "write");
}

/** The answer of `/v1/status`, renewed every few seconds; null until the first. */
export const status = new Value(null);

export const isProvided = (kind) => status.now?.agents.some((agent) => agent.provides.includes(kind) && agent.state === "running");

async function codeFor(invitation) {
  const { token } = await request("POST", "/v1/join", { json: { code: invitation } });
  return (await request("POST", "/v1/sign-in-links", { headers: { Authorization: `Bearer ${token}` } })).code;
}

/** Uses the address's code or invitation if it has one. Returns null once signed in, else why not ("" if nothing was tried). */
export async function signIn() {
  const given = new URLSearchParams(location.hash.slice(1));
  let refusal = "";
  if (given.has("code") || given.has("invite")) {
    history.replaceState(null, "", "/");
    try {
      const code = given.get("code") ?? (await codeFor(given.get("invite")));
      pageKey.set((await request("POST", "/sign-in", { json: { code } })).page_key);
    } catch (error) {
      refusal = error.message;
    }
  }
  if (!pageKey.get()) return refusal;
  try {
    await askWho();
  } catch (error) {
    return refusal || (error.status === 401 ? "" : error.message);
  }
  link.set("online");
  await beat();
  pulse();
  return null;
}

/** Fails if the server cannot be told, as the cookie would then still work. */
export async function signOut() {
  await request("POST", "/sign-out");
  pageKey.clear();
  link.set("signed-out");
}

async function beat() {
  const signal = AbortSignal.timeout(PATIENCE_MS);
  try {
    const askedMs = Date.now();
    followClock((await get("/health", {}, signal)).time, askedMs, Date.now());
    status.set(await get("/v1/status", {}, signal));
    await askWho(signal);
    if (link.now === "offline") link.set("online");
  } catch {
    if (link.now === "online") link.set("offline");
  }
}

async function pulse() {
  while (link.now !== "signed-out") {
    await pause(PULSE_MS);
    if (!document.hidden) await beat();
  }
}
