/** The panel that teaches an object: name it, point at it, judge its views. */

import { isProvided, session, status } from "../core/session.js";
import { normalLabel } from "../core/xml.js";
import { labelInput } from "../objects/actions.js";
import { listenFor } from "../speech/talk.js";
import { colourOf } from "../ui/colour.js";
import { attempt, button, card, command, count, failure, form, READ_ONLY, waiting } from "../ui/controls.js";
import { h, show, showEach } from "../ui/dom.js";
import { picture } from "../ui/picture.js";
import { Lesson } from "./lesson.js";

const WANTED_VIEWS = 5;
/** After this the agent may no longer have the frame that was pointed at, and the camera may have moved. */
const FRAME_LIFE_MS = 7000;

const step = (number, title, ...body) => h("li.step", h("span.step-number", number), h(".stack.grow", h("h3", title), body));

export class Teacher {
  #lesson = null;
  #picked = null;
  #stale = false;
  #earlier = 0;
  #advice = h("p.muted", { role: "status" });
  #progress = h(".stack");
  #proposals = h(".proposals");
  #trouble = h(".stack");
  #note = h(".stack");

  /** `viewer` gives the frame on show and takes the track to draw. `onDone(label)` gets the label if it was taught. */
  constructor({ label, viewer, onDone, signal }) {
    Object.assign(this, { viewer, onDone });
    const [name, known] = labelInput("Name", { value: label, placeholder: "cup", required: true, disabled: session.readOnly, enterkeyhint: "next" });
    this.name = name;
    name.addEventListener("input", () => this.#draw());
    this.next = button("Next", { type: "submit", writes: true });
    this.middle = button("Propose a box", { symbol: "frame", writes: true, title: "For the object in the middle of the picture", onclick: () => this.pick({}) });
    this.finish = button("Finish", { symbol: "check", look: "primary", onclick: () => this.#close() });
    this.steps = [
      step(1, "Name it", form(() => this.#named(), h(".line", name, known, this.next))),
      step(2, "Point at it", this.#advice, h(".row", this.middle)),
      step(3, "Keep the good views", this.#progress, this.#note, this.#proposals),
    ];
    const close = button("Close", { symbol: "close", look: "quiet", bare: true, onclick: () => this.#close() });
    this.element = card("Teach an object", close, h(".steps", this.#trouble, h("ol", this.steps)), h("footer", this.finish));
    this.element.classList.add("teach");
    status.watch(() => this.#draw(), signal);
    signal.addEventListener("abort", () => this.#lesson?.end());
    addEventListener("pagehide", () => this.#lesson?.end(), { signal });
    addEventListener("keydown", (event) => this.#key(event), { signal });
    listenFor(() => this.#commands(), (heard) => !this.#lesson && this.#say(heard), signal);
  }

  /** The user pointed at the frame on show. */
  async pick(target) {
    const frame = this.viewer.frame();
    if (!frame) return;
    this.#picked = { frame, target };
    if (this.name.value.trim()) await this.#begin();
    else this.name.focus();
    this.#draw();
  }

  async #named() {
    if (this.#picked && performance.now() - this.#picked.frame.arrived > FRAME_LIFE_MS && (await this.viewer.hasMoved())) {
      this.#picked = null;
      this.#stale = true;
      this.viewer.follow(null);
    }
    if (this.#picked) await this.#begin();
    else this.viewer.focus();
    this.#draw();
  }

  async #begin() {
    const { frame, target } = this.#picked;
    const before = this.#lesson;
    const lesson = new Lesson(normalLabel(this.name.value), () => this.#draw());
    this.#earlier = before?.label === lesson.label ? this.#earlier + before.accepted : 0;
    [this.#lesson, this.#picked, this.#stale] = [lesson, null, false];
    this.viewer.follow(lesson.id);
    this.viewer.focus();
    try {
      await before?.end();
      await lesson.begin(frame, { ...target, views: Math.max(1, WANTED_VIEWS - this.#earlier) });
    } catch (error) {
      this.#lesson = null;
      this.viewer.follow(null);
      throw error;
    }
  }

  get #accepted() {
    return this.#earlier + (this.#lesson?.accepted ?? 0);
  }

  #close() {
    this.onDone(this.#accepted > 0 ? this.#lesson?.label : null);
  }

  #judge(accept) {
    const [first] = this.#lesson?.waiting ?? [];
    return first && this.#lesson.judge(first, accept);
  }

  #key(event) {
    if (event.ctrlKey || event.metaKey || event.altKey || event.repeat || event.target.closest("dialog")) return;
    if (event.key === "Escape") this.#close();
    else if (["a", "r"].includes(event.key) && event.target.type !== "text") attempt(() => this.#judge(event.key === "a"));
  }

  #commands() {
    const always = [["cancel", () => this.#close()], ["propose a box", () => this.pick({})]];
    if (!this.#lesson) return [...always, ["{label}", (label) => this.#say(label)]];
    const verdicts = [["accept", true], ["yes", true], ["reject", false], ["no", false]];
    return [...always, ["finish", () => this.#close()], ...verdicts.map(([word, accept]) => [word, () => this.#judge(accept)])];
  }

  #say(label) {
    this.name.value = normalLabel(label);
    this.name.focus();
    this.#draw();
    return true;
  }

  #proposal(proposal) {
    const source = { sha256: proposal.blob("image"), box: proposal.numbers("box") };
    const verdict = (text, accept, options) => button(text, { ...options, title: `Key: ${text[0]}`, onclick: () => this.#lesson.judge(proposal, accept) });
    return h(
      ".proposal",
      picture(source, "A proposed view", { aspect: 1, margin: 1.35, size: 320, outline: colourOf(proposal.text("label")) }),
      h(".stack.grow", verdict("Accept", true, { symbol: "check", look: "primary" }), verdict("Reject", false, { symbol: "close" })),
    );
  }

  #pointingAdvice() {
    if (!this.viewer.frame()) return "First turn a camera on.";
    if (this.#picked) return "Got it. Now give it a name.";
    if (this.#stale) return "The camera has moved meanwhile. Point at it once more.";
    if (this.#lesson) return "Wrong box? Drag a better one.";
    return "Click it in the picture, or drag a box around it. Or hold it in the middle, and:";
  }

  #draw() {
    const lesson = this.#lesson;
    const accepted = this.#accepted;
    const enough = accepted >= WANTED_VIEWS;
    const current = lesson ? 2 : this.name.value.trim() && !this.#picked ? 1 : 0;
    this.steps.forEach((each, index) => (each.ariaCurrent = index === current ? "step" : null));
    this.element.classList.toggle("begun", Boolean(lesson));
    this.name.readOnly = accepted > 0 || Boolean(lesson?.waiting.length);
    this.next.hidden = this.middle.hidden = Boolean(lesson);
    this.middle.disabled = session.readOnly || !this.viewer.frame();
    this.finish.disabled = accepted === 0 || lesson?.unsettled;
    const advice = this.#pointingAdvice();
    show(this.#advice, advice, () => advice);

    const absent = !isProvided("view-proposal");
    show(this.#trouble, absent, () => [
      session.readOnly && failure({ message: `${READ_ONLY}.` }),
      absent && failure({ message: ["The teaching agent is not running. Start it with ", command("activemem agent teaching")] }),
    ]);
    const amount = enough ? `${count(accepted, "view")}: that is enough.` : `${accepted} of ${WANTED_VIEWS} views${accepted ? ": enough to start with." : ""}`;
    show(this.#progress, amount, () => [h(".pips", Array.from({ length: WANTED_VIEWS }, (_, index) => h(index < accepted ? "span.full" : "span"))), h("p.small", amount)]);
    const message = lesson?.gone ? "This lesson has ended. Point at the object to go on." : lesson?.doc?.text("message");
    const failed = lesson?.doc?.text("state") === "failed";
    show(this.#note, [Boolean(lesson), message], () => lesson && (failed ? failure({ message }) : message ? h("p.muted", { role: "status" }, message) : waiting("Finding its outline")));
    const first = this.#proposals.firstChild;
    showEach(this.#proposals, lesson?.waiting ?? [], (proposal) => proposal.id, (proposal) => this.#proposal(proposal));
    if (!first) this.#proposals.firstChild?.scrollIntoView({ block: "nearest" });
  }
}
