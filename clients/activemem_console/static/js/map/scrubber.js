/** A slider over time, on bars that show when things happened. */

import { tolerate } from "../core/api.js";
import { xquery } from "../core/documents.js";
import { clock, now } from "../core/time.js";
import { button, select } from "../ui/controls.js";
import { fill, h } from "../ui/dom.js";

const STEPS = 1000;
const BARS = 100;
const SPANS = [["", "All time"], ["600", "10 minutes"], ["3600", "1 hour"], ["86400", "1 day"], ["604800", "1 week"]];

/** Times are stored as strings of one width, so the first test is quick and spares most of the arithmetic. */
const DENSITY = `
  for $episode in $memory/episode[@m:time >= $since][$label = '' or @label = $label]
  group by $bar := floor((xs:dateTime($episode/@m:time) - xs:dateTime($since)) div xs:dayTimeDuration('PT1S') div $width)
  return concat($bar, ' ', count($episode))`;

export class Scrubber {
  #first = null;
  #last = null;
  #spanMs = null;
  #counted = [];
  #bars = h(".bars", Array.from({ length: BARS }, () => h("span")));
  #ends = h(".ends.muted.small");
  #shown = h("strong.moment");

  /** `onChange(time)` gets null for the present; `onStep(direction)` asks for the episode before or after. */
  constructor({ at, label, onChange, onStep, signal }) {
    Object.assign(this, { at, label, onChange, signal });
    this.slider = h("input", { type: "range", min: 0, max: STEPS, "aria-label": "Time", oninput: () => this.#slide() });
    this.toNow = button("Now", { onclick: () => this.choose(null) });
    const step = (text, symbol, direction) => button(text, { symbol, bare: true, onclick: () => onStep(direction) });
    const span = select("Period shown", SPANS, "", (seconds) => {
      this.#spanMs = seconds ? seconds * 1000 : null;
      this.count();
    });
    const controls = h(".row", step("Previous episode", "back", -1), step("Next episode", "next", 1), this.toNow, this.#shown, span);
    this.element = h(".scrubber", controls, h(".track", this.#bars, this.slider), this.#ends);
    this.tick();
  }

  /** Widens the range to hold a moment at which something happened. */
  include(time) {
    const moment = +new Date(time);
    this.#first = Math.min(this.#first ?? moment, moment);
    this.#last = Math.max(this.#last ?? moment, moment);
  }

  add(time) {
    this.include(time);
    this.#counted.push([+new Date(time), 1]);
  }

  /** Asks the index once; episodes that come later are added as they come. Without the index there are just no bars. */
  async count() {
    this.tick(true);
    const start = this.start;
    const widthMs = (this.end - start) / (4 * BARS);
    const variables = { since: new Date(start).toISOString().replace("Z", "000Z"), width: widthMs / 1000, label: this.label ?? "" };
    const lines = await xquery(DENSITY, variables, this.signal).catch(tolerate);
    if (!lines) return;
    this.#counted = lines.map((line) => line.split(" ").map(Number)).map(([bar, number]) => [start + (bar + 0.5) * widthMs, number]);
    this.#draw();
  }

  /** The range follows the clock only in the present, so that it holds still under the user's hand. */
  tick(force = false) {
    if (force || !this.at || !this.end) {
      // A recording played faster than real time has times that are still to come.
      this.end = Math.max(+now(), this.#last ?? 0);
      // Nothing has changed since the last episode, so the quiet time after it would only squeeze the rest.
      if (this.#last && !this.#spanMs) this.end = Math.min(this.end, this.#last + Math.max(0.1 * (this.#last - this.#first), 2000));
      const wholeMs = Math.max(this.end - (this.#first ?? this.end), 10_000) * 1.04;
      this.start = Math.floor(this.end - (this.#spanMs ?? wholeMs));
    }
    this.#draw();
  }

  choose(time) {
    this.at = time;
    this.tick();
    this.onChange(time);
  }

  #slide() {
    const share = this.slider.valueAsNumber / STEPS;
    this.choose(share === 1 ? null : new Date(this.start + share * (this.end - this.start)).toISOString());
  }

  #draw() {
    const shareOf = (time) => (time - this.start) / (this.end - this.start);
    const heights = Array(BARS).fill(0);
    for (const [time, number] of this.#counted) {
      if (time >= this.start) heights[Math.min(BARS - 1, Math.floor(shareOf(time) * BARS))] += number;
    }
    const most = Math.max(...heights);
    heights.forEach((height, bar) => (this.#bars.children[bar].style.height = height ? `${25 + 75 * (height / most)}%` : "0"));
    this.slider.value = this.at ? Math.round(shareOf(new Date(this.at)) * STEPS) : STEPS;
    this.slider.ariaValueText = this.#shown.textContent = this.at ? clock(this.at) : "The present";
    this.toNow.ariaPressed = String(!this.at);
    fill(this.#ends, [0, 0.5].map((share) => h("time", clock(this.start + share * (this.end - this.start)))), h("span", "now"));
  }
}
