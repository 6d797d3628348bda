/** Answers a typed or spoken question. */

import { link } from "../core/api.js";
import { subscribe } from "../core/events.js";
import { labels, objects } from "../core/known.js";
import { coalesced } from "../core/pace.js";
import { href } from "../core/router.js";
import { now } from "../core/time.js";
import { empty, failure, heading, linkButton, waiting } from "../ui/controls.js";
import { h, show } from "../ui/dom.js";
import { misplacedAnswer, usualAnswer } from "./context.js";
import { episodesAnswer, placeAnswer } from "./lists.js";
import { parseQuestion } from "./question.js";
import { whereAnswer } from "./where.js";

const chip = (q) => h("a.chip", { href: href("ask", { q }) }, q);

function examples(title = "Ask the memory") {
  const [first, ...others] = labels();
  if (!first) {
    const teach = linkButton("Teach an object", href("live", { teach: 1 }), { symbol: "plus", look: "primary" });
    return h(".card", empty("ask", "Nothing to ask about yet", "Teach the memory an object. Then ask where it is, and what happened to it.", teach));
  }
  const questions = [
    ...[first, ...others.slice(0, 3)].map((label) => `Where is my ${label}?`),
    `Where was the ${first} 10 minutes ago?`,
    `What happened to the ${first}?`,
    `Where does the ${first} belong?`,
    "What moved since this morning?",
    "What is out of place?",
  ];
  return h(".card", empty("ask", title, "Type in the box above, or start from one of these.", ...questions.map(chip)));
}

async function timeAnswer() {
  const advice = "Try “since this morning”, “yesterday”, “10 minutes ago”, “at 14:30”, “since Monday”, or a date written year-month-day.";
  return { state: null, render: () => h(".card", empty("clock", "That time was not understood", advice)) };
}

const otherAnswer = async () => ({ state: labels(), render: () => examples("That question was not understood") });

/** Each takes a parsed question, and gives a way to `render` its answer and the `state` that this depends on. */
const ANSWERS = { where: whereAnswer, episodes: episodesAnswer, place: placeAnswer, usual: usualAnswer, misplaced: misplacedAnswer, time: timeAnswer, other: otherAnswer };

export function askView({ q }, signal) {
  const answer = h(".stack", waiting());
  const asked = now();
  const refresh = coalesced(async () => {
    if (!objects.now) return;
    if (!q?.trim()) return show(answer, labels(), examples);
    const question = parseQuestion(q, labels(), asked);
    try {
      const { state, render } = await ANSWERS[question.asks](question, signal);
      show(answer, [question, state], render);
    } catch (error) {
      if (!signal.aborted && link.now === "online") show(answer, error.message, () => h(".card", failure(error)));
    }
  }, 500, signal);
  objects.watch(refresh, signal);
  link.watch(refresh, signal);
  if (q) subscribe({ xpath: "/scene | /episode | /mosaic" }, { onReady: refresh, onEvent: refresh, signal });
  return h(".page", heading(q?.trim() || "Ask", !q && "Where things are, and what happened to them."), answer);
}
