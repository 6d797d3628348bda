/** When an anchor was last seen. It moves on in place while the object is in view, so that no view is rebuilt for it. */

import { subscribe } from "../core/events.js";
import { clock } from "../core/time.js";
import { age } from "./controls.js";
import { fill, h } from "./dom.js";

const parts = (time, withClock) => [age(time), withClock && h("span.muted", " ", clock(time))];

/** With `past`, it is about an earlier moment, and stays as it is. */
export function lastSeen({ id, last_seen }, { past = false, withClock = false } = {}) {
  return h("span", { "data-seen": !past && id, "data-clock": withClock }, parts(last_seen, withClock));
}

function advance(presence) {
  const times = new Map(presence.children("seen").map((seen) => [seen.text("anchor"), new Date(seen.text("last-seen"))]));
  for (const element of document.querySelectorAll("[data-seen]")) {
    const time = times.get(element.dataset.seen);
    if (time > new Date(element.firstChild.dateTime)) fill(element, parts(time, "clock" in element.dataset));
  }
}

export function followPresence(signal) {
  subscribe({ xpath: "/presence" }, { onEvent: ({ doc }) => doc && advance(doc), signal });
}
