/** What kind of scene the memory thinks each place is, and the user's own word for it. */

import { commit, find, insert, removing, replacing } from "../core/documents.js";
import { mirror } from "../core/events.js";
import { objects } from "../core/known.js";
import { repeat } from "../core/pace.js";
import { isProvided, session } from "../core/session.js";
import { now } from "../core/time.js";
import { Doc, literal, normalLabel } from "../core/xml.js";
import { badge, button, card, form, percent, select, textInput } from "../ui/controls.js";
import { openDialog } from "../ui/dialog.js";
import { h, show } from "../ui/dom.js";
import { toast } from "../ui/toast.js";

const LEARNING_S = 300;

const ofKind = (documents, kind) => documents.filter((doc) => doc.kind === kind);
const elapsedS = (label) => (now() - label.time) / 1000;
const placeOf = (doc) => doc.text("plane") ?? doc.text("camera");
const latest = (labels) => [...new Map(labels.toSorted((a, b) => a.time - b.time).map((label) => [placeOf(label), label])).values()];

function verdicts(documents) {
  const names = new Map(ofKind(documents, "plane").map((plane) => [plane.id, plane.text("name")]));
  const taught = new Set(ofKind(documents, "scene-label").map((label) => label.text("scene")));
  // With only one scene to choose from, every place looks like it.
  const isChoice = (scene) => scene.children("chances").length > 1;
  const scenes = ofKind(documents, "scene").filter((scene) => isChoice(scene) || scene.text("labelled")).sort((a, b) => a.id.localeCompare(b.id));
  return scenes.map((scene) => ({
    name: scene.text("scene"),
    labelled: scene.text("labelled"),
    own: [scene.text("labelled"), scene.text("scene")].find((name) => taught.has(name)),
    probability: isChoice(scene) ? scene.number("probability") : null,
    place: names.get(scene.text("plane")) ?? (scenes.length > 1 ? scene.text("camera") : null),
    misplaced: scene.children("expected").filter((each) => each.text("out-of-place") === "true").map((each) => each.text("label")),
  }));
}

/** Labels go first, or the agent would record new examples for them. */
async function unlabel(scene) {
  const named = `[@scene=${literal(scene)}]`;
  for (const label of await find(`/scene-label${named}`)) await commit(removing(label.id));
  for (const { id } of await find(`/scene-example${named}`)) {
    const findings = await find(`/scene-finding[@example=${literal(id)}]`);
    await commit(...findings.map((finding) => removing(finding.id)), removing(id));
  }
}

function verdict({ name, labelled, own, probability, place, misplaced }) {
  const warning = h("p.muted", "What was learned about it is dropped. Objects and their history stay.");
  const drop = () => openDialog(`Forget the scene “${own}”?`, warning, { confirm: "Forget it", look: "danger", action: () => unlabel(own) });
  return [
    h(
      ".line",
      h("span.grow.clip", place && h("span.muted", `${place}: `), h("strong", name)),
      probability !== null && h("span.muted.small", { title: "Probability" }, percent(probability)),
      own && button(`Forget the scene ${own}`, { symbol: "trash", look: "quiet", bare: true, manages: true, onclick: drop }),
    ),
    labelled && labelled !== name && h("p.muted.small", `You called it “${labelled}”.`),
    misplaced.length > 0 && h(".row", misplaced.map((label) => badge(`${label} is out of place`, "warn"))),
  ];
}

function learning(label) {
  const end = () => commit(replacing(label.copy().set({ "duration-s": Math.max(elapsedS(label), 0.001) })));
  const text = placeOf(label) ? `Learning “${label.text("scene")}”` : `“${label.text("scene")}” waits for a taught object`;
  const title = "Until you press this, or for five minutes, whatever is seen there counts as usual";
  return h(".line.small", h("span.dot", { "data-tone": "info" }), h("span.grow", text), button("Done", { look: "quiet", changes: label, title, onclick: end }));
}

export function sceneCard(signal) {
  const [current, lessons, chooser] = [h(".verdicts"), h(".verdicts"), h(".row")];
  const documents = mirror("/scene | /scene-label | /plane[@name]", signal);
  let plane = "";

  function draw() {
    const all = documents.now ?? [];
    const judged = verdicts(all);
    show(current, judged, () => (judged.length ? judged.map(verdict) : h("p.muted", "Say what kind of place this is, and the memory learns what belongs in it.")));
    const active = latest(ofKind(all, "scene-label")).filter((label) => elapsedS(label) < (label.number("duration-s") ?? LEARNING_S));
    show(lessons, active.map((label) => label.meta("revision")), () => active.map(learning));
    const occupied = new Set((objects.now ?? []).flatMap((object) => object.anchors.map((anchor) => anchor.plane)));
    const places = ofKind(all, "plane").filter((each) => occupied.has(each.id)).map((each) => [each.id, each.text("name")]);
    if (!places.some(([id]) => id === plane)) plane = "";
    show(chooser, places, () => places.length > 0 && select("Place to label", [["", "In view"], ...places], plane, (id) => (plane = id)));
  }
  documents.watch(draw, signal);
  objects.watch(draw, signal);
  repeat(draw, 1000, signal);

  const name = textInput("Scene", { placeholder: "office desk", required: true, maxlength: 200, disabled: session.readOnly });
  async function label() {
    await insert(Doc.make("scene-label", { scene: normalLabel(name.value), plane: plane || null, "duration-s": LEARNING_S }));
    name.value = "";
    if (!isProvided("scene")) toast("Saved, but the context agent is not running to learn from it.");
  }
  const element = card("Scene", !session.readOnly && chooser, h(".stack.padded", current, lessons, form(label, h(".line", name, button("Label", { type: "submit", writes: true })))));
  element.classList.add("scene");
  return element;
}
