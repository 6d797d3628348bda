/** The address's fragment names the view and its parameters, so every state can be linked to and gone back to. */

import { address } from "./api.js";
import { Value } from "./value.js";

function current() {
  const url = new URL(location.hash.startsWith("#/") ? `http://console${location.hash.slice(1)}` : "http://console/");
  return { view: url.pathname.slice(1) || "live", parameters: Object.fromEntries(url.searchParams) };
}

export const route = new Value(current());
addEventListener("hashchange", () => route.set(current()));

export const href = (view, parameters) => `#${address(`/${view}`, parameters)}`;

export function go(view, parameters) {
  history.pushState(null, "", href(view, parameters));
  route.set(current());
}

/** Records a change that the view has already made. */
export function remember(view, parameters) {
  history.replaceState(null, "", href(view, parameters));
}
