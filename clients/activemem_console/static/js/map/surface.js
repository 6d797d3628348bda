/** A sub-scene's picture with anchors pinned on it. */

import { find } from "../core/documents.js";
import { applyHomography, centre, into } from "../core/geometry.js";
import { href } from "../core/router.js";
import { colourOf } from "../ui/colour.js";
import { fill, h, setStyle } from "../ui/dom.js";
import { bitmap } from "../ui/picture.js";

export const SURFACES = "/plane | /mosaic";

/** Joins each mosaic with its plane, largest first. */
export function surfacesOf(documents) {
  const planes = documents.filter((doc) => doc.kind === "plane").sort((a, b) => b.number("area-m2") - a.number("area-m2") || a.id.localeCompare(b.id));
  return planes.flatMap((plane) => {
    const mosaic = documents.find((doc) => doc.kind === "mosaic" && doc.text("plane") === plane.id);
    if (!mosaic) return [];
    return {
      id: plane.id,
      name: plane.text("name"),
      camera: plane.text("camera"),
      worldFromPlane: plane.numbers("world-from-plane"),
      pixelFromPlane: mosaic.numbers("pixel-from-plane"),
      size: [mosaic.number("width"), mosaic.number("height")],
      image: mosaic.blob("image"),
    };
  });
}

export const findSurfaces = async (signal) => surfacesOf(await find(SURFACES, {}, signal));

/** Stands in for a mosaic where a camera has none: its latest picture of any of these anchors. */
export function cameraSurface(camera, anchors) {
  const latest = anchors.filter((anchor) => anchor.picture).sort((a, b) => b.last_seen.localeCompare(a.last_seen))[0];
  return latest && { id: `camera:${camera}`, camera, image: latest.picture.sha256, anchors: anchors.map((anchor) => anchor.id) };
}

export function holds(surface, anchor) {
  if (surface.anchors) return surface.anchors.includes(anchor.id);
  if (surface.worldFromPlane) return anchor.plane === surface.id && Boolean(anchor.position);
  return !anchor.position && anchor.camera === surface.camera && Boolean(anchor.picture?.box);
}

function pixelOf(surface, anchor) {
  const point = surface.worldFromPlane ? into(surface.worldFromPlane, anchor.position) : anchor.picture?.box && centre(anchor.picture.box);
  return point && surface.pixelFromPlane ? applyHomography(surface.pixelFromPlane, point) : point;
}

export class SurfaceMap {
  #canvas = h("canvas");
  #pins = new Map();
  #image = null;
  #latest = null;
  #sheet = h(".sheet", this.#canvas);
  element = h(".fit", this.#sheet);

  /** Pins keep their elements, so they glide when the time is scrubbed. `marked` is a label to stand out. */
  async draw(surface, anchors, marked) {
    const request = (this.#latest = {});
    if (surface.image !== this.#image) {
      const image = await bitmap(surface.image).catch(() => null);
      if (request !== this.#latest) return;
      const [width, height] = image ? [image.width, image.height] : (surface.size ?? [640, 480]);
      Object.assign(this.#canvas, { width, height });
      if (image) this.#canvas.getContext("2d").drawImage(image, 0, 0);
      this.#image = image && surface.image;
      setStyle(this.#sheet, { "--aspect": width / height });
    }
    const placed = anchors.map((anchor) => [anchor, holds(surface, anchor) && pixelOf(surface, anchor)]).filter(([, pixel]) => pixel);
    for (const [id, pin] of this.#pins) {
      if (!placed.some(([anchor]) => anchor.id === id)) this.#pins.delete(id) && pin.remove();
    }
    const { width, height } = this.#canvas;
    // A name goes below its pin at the top edge, and where it would cover another.
    const above = [];
    for (const [anchor, [x, y]] of placed.sort(([, a], [, b]) => a[1] - b[1])) {
      const below = y < 0.12 * height || above.some(([u, v]) => Math.abs(u - x) < 0.2 * width && y - v < 0.2 * height);
      if (!below) above.push([x, y]);
      this.#pin(anchor, [x, y], marked).classList.toggle("below", below);
    }
  }

  #pin({ id, label, state }, [x, y], marked) {
    if (!this.#pins.has(id)) this.#pins.set(id, this.#sheet.appendChild(h("a.pin")));
    const pin = this.#pins.get(id);
    const share = (value, whole) => `${Math.max(2, Math.min(98, (100 * value) / whole))}%`;
    setStyle(pin, { left: share(x, this.#canvas.width), top: share(y, this.#canvas.height), "--colour": colourOf(label) });
    pin.href = href("ask", { q: label });
    pin.classList.toggle("gone", state === "removed");
    pin.classList.toggle("marked", label === marked);
    const text = state === "removed" ? `${label} (gone)` : label;
    if (pin.textContent !== text) fill(pin, h("span.clip", text));
    return pin;
  }
}
