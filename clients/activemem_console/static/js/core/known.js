/** The objects that the memory knows, shared by all views. */

import { get, tolerate } from "./api.js";
import { subscribe } from "./events.js";
import { coalesced } from "./pace.js";
import { Value } from "./value.js";

/** The list from `/v1/objects`; null until the first. */
export const objects = new Value(null);

export const labels = () => (objects.now ?? []).map((object) => object.label);

export function followObjects(signal) {
  const load = async () => objects.set((await get("/v1/objects", {}, signal)).objects);
  const refresh = coalesced(() => load().catch(tolerate), 400, signal);
  subscribe({ xpath: "/anchor | /object-model | /view | /plane" }, { onReady: refresh, onEvent: refresh, signal });
}
