/** The taught objects, and one object with its views. */

import { get } from "../core/api.js";
import { mirror } from "../core/events.js";
import { objects } from "../core/known.js";
import { href } from "../core/router.js";
import { literal } from "../core/xml.js";
import { badge, button, card, count, empty, heading, linkButton, waiting } from "../ui/controls.js";
import { openDialog } from "../ui/dialog.js";
import { h, show, showEach } from "../ui/dom.js";
import { picture, thumbnail } from "../ui/picture.js";
import { dropView, forget, rename, undoCorrection } from "./actions.js";
import { appearance, portrait, summary } from "./summary.js";
import { untaughtCard } from "./untaught.js";

const teachLink = (text, label) => linkButton(text, href("live", { teach: 1, label }), { symbol: "plus", look: "primary" });

function tile(object) {
  return h(
    "a.card.tile",
    { href: href("objects", { label: object.label }) },
    picture(portrait(object), "", { aspect: 4 / 3, margin: 1.4, size: 480 }),
    h(".padded", h(".line", h("strong.grow.clip", object.label), h("span.muted.small", count(object.views, "view"))), summary(object)),
  );
}

function gallery(signal) {
  const tiles = h(".tiles");
  const note = h("div");
  objects.watch((all) => {
    showEach(tiles, all ?? [], appearance, tile);
    const advice = "Show something to a camera, point at it and give it a name. It takes a few seconds.";
    show(note, all?.length, () => (!all ? waiting() : !all.length && h(".card", empty("object", "No objects yet", advice, teachLink("Teach the first one")))));
  }, signal);
  return h(".page", heading("Objects", "What the memory has been taught.", teachLink("Teach an object")), note, tiles, untaughtCard(signal));
}

const sourceOf = (view) => ({ sha256: view.blob("image"), box: view.numbers("box") });

async function drop(view) {
  const { label, views, dropped } = await get("/v1/views", { label: view.text("label"), without: view.id });
  const more = dropped.slice(1);
  const last = views.every((each) => each.origin === "correction");
  const body = [
    picture(sourceOf(view), "The view", { aspect: 16 / 9 }),
    more.length > 0 && [
      h("p", `${count(more.length, "self-taught view")} will go too, as no other view vouches for ${more.length > 1 ? "them" : "it"}:`),
      h(".views", more.map((each) => h("figure.view", thumbnail(each, "A view that goes too")))),
    ],
    h("p.muted", last ? "With no view left, the object will not be recognised." : `The object is learned again without ${more.length ? "them" : "it"}.`),
  ];
  openDialog(more.length ? `Drop ${more.length + 1} views?` : "Drop this view?", body, {
    confirm: more.length ? "Drop them" : "Drop it",
    look: "danger",
    action: () => dropView(label, view.id),
  });
}

function taughtView(view) {
  return h(
    "figure.view",
    thumbnail(sourceOf(view), `A view of the ${view.text("label")}`),
    view.text("origin") === "track" && h("figcaption", "Self-taught"),
    button("Drop this view", { symbol: "trash", bare: true, changes: view, onclick: () => drop(view) }),
  );
}

function correction(made) {
  const actual = made.text("actual");
  const undo = () =>
    openDialog("Undo this correction?", [picture(sourceOf(made), "What was corrected", { aspect: 16 / 9 }), h("p.muted", `It may be taken for the ${made.text("label")} again.`, made.text("anchor") && " Its stay returns to the history.", actual && ` The view of the ${actual} that this taught goes.`)], {
      confirm: "Undo it",
      action: () => undoCorrection(made.text("label"), made.id),
    });
  return h(
    "figure.view",
    thumbnail(sourceOf(made), `Not the ${made.text("label")}`),
    actual && h("figcaption", actual),
    button("Undo this correction", { symbol: "back", bare: true, changes: made, onclick: undo }),
  );
}

function one(label, signal) {
  const state = h(".row");
  const views = h(".views.padded");
  objects.watch((all) => {
    const object = all?.find((each) => each.label === label);
    const learned = () => (object.ready ? badge("Can be recognised", "good") : badge(object.views ? "Learning" : "Not taught", "info"));
    show(state, object ? appearance(object) : !all, () => (object ? [learned(), summary(object)] : all && badge("Not known")));
  }, signal);
  mirror(`/view[@label=${literal(label)}]`, signal).watch((all) => {
    const items = all?.length === 0 ? [null] : (all ?? []);
    showEach(views, items, (view) => view?.id ?? "", (view) => (view ? taughtView(view) : empty("picture", "No views", "Add some, and the memory will recognise it.")));
  }, signal);
  const corrections = h("div");
  mirror(`/correction[@label=${literal(label)}]`, signal).watch((all) => {
    show(corrections, all?.map((each) => each.id).join(), () => all?.length > 0 && card("Mistaken for it", null, h(".views.padded", all.map(correction))));
  }, signal);
  return h(
    ".page",
    h(".row", linkButton("All objects", href("objects"), { symbol: "back", look: "quiet" })),
    heading(
      label,
      null,
      linkButton("Where is it?", href("ask", { q: label }), { symbol: "search" }),
      linkButton("History", href("timeline", { label }), { symbol: "clock" }),
      button("Rename", { symbol: "edit", writes: true, onclick: () => rename(label) }),
      button("Forget", { symbol: "trash", manages: true, onclick: () => forget(label) }),
    ),
    state,
    card("Taught views", teachLink("Add views", label), views),
    corrections,
  );
}

export const objectsView = ({ label }, signal) => (label ? one(label, signal) : gallery(signal));
