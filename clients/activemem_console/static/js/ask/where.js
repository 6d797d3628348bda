/** "Where is my cup?": the last picture, how long ago, and the spot on the mosaic. */

import { get, segment } from "../core/api.js";
import { href } from "../core/router.js";
import { clock } from "../core/time.js";
import { findSurfaces, holds, SurfaceMap } from "../map/surface.js";
import { correct } from "../objects/actions.js";
import { colourOf } from "../ui/colour.js";
import { badge, button, empty, linkButton, meter, percent } from "../ui/controls.js";
import { h } from "../ui/dom.js";
import { lastSeen } from "../ui/last-seen.js";
import { picture } from "../ui/picture.js";

function sentence({ label, state, place, neighbours, camera }, past) {
  const near = new Intl.ListFormat("en").format([...new Set(neighbours.map((each) => `the ${each.label}`))].slice(0, 2));
  const where = [place && `on the ${place}`, near && `next to ${near}`].filter(Boolean).join(", ") || `in view of “${camera}”`;
  if (state === "removed") return `The ${label} ${past ? "was" : "is"} gone. It had been ${where}.`;
  return `The ${label} ${past ? "was" : "was last seen"} ${where}.`;
}

function doubtAbout({ doubt, state, cover }) {
  if (doubt === "look-alike") return "It was not recognised clearly, and may be something that looks like it.";
  if (doubt === "missing") return "Its place was empty when the camera stopped. It may have been taken.";
  if (state === "removed") return `It vanished at the ${cover ?? "place of another object"}, and may be in or behind that.`;
  return `Its place is covered${cover ? ` by the ${cover}` : ""}. It may be there still, or gone.`;
}

function relativeToCamera([x, y, z]) {
  const metres = (value) => `${Math.abs(value).toFixed(2)} m`;
  return `${metres(z)} ahead, ${metres(x)} ${x < 0 ? "left" : "right"}, ${metres(y)} ${y < 0 ? "up" : "down"}`;
}

function facts(anchor, at) {
  const error = anchor.uncertainty_m ? ` ± ${Math.max(1, Math.round(anchor.uncertainty_m * 100))} cm` : "";
  const rows = [
    ["Last seen", lastSeen(anchor, { past: Boolean(at), withClock: true })],
    [anchor.state === "removed" ? "Found gone" : "There since", clock(anchor.since)],
    ["Reliability", [meter(anchor.reliability, "Reliability"), percent(anchor.reliability)]],
    anchor.position && ["Position", `${anchor.position.map((value) => value.toFixed(2)).join(", ")} m${error}`],
    anchor.world && ["World", anchor.world],
    anchor.position_in_camera && ["Relative to the camera", relativeToCamera(anchor.position_in_camera)],
    ["Camera", anchor.camera],
  ];
  return h("dl.facts", rows.filter(Boolean).map(([name, value]) => [h("dt", name), h("dd.row", value)]));
}

function spot(anchor, surface) {
  if (!surface) return null;
  const map = new SurfaceMap();
  map.draw(surface, [anchor], anchor.label);
  return h(".spot", map.element);
}

function whereabouts(anchor, surface, at) {
  const { label, camera } = anchor;
  const state = anchor.doubt ? badge("Unsure", "warn") : anchor.state === "removed" ? badge("Gone", "warn") : badge("Present", "good");
  const wrong = anchor.picture && button("Wrong?", { look: "quiet", writes: true, onclick: () => correct(anchor) });
  return h(
    "article.card.answer",
    h(".answer-picture", picture(anchor.picture, `The last picture of the ${label}`, { outline: colourOf(label) })),
    h(
      ".stack.padded",
      h(".row", state, at && badge(`As of ${clock(at)}`, "info"), anchor.maybe && badge("May be the same as another", "plain"), wrong),
      h("h2.verdict", sentence(anchor, at)),
      anchor.doubt && h("p.muted", doubtAbout(anchor)),
      facts(anchor, at),
      spot(anchor, surface),
      h(
        ".row",
        linkButton("Guide me there", href("live", { find: label, camera }), { symbol: "target", look: "primary" }),
        linkButton("History", href("timeline", { label })),
        linkButton("Evidence", href("memory", { id: anchor.id })),
      ),
    ),
  );
}

function nothing({ label, known, suggestions, at }) {
  if (known && at) return empty("clock", `The ${label} had not been seen by ${clock(at)}`, "Ask about a later time, or leave the time out.");
  if (known) {
    const look = linkButton("Look for it", href("live", { find: label }), { symbol: "target", look: "primary" });
    return empty("eye", `The ${label} has not been seen yet`, "The memory knows what it looks like. Point a camera at it, and the answer appears here.", look);
  }
  const near = suggestions.map((other) => linkButton(other, href("ask", { q: `Where is my ${other}?` })));
  const teach = linkButton("Teach it", href("live", { teach: 1, label }), { symbol: "plus", look: "primary" });
  return empty("search", `The memory does not know “${label}”`, near.length ? "Did you mean one of these?" : "Show it to a camera once, and it will.", ...near, teach);
}

export async function whereAnswer({ label, at }, signal) {
  const [answer, surfaces] = await Promise.all([get(`/v1/objects/${segment(label)}`, { at }, signal), findSurfaces(signal)]);
  const found = answer.anchors.map((anchor) => [{ ...anchor, age_s: 0 }, surfaces.find((surface) => holds(surface, anchor))]);
  return {
    state: [answer.known, answer.suggestions, found],
    render: () => (found.length ? found.map(([anchor, surface]) => whereabouts(anchor, surface, at)) : h(".card", nothing(answer))),
  };
}
