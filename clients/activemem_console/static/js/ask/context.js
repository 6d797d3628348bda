/** What belongs where, as the context agent expects it. */

import { find } from "../core/documents.js";
import { objects } from "../core/known.js";
import { href } from "../core/router.js";
import { portrait } from "../objects/summary.js";
import { empty, linkButton, meter, percent } from "../ui/controls.js";
import { h } from "../ui/dom.js";
import { thumbnail } from "../ui/picture.js";

/** `comparable` is whether the network has two scenes or more: with one, everything seems to belong there. */
async function expectations(signal) {
  const [scenes, planes] = await Promise.all([find("/scene", {}, signal), find("/plane[@name]", {}, signal)]);
  const all = scenes.flatMap((scene) =>
    scene.children("expected").map((each) => ({
      scene: scene.text("labelled") ?? scene.text("scene"),
      place: planes.find((plane) => plane.id === scene.text("plane"))?.text("name"),
      label: each.text("label"),
      probability: each.number("probability"),
      misplaced: each.text("out-of-place") === "true",
      usual: each.text("usual-scene"),
    })),
  );
  return { all, comparable: scenes.some((scene) => scene.children("chances").length > 1) };
}

const untaught = (title, advice) => h(".card", empty("tag", title, advice, linkButton("Label the scene", href("live"), { look: "primary" })));

const tooFewScenes = () =>
  untaught("The memory does not know yet what belongs where", "Label two scenes or more while taught objects are in them, and it learns what is usual in each.");

export async function usualAnswer({ label }, signal) {
  const { all, comparable } = await expectations(signal);
  const its = all.filter((each) => each.label === label).sort((a, b) => b.probability - a.probability);
  const item = ({ scene, place, probability }) => h(".item", h("span.grow.clip", scene, place && h("span.muted", ` · the ${place}`)), meter(probability, scene), percent(probability));

  function render() {
    if (!comparable) return tooFewScenes();
    if (!its.length) return untaught(`The memory does not know where the ${label} belongs`, "Label a scene while it is there.");
    return h(".card", h(".padded", h("h2.verdict", `The ${label} is usually in the scene “${its[0].usual}”.`), h("p.muted", "How much it is expected in each place now:")), its.map(item));
  }
  return { state: [comparable, its], render };
}

export async function misplacedAnswer(_, signal) {
  const { all, comparable } = await expectations(signal);
  const misplaced = all.filter((each) => each.misplaced);

  function item({ label, scene, place, usual }) {
    const object = objects.now.find((each) => each.label === label);
    const text = `Now ${place ? `on the ${place} ` : ""}in “${scene}”, but usually in “${usual}”`;
    return h("a.item", { href: href("ask", { q: `Where is my ${label}?` }) }, thumbnail(object && portrait(object), ""), h(".grow", h("strong", label), h(".muted", text)));
  }
  const tidy = () => h(".card", empty("check", "Nothing is out of place", "Every object is usual for its scene."));
  return { state: [comparable, misplaced], render: () => (misplaced.length ? h(".card", misplaced.map(item)) : comparable ? tidy() : tooFewScenes()) };
}
