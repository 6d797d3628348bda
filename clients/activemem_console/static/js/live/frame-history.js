/** One camera's recent frames with what was found in each, and the choice of which to show. */

/** The memory keeps a frame for ten seconds. */
const KEPT_MS = 8000;
/** How long newer frames wait for their boxes before the picture goes on without them. */
const PATIENCE_MS = 1000;
const SILENT_MS = 5000;

export class FrameHistory {
  #frames = [];
  /** The latest placement that is known, which may be an earlier frame's. */
  placement = null;

  /** A frame is `{id, camera, image, width, height, intrinsics, placement, arrived, found}`. */
  addFrame(frame) {
    this.#frames = [...this.#frames.filter((each) => each.arrived > frame.arrived - KEPT_MS), frame];
    this.placement = frame.placement ?? this.placement;
  }

  addPose(id, placement) {
    const frame = this.#frames.findLast((each) => each.id === id);
    // A camera on a tracked device gets two answers for a frame, and one of them may be "lost".
    this.placement = placement ?? frame?.placement ?? null;
    if (frame) frame.placement = this.placement;
  }

  /** `found` is `{label, box, score, state, track, arrived}`. */
  addFound(id, found) {
    this.#frames.findLast((each) => each.id === id)?.found.push(found);
  }

  isLive(now) {
    return this.#frames.length > 0 && now - this.#frames.at(-1).arrived < SILENT_MS;
  }

  /**
   * Boxes come after their frame, and are drawn on no other. So while they keep coming, the picture follows them and
   * lags by the agents' delay; otherwise it is the newest frame. With `track`, only that track's boxes count.
   */
  choose(now, track) {
    const newest = this.#frames.at(-1);
    const annotated = this.#frames.findLast((frame) => counted(frame, track).length);
    const boxes = annotated ? boxesOn(annotated, track) : [];
    const waiting = boxes.length > 0 && this.#frames.find((frame) => frame.arrived > annotated.found.at(-1).arrived);
    if (boxes.length && !(waiting && now - waiting.arrived > PATIENCE_MS)) return { frame: annotated, boxes };
    return { frame: newest, boxes: [] };
  }
}

const counted = (frame, track) => frame.found.filter((found) => !track || found.track === track);

function overlap([x, y, width, height], [u, v, otherWidth, otherHeight]) {
  const shared = Math.max(0, Math.min(x + width, u + otherWidth) - Math.max(x, u)) * Math.max(0, Math.min(y + height, v + otherHeight) - Math.max(y, v));
  return shared / Math.min(width * height, otherWidth * otherHeight);
}

/** The tracker and the recogniser often report the same object; the first report stands. */
export function boxesOn(frame, track) {
  const visible = counted(frame, track).filter((found) => found.state !== "lost");
  return visible.filter((found, index) => !visible.slice(0, index).some((other) => other.label === found.label && overlap(other.box, found.box) > 0.5));
}
