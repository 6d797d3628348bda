/** Active recognition: the fusion agent says where to look from next, until it is sure. */

import { tolerate } from "../core/api.js";
import { commit, insert, removing } from "../core/documents.js";
import { mirror } from "../core/events.js";
import { isRunning, status } from "../core/session.js";
import { Doc } from "../core/xml.js";
import { button, percent } from "../ui/controls.js";
import { h, show } from "../ui/dom.js";
import { icon } from "../ui/icons.js";
import { toast } from "../ui/toast.js";

const TTL_S = 600;

const candidates = (step) => step.children("candidate").slice(0, 3).map((each) => `${each.text("label")} ${percent(each.number("probability"))}`).join(" · ");

/** The agent removes the hint when its inspection goes; without the agent, we do. */
async function stop(step) {
  await commit(removing(step.text("inspection"))).catch(tolerate);
  if (!isRunning("fusion")) await commit(removing(step.id));
}

/** Shows the hints for the viewer's camera, and returns the button that asks for them. */
export function inspection(viewer, signal) {
  const steps = mirror("/next-view", signal);
  let watched = null;

  function draw() {
    const all = steps.now ?? [];
    const ended = all.find((step) => step.text("inspection") === watched && step.text("state") !== "looking");
    if (ended) toast(`${ended.text("state") === "decided" ? "Identified" : "Still unsure"}: ${candidates(ended) || "nothing that was taught"}`);
    const step = all.findLast((each) => each.text("state") === "looking" && each.text("camera") === viewer.camera.now);
    if (step || ended) watched = step?.text("inspection");
    show(viewer.hint, [step?.id, step?.meta("revision")], () => step && [
      icon("eye"),
      h("div", h("strong", step.text("hint")), h(".small", candidates(step))),
      button("Stop identifying", { symbol: "close", look: "quiet", bare: true, writes: true, onclick: () => stop(step) }),
    ]);
  }

  steps.watch(draw, signal);
  viewer.camera.watch(draw, signal);
  const start = button("Identify", {
    symbol: "eye",
    writes: true,
    onclick: async () => (watched = await insert(Doc.make("inspection", { "m:ttl": TTL_S, camera: viewer.camera.now }))),
  });
  start.title ||= "Look at the object in the middle from several sides, until it is clear what it is";
  status.watch(() => (start.hidden = !isRunning("fusion") || !viewer.camera.now), signal);
  return start;
}
