/** Guesses for a name that was never taught, and the answers to questions of space. */

import { href } from "../core/router.js";
import { clock } from "../core/time.js";
import { openUntaught } from "../objects/untaught.js";
import { colourOf } from "../ui/colour.js";
import { age, attempt, badge, button, empty, linkButton, meter, percent } from "../ui/controls.js";
import { h } from "../ui/dom.js";
import { picture, thumbnail } from "../ui/picture.js";

const whereIs = (label) => href("ask", { q: `Where is my ${label}?` });
const metres = (position) => `${position.map((value) => value.toFixed(2)).join(", ")} m`;
const length = (m) => (m < 1 ? `${Math.round(m * 100)} cm` : `${m.toFixed(2)} m`);

/** What a view depends on: ages move on by themselves. */
export const stateOf = (things) => things.map((thing) => ({ ...thing, age_s: 0, text: "" }));

export function guessCard(guess, { label, at }) {
  const rows = [
    ["Last seen", [age(guess.last_seen), h("span.muted", " ", clock(guess.last_seen))]],
    ["Likeness", [meter(guess.score, "Likeness"), percent(guess.score)]],
    guess.position && ["Position", metres(guess.position)],
    guess.world && ["World", guess.world],
    ["Camera", guess.camera],
  ];
  const teach = () => button("That is it: teach it", { symbol: "plus", look: "primary", writes: true, onclick: () => openUntaught(guess.id, label) });
  return h(
    "article.card.answer",
    h(".answer-picture.guess", picture(guess.picture, `A guess for “${label}”`, { outline: colourOf(guess.label ?? label) })),
    h(
      ".stack.padded",
      h(".row", badge("A guess", "warn"), guess.gone && badge("Gone", "warn"), at && badge(`As of ${clock(at)}`, "info")),
      h("h2.verdict", guess.text),
      h("dl.facts", rows.filter(Boolean).map(([name, value]) => [h("dt", name), h("dd.row", value)])),
      h(".row", guess.label ? linkButton(`Show the ${guess.label}`, whereIs(guess.label)) : teach()),
    ),
  );
}

function item(thing) {
  const name = thing.label ?? "An untaught thing";
  const parts = [
    thumbnail(thing.picture, name),
    h(".grow", h(".row", h("strong", name), thing.guess && badge("A guess", "warn"), thing.doubt && badge("Unsure", "warn")), h(".muted", thing.detail, ", seen ", age(thing.last_seen))),
    h("strong", length(thing.distance_m)),
  ];
  return thing.label ? h("a.item", { href: whereIs(thing.label) }, parts) : h("button.item", { type: "button", onclick: () => attempt(() => openUntaught(thing.id)) }, parts);
}

export function spaceAnswer({ answer: { things, notes }, headline }) {
  const list = () => [h("p.muted", headline), h(".card.things", things.map(item)), notes.map((note) => h("p.muted.small", note))];
  return { state: [stateOf(things), notes], render: () => (things.length ? list() : h(".card", empty("pin", headline, notes.join(" ")))) };
}
