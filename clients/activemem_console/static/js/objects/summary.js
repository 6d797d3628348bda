/** What to say about a known object in one line. */

import { age } from "../ui/controls.js";
import { h } from "../ui/dom.js";
import { lastSeen } from "../ui/last-seen.js";

const DOUBTS = { hidden: "Hidden, seen ", missing: "Missing, seen ", "look-alike": "Perhaps seen " };

export function summary({ anchors: [anchor], ready, views }) {
  const [tone, ...text] = !anchor
    ? ["plain", ready || !views ? "Not seen yet" : "Learning"]
    : anchor.state === "removed"
      ? ["warn", "Gone ", age(anchor.since)]
      : anchor.doubt
        ? ["warn", DOUBTS[anchor.doubt], lastSeen(anchor)]
        : ["good", anchor.place ? `On the ${anchor.place}, ` : "Seen ", lastSeen(anchor)];
  return h(".line.muted.small", h("span.dot", { "data-tone": tone }), h("span.clip", text));
}

/** The values that a rendering of the object depends on. */
export function appearance({ label, views, ready, picture, anchors: [anchor] }) {
  return [label, views, ready, picture ?? anchor?.picture, anchor?.state, anchor?.doubt, anchor?.place, anchor?.last_seen];
}

export const portrait = (object) => object.picture ?? object.anchors[0]?.picture;
