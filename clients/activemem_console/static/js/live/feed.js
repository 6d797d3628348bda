/** Sorts the stream of frames, poses and hypotheses into a history for each camera. */

import { subscribe } from "../core/events.js";
import { FrameHistory } from "./frame-history.js";

function placementOf(doc) {
  const placement = doc.child("placement");
  return placement && { world: placement.text("world"), worldFromCamera: placement.numbers("world-from-camera") };
}

function frameOf(frame, arrived) {
  const lens = frame.child("intrinsics");
  return {
    id: frame.id,
    camera: frame.text("camera"),
    image: frame.blob("image"),
    width: frame.number("width"),
    height: frame.number("height"),
    intrinsics: lens && Object.fromEntries(["fx", "fy", "cx", "cy"].map((name) => [name, lens.number(name)])),
    placement: placementOf(frame),
    arrived,
    found: [],
  };
}

function foundOf(hypothesis, arrived) {
  const [label, state, track] = ["label", "state", "track"].map((name) => hypothesis.text(name));
  return { label, state, track, box: hypothesis.numbers("box"), score: hypothesis.number("score"), arrived };
}

/** Returns the histories by camera name. Only the small documents stream; a picture is fetched when it is shown. */
export function followCameras(onChange, signal) {
  const histories = new Map();
  function onEvent({ gone, doc }) {
    if (gone) return;
    const camera = doc.text("camera");
    const arrived = performance.now();
    if (!histories.has(camera)) histories.set(camera, new FrameHistory());
    const recent = histories.get(camera);
    if (doc.kind === "frame") recent.addFrame(frameOf(doc, arrived));
    else if (doc.kind === "pose") recent.addPose(doc.text("frame"), placementOf(doc));
    else recent.addFound(doc.text("frame"), foundOf(doc, arrived));
    onChange(camera);
  }
  subscribe({ xpath: "/frame | /pose | /hypothesis" }, { onEvent, signal });
  return histories;
}
