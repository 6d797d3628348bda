/** The HTTP API. Each call carries the sign-in cookie and the page key, and neither counts without the other. */

import { pause } from "./pace.js";
import { Value } from "./value.js";

const KEY_NAME = "activemem-page-key";
const MOST_TRIES = 60;

export const pageKey = {
  get: () => localStorage.getItem(KEY_NAME),
  set: (key) => localStorage.setItem(KEY_NAME, key),
  clear: () => localStorage.removeItem(KEY_NAME),
};

/** "online", "offline" or "signed-out". */
export const link = new Value("online");

/** `status` is 0 when the server could not be reached. */
export class ApiError extends Error {
  constructor(message, status, code) {
    super(message);
    Object.assign(this, { status, code });
  }
}

export function address(path, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value !== undefined && value !== null && value !== "");
  const text = new URLSearchParams(given.map(([name, value]) => [name, value?.toISOString?.() ?? value])).toString();
  return text ? `${path}?${text}` : path;
}

/** Returns the body as `as` says: "json", "text", "blob" or "stream". */
export async function request(method, path, { query, json, body, headers = {}, signal, as = "json" } = {}) {
  headers = { ...headers, "Activemem-Agent": "console", "Activemem-Page-Key": pageKey.get() ?? "" };
  if (json !== undefined) headers["Content-Type"] = "application/json";
  let response;
  try {
    response = await fetch(address(path, query), { method, headers, signal, body: body ?? JSON.stringify(json) });
    if (response.ok && as === "stream") return response.body;
    if (response.ok) return response.status === 204 ? null : await response[as]();
  } catch (error) {
    if (signal?.aborted) throw error;
    throw new ApiError("The memory cannot be reached. Check that it is running.", 0);
  }
  if (response.status === 401) link.set("signed-out");
  const problem = await response.json().catch(() => ({}));
  throw new ApiError(problem.detail ?? `The memory answered ${response.status}.`, response.status, problem.code);
}

/** Asks again while the query index starts or rebuilds, for a limited time. */
export async function patiently(ask) {
  for (let tries = 1; ; tries++) {
    try {
      return await ask();
    } catch (error) {
      if (error.status !== 503 || tries === MOST_TRIES) throw error;
      await pause(1000);
    }
  }
}

export const get = (path, query, signal) => patiently(() => request("GET", path, { query, signal }));
export const post = (path, json, signal) => request("POST", path, { json, signal });
export const segment = encodeURIComponent;

export async function upload(data, { fleeting = false } = {}) {
  const headers = { "Content-Type": "application/octet-stream" };
  return (await request("POST", "/v1/blobs", { query: { fleeting }, body: data, headers })).sha256;
}

export const download = (sha256, signal) => request("GET", `/v1/blobs/${segment(sha256)}`, { signal, as: "blob" });

/** For `.catch`: passes over a cancelled call and a refusal, where the next event or reconnection tries again. */
export function tolerate(error) {
  if (!(error instanceof ApiError) && error.name !== "AbortError") throw error;
}
