/** The cameras: one large, the others small, with the guide and the pointer on the large one. */

import { download, upload } from "../core/api.js";
import { objects } from "../core/known.js";
import { repeat } from "../core/pace.js";
import { href } from "../core/router.js";
import { session } from "../core/session.js";
import { Value } from "../core/value.js";
import { correct } from "../objects/actions.js";
import { attempt, badge, button, command, empty, linkButton } from "../ui/controls.js";
import { fill, h, show, showEach } from "../ui/dom.js";
import { icon } from "../ui/icons.js";
import { followCameras } from "./feed.js";
import { guidance, Guide } from "./guide.js";
import { Pointer } from "./pointer.js";
import { Stage } from "./stage.js";
import { webcam } from "./webcam.js";

const SMALL_GAP_MS = 250;
/** Mean difference of two small pictures, of 255, beyond what a still camera's noise gives. */
const MOVED = 6;

function miniature(image) {
  const context = h("canvas", { width: 32, height: 24 }).getContext("2d");
  context.imageSmoothingQuality = "high";
  context.drawImage(image, 0, 0, 32, 24);
  return context.getImageData(0, 0, 32, 24).data;
}

function noCamera() {
  const start = button("Use this device’s camera", { symbol: "camera", look: "primary", writes: true, onclick: () => webcam.start() });
  const past = linkButton("See what was seen", href("timeline"));
  return empty("live", "No camera is on", ["Use this one, or publish a webcam, stream or video with ", command("activemem camera SOURCE")], start, past);
}

export class Viewer {
  #small = new Map();
  #stage = null;
  #pointer = null;
  #guide = new Guide();
  #sought = null;
  #main = h(".main-stage", noCamera());
  #caption = h(".caption-bar");
  #direction = h(".direction", { role: "status" });
  #strip = h(".strip");
  hint = h(".hint", { role: "status" });
  element = h(".card.viewer", h(".screen", this.#main, this.#caption, h(".notices", this.hint, this.#direction)), this.#strip);
  /** The name of the large camera. */
  camera = new Value(null);
  /** The labels that have a box on it, one a line. */
  inView = new Value("");

  /** `wanted` is the camera to show large once it sends. `onPick(target)` gets what the user points at. */
  constructor({ wanted, onPick, signal }) {
    Object.assign(this, { wanted, onPick, signal });
    this.histories = followCameras((camera) => this.#update(camera), signal);
    repeat(() => [...this.histories.keys()].forEach((camera) => this.#update(camera)), 500, signal);
    webcam.name.watch((name) => (this.wanted = name ?? this.wanted), signal);
  }

  frame() {
    return this.#stage?.shown?.frame;
  }

  seek(label) {
    this.#sought = label;
    if (this.#stage) Object.assign(this.#stage, { marked: label }).update();
  }

  /** Lets the picture run again, showing only this track if one is given. */
  follow(track) {
    if (this.#stage) this.#stage.track = track;
    this.#pointer?.clear();
  }

  focus() {
    this.#pointer?.element.focus({ preventScroll: true });
  }

  /** Whether the camera now sees something other than the frozen picture. */
  async hasMoved() {
    const { frame } = this.#stage.recent.choose(performance.now());
    const [then, now] = [this.#stage.canvas, await createImageBitmap(await download(frame.image))].map(miniature);
    return then.reduce((sum, value, index) => sum + Math.abs(value - now[index]), 0) / (0.75 * then.length) > MOVED;
  }

  #update(camera) {
    const now = performance.now();
    const live = [...this.histories].filter(([, recent]) => recent.isLive(now)).map(([name]) => name).sort();
    const busy = this.#stage?.frozen || this.#stage?.track;
    const best = [this.wanted, this.camera.now].find((name) => live.includes(name)) ?? live[0];
    if (best && best !== this.camera.now && !busy) this.#enlarge(best);
    if (camera === this.camera.now) this.#stage.update();
    const others = live.filter((name) => name !== this.camera.now);
    showEach(this.#strip, others, (name) => name, (name) => this.#smallStage(name));
    if (others.includes(camera)) this.#small.get(camera).update();
    const boxes = live.includes(this.camera.now) ? (this.#stage.shown?.boxes ?? []) : [];
    this.inView.set(boxes.filter((found) => found.state !== "inferred").map((found) => found.label).sort().join("\n"));
    const state = !live.includes(this.camera.now) ? ["No signal", "warn"] : this.#stage.frozen ? ["Held", "info"] : ["Live", "good"];
    show(this.#caption, [this.camera.now, state], () => this.camera.now && [h("strong.clip", this.camera.now), badge(...state)]);
  }

  #enlarge(camera) {
    const onBox = ({ label, box }, { bytes }) =>
      attempt(async () => {
        const sha256 = await upload(bytes, { fleeting: true });
        // A second click during the upload must not open a second dialog.
        if (!document.querySelector("dialog[open]")) correct({ label, picture: { sha256, box }, bytes });
      });
    const stage = new Stage(this.histories.get(camera), { gapMs: 20, onBox, onDraw: (shown) => stage === this.#stage && this.#direct(shown), signal: this.signal });
    this.#stage = Object.assign(stage, { marked: this.#sought });
    this.#pointer = session.readOnly ? null : new Pointer(stage, this.onPick);
    stage.sheet.append(this.#pointer?.element ?? "", this.#guide.element);
    fill(this.#main, stage.element);
    this.camera.set(camera);
  }

  #smallStage(camera) {
    const stage = new Stage(this.histories.get(camera), { gapMs: SMALL_GAP_MS, signal: this.signal });
    this.#small.set(camera, stage);
    const choose = () => {
      this.wanted = camera;
      this.#update(camera);
    };
    return h("button.small-stage", { type: "button", "aria-label": `Show ${camera}`, onclick: choose }, stage.element, h("figcaption", camera));
  }

  #direct(shown) {
    const label = this.#sought;
    const anchors = objects.now?.find((object) => object.label === label)?.anchors ?? [];
    const advice = label ? guidance(label, anchors, shown, shown.frame.placement ?? this.#stage.recent.placement) : {};
    this.#guide.draw(label, advice, shown.frame);
    show(this.#direction, advice.text ?? "", () => advice.text && [icon("target"), h("span", advice.text)]);
  }
}
