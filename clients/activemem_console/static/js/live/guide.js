/** Leads the user to an object: its box if it is seen, else its last place, else an arrow toward that. */

import { centre, locate } from "../core/geometry.js";
import { ago } from "../core/time.js";
import { colourOf } from "../ui/colour.js";
import { h, setStyle } from "../ui/dom.js";
import { icon } from "../ui/icons.js";

const DIRECTIONS = ["right", "down and right", "down", "down and left", "left", "up and left", "up", "up and right"];
/** Of the picture, from its middle. */
const ARROW_RADIUS = 0.38;
/** The score from which a box is vouched for. */
const SURE = 0.75;

/** `{text}`, with a `pixel` to ring or an `angle` to point along. */
export function guidance(label, anchors, { frame, boxes }, placement) {
  const scores = boxes.filter((found) => found.label === label && found.state !== "inferred").map((found) => found.score);
  if (scores.length) return { text: Math.max(...scores) >= SURE ? `There is the ${label}` : `That may be the ${label}` };
  const [anchor] = anchors;
  if (!anchor) return { text: `The ${label} has not been seen yet. Look around` };
  const last = anchor.state === "removed" ? `The ${label} is gone. It was here` : `The ${label} was last seen here`;
  if (anchor.position && frame.intrinsics && placement?.world === anchor.world) {
    const { pixel, angle } = locate(anchor.position, placement.worldFromCamera, frame.intrinsics, frame.width, frame.height);
    if (pixel) return { text: last, pixel };
    const direction = DIRECTIONS.at(Math.round(angle / (Math.PI / 4)));
    return { text: `Look ${direction} for ${anchor.state === "removed" ? `where the ${label} was` : `the ${label}`}`, angle };
  }
  if (!anchor.position && anchor.camera === frame.camera && anchor.picture?.box) return { text: `${last}, unless the camera has moved`, pixel: centre(anchor.picture.box) };
  return { text: `The ${label} was last seen by “${anchor.camera}”, ${ago(anchor.last_seen)}` };
}

export class Guide {
  #ring = h(".ring", { hidden: true });
  #arrow = h(".arrow", { hidden: true }, icon("arrow"));
  element = h(".guide", this.#ring, this.#arrow);

  draw(label, { pixel, angle } = {}, frame) {
    this.#ring.hidden = !pixel;
    this.#arrow.hidden = angle === undefined;
    if (label) setStyle(this.element, { "--colour": colourOf(label) });
    if (pixel) setStyle(this.#ring, { left: `${(100 * pixel[0]) / frame.width}%`, top: `${(100 * pixel[1]) / frame.height}%` });
    if (angle !== undefined) {
      const along = (share) => `${50 + 100 * ARROW_RADIUS * share}%`;
      setStyle(this.#arrow, { left: along(Math.cos(angle)), top: along(Math.sin(angle)), rotate: `${angle}rad` });
    }
  }
}
