/** "Where is my cup?": the last picture, how long ago, and the place on the mosaic. */

import { href } from "../core/router.js";
import { clock } from "../core/time.js";
import { findSurfaces, holds, SurfaceMap } from "../map/surface.js";
import { correct } from "../objects/actions.js";
import { colourOf } from "../ui/colour.js";
import { badge, button, empty, linkButton, meter, percent } from "../ui/controls.js";
import { h } from "../ui/dom.js";
import { lastSeen } from "../ui/last-seen.js";
import { picture } from "../ui/picture.js";
import { guessCard, stateOf } from "./things.js";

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

function locationMap(anchor, surface) {
  if (!surface) return null;
  const map = new SurfaceMap();
  map.draw(surface, [anchor], anchor.label);
  return h(".location-map", map.element);
}

function anchorCard(anchor, surface, at) {
  const { label, camera } = anchor;
  const state = anchor.doubt ? badge("Unsure", "warn") : anchor.state === "removed" ? badge("Gone", "warn") : badge("Present", "good");
  const wrong = anchor.picture && button("Wrong?", { look: "quiet", writes: true, onclick: () => correct(anchor) });
  return h(
    "article.card.answer",
    h(".answer-picture", picture(anchor.picture, `The last picture of the ${label}`, { outline: colourOf(label) })),
    h(
      ".stack.padded",
      h(".row", state, at && badge(`As of ${clock(at)}`, "info"), anchor.maybe && badge("May be the same as another", "plain"), wrong),
      h("h2.verdict", anchor.text),
      facts(anchor, at),
      locationMap(anchor, surface),
      h(
        ".row",
        linkButton("Guide me there", href("live", { find: label, camera }), { symbol: "target", look: "primary" }),
        linkButton("History", href("timeline", { label })),
        linkButton("Evidence", href("memory", { id: anchor.id })),
      ),
    ),
  );
}

function nothing({ label, meant, known, suggestions, at }, [headline, ...more]) {
  if (known) headline = [headline, ...more].join(" ");
  if (known && at) return empty("clock", headline, "Ask about a later time, or leave the time out.");
  if (known) {
    const look = linkButton("Look for it", href("live", { find: meant[0] }), { symbol: "target", look: "primary" });
    return empty("eye", headline, "The memory knows what it looks like. Point a camera at it, and the answer appears here.", look);
  }
  const near = suggestions.map((other) => linkButton(other, href("ask", { q: `Where is my ${other}?` })));
  const teach = linkButton("Teach it", href("live", { teach: 1, label }), { symbol: "plus", look: "primary" });
  return empty("search", headline, [...more, "Show an object to a camera once, and the memory knows it."].join(" "), ...near, teach);
}

export async function whereAnswer({ answer, text, headline }, signal) {
  const lead = h("p.muted", headline);
  if (answer.guesses.length) return { state: stateOf(answer.guesses), render: () => [lead, answer.guesses.map((guess) => guessCard(guess, answer))] };
  const asNamed = answer.meant.length === 1 && answer.meant[0] === answer.label;
  const unseen = answer.meant.filter((label) => !answer.anchors.some((anchor) => anchor.label === label));
  const surfaces = await findSurfaces(signal);
  const found = answer.anchors.map((anchor, index) => [{ ...anchor, age_s: 0, text: index || !asNamed ? anchor.text : headline }, surfaces.find((surface) => holds(surface, anchor))]);
  const lines = text.split("\n");
  const cards = () => [!asNamed && lead, found.map(([anchor, surface]) => anchorCard(anchor, surface, answer.at)), lines.slice(lines.length - unseen.length).map((line) => h("p.muted", line))];
  return { state: found.length ? [found, unseen] : text, render: () => (found.length ? cards() : h(".card", nothing(answer, lines))) };
}
