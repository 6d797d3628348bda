/** All the sub-scenes side by side, with the anchors of one moment. */

import { commit, read, replacing } from "../core/documents.js";
import { objects } from "../core/known.js";
import { href } from "../core/router.js";
import { normalLabel } from "../core/xml.js";
import { button, empty, linkButton, textInput } from "../ui/controls.js";
import { openDialog } from "../ui/dialog.js";
import { h, showEach } from "../ui/dom.js";
import { cameraSurface, holds, SurfaceMap } from "./surface.js";

function nameIt(surface) {
  const name = textInput("Name", { value: surface.name, placeholder: "desk", required: true, maxlength: 200, autofocus: true });
  async function save() {
    const plane = await read(surface.id);
    await commit({ ...replacing(plane.set({ name: normalLabel(name.value) })), if_revision: Number(plane.meta("revision")) });
  }
  openDialog("Name this place", [h("p.muted", "Answers will use the name, and you can ask what is on it."), name], { confirm: "Save", action: save });
}

function advice(past) {
  if (past) return empty("clock", "Nothing had been seen by then", "Move the slider to the right.");
  return empty("map", "No map yet", "The map grows as a camera looks around, and taught objects are pinned on it.", linkButton("Go to Live", href("live")));
}

export class Places {
  #maps = new Map();
  element = h(".places");

  draw(mosaics, anchors, { marked, past }) {
    const loose = Map.groupBy(anchors.filter((anchor) => !mosaics.some((surface) => holds(surface, anchor))), (anchor) => anchor.camera);
    // Bare walls go last. The present decides, so that the order holds while the time is scrubbed.
    const present = (objects.now ?? []).flatMap((object) => object.anchors);
    const { used = [], bare = [] } = Object.groupBy(mosaics, (surface) => (surface.name || present.some((anchor) => holds(surface, anchor)) ? "used" : "bare"));
    const surfaces = [...used, ...[...loose].map(([camera, its]) => cameraSurface(camera, its)).filter(Boolean), ...bare];
    this.#maps = new Map(surfaces.map(({ id }) => [id, this.#maps.get(id) ?? new SurfaceMap()]));
    const items = surfaces.length ? surfaces : [null];
    showEach(this.element, items, (surface) => (surface ? [surface.id, surface.name] : past), (surface) => (surface ? this.#panel(surface) : advice(past)));
    for (const surface of surfaces) this.#maps.get(surface.id).draw(surface, anchors, marked);
  }

  #panel(surface) {
    const title = surface.anchors ? `Seen by “${surface.camera}”` : (surface.name ?? "Unnamed place");
    const rename = !surface.anchors && button("Name this place", { symbol: "edit", look: "quiet", bare: true, writes: true, onclick: () => nameIt(surface) });
    return h("section.place", { "aria-label": title }, h("header.line", h("h2.clip", title), rename), this.#maps.get(surface.id).element);
  }
}
