/** Active recognition: the fusion agent says where to look from next, until it is sure. */

import { tolerate } from "../core/api.js";
import { commit, insert, removing } from "../core/documents.js";
import { mirror } from "../core/events.js";
import { labels } from "../core/known.js";
import { isProvided, status } from "../core/session.js";
import { now } from "../core/time.js";
import { Doc } from "../core/xml.js";
import { button, percent } from "../ui/controls.js";
import { h, show } from "../ui/dom.js";
import { icon } from "../ui/icons.js";

const TTL_S = 600;
/** An answer is of what was in the middle then, so it is not shown for long. */
const ANSWER_MS = 20_000;

const candidates = (step) => step.children("candidate").slice(0, 3).map((each) => `${each.text("label")} ${percent(each.number("probability"))}`).join(" · ");

/** The agent removes the hint when its inspection goes; without the agent, we do. */
async function stop(step) {
  await commit(removing(step.text("inspection"))).catch((error) => (error.status === 403 ? Promise.reject(error) : tolerate(error)));
  if (!isProvided("next-view")) await commit(removing(step.id)).catch(tolerate);
}

/** Shows the latest hint or answer for the viewer's camera, and returns the button that asks. */
export function inspection(viewer, signal) {
  const steps = mirror("/next-view", signal);
  const isFresh = (step) => step.text("state") === "looking" || now() - new Date(step.meta("stored")) < ANSWER_MS;
  const current = () => steps.now?.findLast((step) => step.text("camera") === viewer.camera.now && isFresh(step));

  async function begin() {
    if (current()) await stop(current());
    await insert(Doc.make("inspection", { "m:ttl": TTL_S, camera: viewer.camera.now }));
  }
  const start = button("Identify", { symbol: "eye", writes: true, onclick: begin });
  start.title ||= "Look at the object in the middle from several sides, until it is clear what it is";

  function draw() {
    const step = current();
    const state = step?.text("state");
    start.hidden = !isProvided("next-view") || !viewer.camera.now || !labels().length;
    show(viewer.hint, [step?.id, step?.meta("revision")], () => step && [
      icon(state === "decided" ? "check" : "eye"),
      h("div", h("strong", step.text("hint")), h(".small", candidates(step))),
      button(state === "looking" ? "Stop identifying" : "Close the answer", { symbol: "close", look: "quiet", bare: true, writes: true, onclick: () => stop(step) }),
    ]);
  }
  for (const value of [steps, viewer.camera, status]) value.watch(draw, signal);
  return start;
}
