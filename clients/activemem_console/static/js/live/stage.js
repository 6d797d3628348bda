/** A camera's picture, with the boxes that belong to that very frame. */

import { download } from "../core/api.js";
import { coalesced } from "../core/pace.js";
import { session } from "../core/session.js";
import { colourOf } from "../ui/colour.js";
import { percent } from "../ui/controls.js";
import { h, setStyle } from "../ui/dom.js";
import { boxStyle } from "../ui/picture.js";
import { boxesOn } from "./frame-history.js";

export class Stage {
  #boxes = new Map();
  canvas = h("canvas");
  sheet = h(".sheet", { hidden: true }, this.canvas);
  element = h(".fit", this.sheet);

  /** What is on show: the frame, its boxes and its picture's bytes. */
  shown = null;
  frozen = false;
  /** Draw only this track's box. */
  track = null;
  /** A label whose boxes stand out. */
  marked = null;

  /** `onBox(found, shown)` makes the boxes buttons; `onDraw(shown)` is called after each drawing. */
  constructor(recent, { gapMs, onBox, onDraw, signal }) {
    Object.assign(this, { recent, onBox, onDraw, signal });
    this.update = coalesced(() => this.#update(), gapMs, signal);
  }

  async #update() {
    if (this.frozen || document.hidden) return;
    const { frame } = this.recent.choose(performance.now(), this.track);
    if (!frame || frame.unreadable) return;
    let bytes = this.shown?.bytes;
    if (frame.image !== this.shown?.frame.image) {
      let image;
      try {
        bytes = await download(frame.image);
        image = await createImageBitmap(bytes);
      } catch {
        frame.unreadable = true;
        return;
      }
      if (this.frozen || this.signal.aborted) return;
      this.#paint(image);
    }
    // A frame's boxes come one by one, the rest of them while its picture loads.
    this.shown = { frame, boxes: boxesOn(frame, this.track), bytes };
    this.#drawBoxes();
    this.onDraw?.(this.shown);
  }

  #paint(image) {
    if (this.sheet.hidden || this.canvas.width !== image.width || this.canvas.height !== image.height) {
      Object.assign(this.canvas, { width: image.width, height: image.height });
      setStyle(this.sheet, { "--aspect": image.width / image.height });
      this.sheet.hidden = false;
    }
    this.canvas.getContext("2d").drawImage(image, 0, 0);
    image.close();
  }

  /** An object keeps its element from frame to frame, so that it can be clicked and focused while it moves. */
  #drawBoxes() {
    const { frame, boxes } = this.shown;
    const unused = new Map(this.#boxes);
    for (const found of boxes) {
      const key = `${boxes.filter((other) => other.label === found.label).indexOf(found)} ${found.label}`;
      if (!unused.delete(key)) this.#boxes.set(key, this.#newBox(found.label));
      const entry = Object.assign(this.#boxes.get(key), { found });
      setStyle(entry.element, boxStyle(found.box, frame.width, frame.height));
      entry.score.textContent = found.state === "inferred" ? "hidden" : percent(found.score);
      entry.element.classList.toggle("dashed", found.state === "inferred");
      entry.element.classList.toggle("marked", found.label === this.marked);
      entry.element.classList.toggle("inside", found.box[1] < 0.06 * frame.height);
      entry.element.classList.toggle("right", found.box[0] > 0.75 * frame.width);
    }
    for (const [key, { element }] of unused) {
      element.remove();
      this.#boxes.delete(key);
    }
  }

  #newBox(label) {
    const entry = { score: h("span.score") };
    const tag = this.onBox && h("button.tag", { type: "button", disabled: session.readOnly, title: `Not the ${label}? Correct it`, onclick: () => this.onBox(entry.found, this.shown) }, h("span.clip", label), entry.score);
    entry.element = this.sheet.appendChild(h(".outline.box", { "data-label": label, style: { "--colour": colourOf(label) } }, tag));
    return entry;
  }
}
