/** Pointing at something in the picture: a click, a dragged box, or a crosshair moved with the arrow keys. */

import { h, setStyle } from "../ui/dom.js";
import { boxStyle } from "../ui/picture.js";

const DRAG_PX = 10;
const STEPS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const clamp = (share) => Math.max(0, Math.min(0.999, share));

export class Pointer {
  #box = h(".outline.dashed.drawn", { hidden: true });
  #cross = h(".ring.drawn", { hidden: true });
  #place = [0.5, 0.5];
  #from = null;

  /** `onPick({point} | {box})` is in the frame's pixels. The stage holds still from the press until `clear`. */
  constructor(stage, onPick) {
    Object.assign(this, { stage, onPick });
    const label = "Point at an object: click, drag a box, or use the arrow keys and Enter";
    this.element = h(".pointer", { tabindex: 0, role: "application", "aria-label": label }, this.#box, this.#cross);
    this.element.addEventListener("pointerdown", (event) => this.#press(event));
    this.element.addEventListener("pointermove", (event) => this.#from && this.#drag(event));
    this.element.addEventListener("pointerup", (event) => this.#from && this.#release(event));
    this.element.addEventListener("pointercancel", () => this.clear());
    this.element.addEventListener("keydown", (event) => this.#key(event));
  }

  clear() {
    this.#from = null;
    this.#box.hidden = this.#cross.hidden = true;
    this.stage.frozen = false;
    this.stage.update();
  }

  #shares({ clientX, clientY }) {
    const { left, top, width, height } = this.element.getBoundingClientRect();
    return [clamp((clientX - left) / width), clamp((clientY - top) / height)];
  }

  #press(event) {
    if (event.button !== 0) return;
    this.element.setPointerCapture(event.pointerId);
    this.#box.hidden = this.#cross.hidden = true;
    this.#from = event;
    this.stage.frozen = true;
  }

  /** The box so far as shares of the picture, or null while it is too thin to be one. */
  #drag(event) {
    const [[x, y], [u, v]] = [this.#shares(this.#from), this.#shares(event)];
    const box = [Math.min(x, u), Math.min(y, v), Math.abs(u - x), Math.abs(v - y)];
    this.#box.hidden = Math.min(box[2] * this.element.clientWidth, box[3] * this.element.clientHeight) < DRAG_PX;
    setStyle(this.#box, boxStyle(box, 1, 1));
    return this.#box.hidden ? null : box;
  }

  #release(event) {
    const box = this.#drag(event);
    this.#from = null;
    if (!box) this.#aim(this.#shares(event));
    this.onPick(box ? { box: this.#pixels(box) } : { point: this.#pixels(this.#place) });
  }

  #key(event) {
    const step = STEPS[event.key];
    if (!step && event.key !== "Enter") return;
    event.preventDefault();
    this.#aim(this.#place.map((share, axis) => clamp(share + 0.025 * (step?.[axis] ?? 0))));
    if (step) return;
    this.stage.frozen = true;
    this.onPick({ point: this.#pixels(this.#place) });
  }

  #aim(place) {
    this.#place = place;
    this.#cross.hidden = false;
    setStyle(this.#cross, { left: `${100 * place[0]}%`, top: `${100 * place[1]}%` });
  }

  #pixels(shares) {
    const { width, height } = this.stage.shown.frame;
    return shares.map((share, index) => Math.floor(share * (index % 2 ? height : width)));
  }
}
