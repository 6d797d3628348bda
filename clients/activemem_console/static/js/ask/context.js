/** What belongs where, as the context agent expects it. */

import { objects } from "../core/known.js";
import { href } from "../core/router.js";
import { portrait } from "../objects/summary.js";
import { empty, linkButton, meter, percent } from "../ui/controls.js";
import { h } from "../ui/dom.js";
import { thumbnail } from "../ui/picture.js";

const untaught = (text) => h(".card", empty("tag", "Not known yet", text, linkButton("Label the scene", href("live"), { look: "primary" })));

export function usualAnswer({ answer: { comparable, expected }, text }) {
  const item = ({ scene, place, probability }) => h(".item", h("span.grow.clip", scene, place && h("span.muted", ` · ${place}`)), meter(probability, scene), percent(probability));
  const known = () => h(".card", h(".padded", h("h2.verdict", text), h("p.muted", "How much it is expected in each place now:")), expected.map(item));
  return { state: [text, expected], render: () => (comparable && expected.length ? known() : untaught(text)) };
}

export function misplacedAnswer({ answer: { comparable, expected }, text }) {
  function item({ label }, index) {
    const object = objects.now.find((each) => each.label === label);
    const words = h(".grow", h("strong", label), h(".muted", text.split("\n")[index]));
    return h("a.item", { href: href("ask", { q: `Where is my ${label}?` }) }, thumbnail(object && portrait(object), ""), words);
  }
  const known = () => h(".card", expected.length ? expected.map(item) : empty("check", text, "Every object is usual for its scene."));
  return { state: text, render: () => (comparable ? known() : untaught(text)) };
}
