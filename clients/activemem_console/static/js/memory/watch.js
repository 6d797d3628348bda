/** Events as they happen, through an XPath. */

import { subscribe } from "../core/events.js";
import { repeat } from "../core/pace.js";
import { go, href } from "../core/router.js";
import { clock, now } from "../core/time.js";
import { badge, button, count, empty, failure, form, textInput } from "../ui/controls.js";
import { openDialog } from "../ui/dialog.js";
import { fill, h } from "../ui/dom.js";
import { documentBody } from "./document.js";
import { gist } from "./markup.js";

const KEPT = 200;
const LASTING = "/*[not(@m:fleeting)]";
const EXAMPLES = [LASTING, "/episode", "/hypothesis[@score > 0.8]", "/frame"];
const TONES = { insert: "good", replace: "info", remove: "error", leave: "warn" };

function row({ action, kind, doc, revision, id, received, gap }) {
  if (gap) {
    return h(".item.event", h("time.muted.small", clock(received)), badge("gap", "warn"), h("span.grow.clip", { title: gap.detail }, gap.detail));
  }
  return h(
    "button.item.event",
    { type: "button", disabled: !doc, onclick: () => openDialog(kind, documentBody(doc), { wide: true }) },
    h("time.muted.small", clock(received)),
    badge(action, TONES[action]),
    h("strong", kind ?? "erased"),
    h("span.grow.clip.muted", doc ? gist(doc) : id),
    h("span.muted.small", revision ? `#${revision}` : "fleeting"),
  );
}

export function watchTab({ xpath = LASTING }, signal) {
  const log = h(".log", { role: "log", "aria-live": "off" });
  const tally = h("span.muted.grow", "Connecting");
  const watching = new AbortController();
  let arrived = [];
  let total = 0;
  let paused = false;

  function flush() {
    if (paused || !arrived.length) return;
    log.querySelector(".empty")?.remove();
    log.prepend(...arrived.reverse().map(row));
    while (log.children.length > KEPT) log.lastChild.remove();
    arrived = [];
    tally.textContent = count(total, "event") + (total > KEPT ? `, of which the last ${KEPT} are shown` : "");
  }

  function add(entry) {
    if (arrived.push({ ...entry, received: now() }) > KEPT) arrived.shift();
  }

  subscribe({ xpath }, {
    signal: AbortSignal.any([signal, watching.signal]),
    resume: true,
    onReady() {
      if (log.querySelector(".event") || arrived.length) return;
      tally.textContent = "Watching";
      fill(log, empty("eye", "Nothing yet", "Each change that matches appears here as it happens."));
    },
    onEvent(event) {
      total++;
      add(event);
    },
    onGap(gap) {
      if (gap.reason === "trimmed" || xpath !== LASTING) add({ gap });
    },
    onProblem(problem) {
      if (problem.status >= 500) return;
      watching.abort();
      tally.textContent = "Not watching";
      fill(log, failure(problem));
    },
  });
  repeat(flush, 250, signal);

  const filter = textInput("XPath", { value: xpath, class: "mono" });
  const hold = button("Pause", { "aria-pressed": "false", onclick: () => (hold.ariaPressed = String((paused = !paused))) });
  return [
    form(() => go("memory", { tab: "watch", xpath: filter.value.trim() }), h(".line", filter, button("Watch", { type: "submit", look: "primary" }))),
    h(".row", EXAMPLES.map((example) => h("a.chip.mono", { href: href("memory", { tab: "watch", xpath: example }) }, example))),
    h(".card.results", h("header", tally, hold), log),
  ];
}
