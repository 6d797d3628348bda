/** What is kept of the things that nobody taught, and how to teach or erase them. */

import { request, segment, tolerate } from "../core/api.js";
import { find, read } from "../core/documents.js";
import { subscribe } from "../core/events.js";
import { coalesced } from "../core/pace.js";
import { href } from "../core/router.js";
import { isProvided, status } from "../core/session.js";
import { ago } from "../core/time.js";
import { Value } from "../core/value.js";
import { button, card, command, count } from "../ui/controls.js";
import { openDialog } from "../ui/dialog.js";
import { h, show, showEach } from "../ui/dom.js";
import { picture } from "../ui/picture.js";
import { toast } from "../ui/toast.js";
import { labelInput } from "./actions.js";

const SHOWN = 12;
const cropOf = (candidate) => ({ sha256: candidate.blob("crop") });

/** How long the newest one is kept, which is what its agent has been set to. */
function lifetime(candidate) {
  const seconds = Number(candidate?.meta("ttl"));
  if (!seconds) return "a week, by default,";
  const [unit, length] = [["day", 86400], ["hour", 3600], ["minute", 60]].find(([, each]) => seconds >= each) ?? ["second", 1];
  return count(Math.round(seconds / length), unit);
}

function open(candidate, value = "") {
  const [name, known] = labelInput("Its name", { value, placeholder: "What is it?", required: true, autofocus: true });
  async function teach() {
    const taught = await request("POST", `/v1/objects/${segment(name.value.trim())}/views`, { query: { result: candidate.id } });
    toast(`The ${taught.label} is taught.`);
  }
  async function erase() {
    await request("DELETE", `/v1/candidates/${segment(candidate.id)}`);
    dialog.close();
    toast("It is erased, and will not be kept again.");
  }
  const seen = h("p.muted", `Seen by “${candidate.text("camera")}”, ${ago(candidate.text("last-seen"))}. Give it a name, and what was seen of it becomes its history.`);
  const body = [picture(cropOf(candidate), "The crop"), seen, name, known, h(".row", button("Erase this crop for good", { symbol: "trash", manages: true, onclick: erase }))];
  const dialog = openDialog("A thing that nobody taught", body, { confirm: "Teach it", action: teach });
}

export const openUntaught = async (id, name) => open(await read(id), name);

function eraseAll() {
  async function erase() {
    const { documents } = await request("DELETE", "/v1/candidates");
    toast(`Erased ${count(documents.candidate ?? 0, "crop")}.`);
  }
  const warning = "They are erased with their places and times, also from the history. This cannot be undone. Taught objects stay, and cameras go on adding new crops.";
  openDialog("Erase the crops of all untaught things?", h("p.muted", warning), { confirm: "Erase them", look: "danger", action: erase });
}

const tile = (candidate) =>
  h("button.crop", { type: "button", "aria-label": "An untaught thing", onclick: () => open(candidate) }, picture(cropOf(candidate), "", { aspect: 1, size: 320 }));

export function untaughtCard(signal) {
  const newest = new Value([]);
  const load = async () => newest.set(await find("/candidate", { order: "newest", limit: SHOWN }, signal));
  const refresh = coalesced(() => load().catch(tolerate), 1000, signal);
  subscribe({ xpath: "/candidate" }, { onReady: refresh, onEvent: refresh, signal });

  const notice = h("p.muted");
  const crops = h(".crops");
  function draw() {
    const [running, kept] = [isProvided("candidate"), lifetime(newest.now[0])];
    show(notice, [running, kept], () =>
      running
        ? [`A small crop of each thing that the cameras see is stored for ${kept} after it was last seen, so that it can be searched for or taught later. People whom it detects are left out. To turn this off, start with `, command("activemem up --without candidates"), "."]
        : `No new crops are stored now, as the candidates agent is not running. Earlier ones stay for ${kept} after their thing was last seen.`,
    );
    showEach(crops, newest.now, (each) => [each.id, each.blob("crop")], tile);
  }
  newest.watch(draw, signal);
  status.watch(draw, signal);
  return card("Things that nobody taught", button("Erase all crops", { symbol: "trash", manages: true, onclick: eraseAll }), h(".stack.padded", notice, crops));
}

/** One line for the page on which cameras are turned on. */
export function untaughtNotice(signal) {
  const line = h("div");
  const text = () => h("p.muted.small", "Crops of untaught things are stored too. ", h("a", { href: href("objects") }, "See or erase them"));
  status.watch(() => show(line, isProvided("candidate"), () => isProvided("candidate") && text()), signal);
  return line;
}
