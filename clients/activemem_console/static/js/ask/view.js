/** Answers a typed or spoken question. */

import { ApiError, get, link, tolerate } from "../core/api.js";
import { subscribe } from "../core/events.js";
import { labels, objects } from "../core/known.js";
import { coalesced } from "../core/pace.js";
import { go, href } from "../core/router.js";
import { now } from "../core/time.js";
import { empty, failure, heading, linkButton, waiting } from "../ui/controls.js";
import { h, show } from "../ui/dom.js";
import { misplacedAnswer, usualAnswer } from "./context.js";
import { changesAnswer, episodesAnswer, objectsAnswer } from "./lists.js";
import { spaceAnswer } from "./things.js";
import { whereAnswer } from "./where.js";

const ask = (query, signal) => get("/v1/ask", { ...query, zone: Intl.DateTimeFormat().resolvedOptions().timeZone }, signal);
const chip = (q) => h("a.chip", { href: href("ask", { q }) }, q);

function examples(title = "Ask the memory", refusal = null) {
  const [first, ...others] = labels();
  if (!first && refusal) return h(".card", empty("ask", title, refusal));
  if (!first) {
    const teach = linkButton("Teach an object", href("live", { teach: 1 }), { symbol: "plus", look: "primary" });
    return h(".card", empty("ask", "Nothing to ask about yet", "Teach the memory an object, and ask where it is and what happened to it. For anything else that a camera has seen, it can only guess.", teach));
  }
  const questions = [
    ...[first, ...others.slice(0, 3)].map((label) => `Where is my ${label}?`),
    `Where was the ${first} 10 minutes ago?`,
    `What is near the ${first}?`,
    `What happened to the ${first}?`,
    `Where does the ${first} belong?`,
    "What moved since this morning?",
    "What is out of place?",
  ];
  return h(".card", empty("ask", title, refusal ?? "Type in the box above, or start from one of these.", ...questions.map(chip)));
}

/** Each takes the server's reply, and gives a way to `render` it and the `state` that this depends on. */
const ANSWERS = { where: whereAnswer, episodes: episodesAnswer, changes: changesAnswer, objects: objectsAnswer, usual: usualAnswer, misplaced: misplacedAnswer, near: spaceAnswer, nearest: spaceAnswer, visible: spaceAnswer };

/** Shows the answer to something that was said, if it is a question. One that is refused, or about an unknown object, yields to a `guess`. */
export async function askIfUnderstood(q, guess) {
  const reply = await ask({ q }).catch((error) => (guess ? tolerate(error) : Promise.reject(new ApiError(`Heard “${q}”. ${error.message}`, error.status))));
  const understood = reply && !(guess && reply.answer.known === false);
  if (understood) go("ask", { q });
  return understood;
}

export function askView({ q }, signal) {
  const answer = h(".stack", waiting());
  const asked = now();
  let untaught = false;
  const refresh = coalesced(async () => {
    if (!objects.now) return;
    if (!q?.trim()) return show(answer, labels(), () => examples());
    const next = (cursor) => ask({ q, now: asked, cursor }, signal);
    try {
      const reply = await next();
      untaught = reply.answer.known === false || reply.answer.untaught;
      const headline = reply.text.split("\n")[0];
      const { state, render } = await ANSWERS[reply.question.intent]({ ...reply, headline, next }, signal);
      show(answer, [reply.question, headline, state], render);
    } catch (error) {
      const explain = () => (error.status === 422 ? examples(error.message.includes("not understood") ? "That was not understood" : "That cannot be answered", error.message) : h(".card", failure(error)));
      if (!signal.aborted && link.now === "online") show(answer, error.message, explain);
    }
  }, 500, signal);
  objects.watch(refresh, signal);
  link.watch(refresh, signal);
  if (q) subscribe({ xpath: "/scene | /episode | /mosaic" }, { onReady: refresh, onEvent: refresh, signal });
  if (q) subscribe({ xpath: "/candidate" }, { onEvent: coalesced(() => untaught && refresh(), 3000, signal), signal });
  return h(".page", heading(q?.trim() || "Ask", !q && "Where things are, and what happened to them."), answer);
}
