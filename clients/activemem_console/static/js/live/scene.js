/** What kind of scene the memory thinks this is, and the user's own word for it. */

import { insert } from "../core/documents.js";
import { mirror } from "../core/events.js";
import { isRunning, session } from "../core/session.js";
import { Doc, normalLabel } from "../core/xml.js";
import { badge, button, card, form, meter, percent, textInput } from "../ui/controls.js";
import { h, show } from "../ui/dom.js";
import { toast } from "../ui/toast.js";

const MOST_SCENES = 3;

function verdicts(documents) {
  const places = new Map(documents.filter((doc) => doc.kind === "plane").map((plane) => [plane.id, plane.text("name")]));
  const scenes = documents.filter((doc) => doc.kind === "scene").sort((a, b) => b.meta("revision") - a.meta("revision"));
  return scenes.slice(0, MOST_SCENES).map((scene) => ({
    name: scene.text("scene"),
    probability: scene.number("probability"),
    place: places.get(scene.text("plane")) ?? (scenes.length > 1 ? scene.text("camera") : null),
    misplaced: scene.children("expected").filter((each) => each.text("out-of-place") === "true").map((each) => each.text("label")),
  }));
}

function verdict({ name, probability, place, misplaced }) {
  return [
    h(".line", h("span.grow.clip", h("strong", name), place && h("span.muted", ` · ${place}`)), meter(probability, "Probability"), h("span.small", percent(probability))),
    misplaced.length > 0 && h(".row", misplaced.map((label) => badge(`${label} is out of place`, "warn"))),
  ];
}

export function sceneCard(signal) {
  const current = h(".stack");
  mirror("/scene | /plane[@name]", signal).watch((documents) => {
    const all = verdicts(documents ?? []);
    show(current, all, () => (all.length ? all.map(verdict) : h("p.muted", "Say what kind of place this is, and the memory learns what belongs in it.")));
  }, signal);
  const name = textInput("Scene", { placeholder: "office desk", required: true, maxlength: 200, disabled: session.readOnly });
  async function label() {
    const scene = normalLabel(name.value);
    await insert(Doc.make("scene-label", { scene }));
    name.value = "";
    toast(isRunning("context") ? `Learning what belongs in “${scene}” for the next five minutes.` : "Saved, but the context agent is not running to learn from it.");
  }
  const element = card("Scene", null, h(".stack.padded", current, form(label, h(".line", name, button("Label", { type: "submit", writes: true })))));
  element.classList.add("scene");
  return element;
}
