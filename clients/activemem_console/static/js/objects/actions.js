/** Putting the memory right: correcting, renaming and forgetting. */

import { request, segment } from "../core/api.js";
import { insert } from "../core/documents.js";
import { labels } from "../core/known.js";
import { go } from "../core/router.js";
import { clock } from "../core/time.js";
import { Doc, normalLabel } from "../core/xml.js";
import { textInput } from "../ui/controls.js";
import { openDialog } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { picture } from "../ui/picture.js";
import { toast } from "../ui/toast.js";

/** A field for a label that suggests the known ones, and the list that it needs beside it. */
export function labelInput(name, attributes) {
  const id = `labels-${Math.random().toString(36).slice(2)}`;
  return [textInput(name, { list: id, maxlength: 200, ...attributes }), h("datalist", { id }, labels().map((value) => h("option", { value })))];
}

/** Drops a view, or undoes a correction. The pages follow the models by themselves, so nothing waits for them. */
export const dropView = (label, id) => request("DELETE", "/v1/views", { query: { label, ids: id, wait: false } });

export async function undoCorrection(label, id) {
  await dropView(label, id);
  toast("The correction is undone.");
}

/** `id` and `since` name the anchor and its stay. A mistake in a passing frame has that frame's `bytes` instead. */
export function correct({ id, since, state, label, picture: source, bytes }) {
  const [actual, known] = labelInput("What is it?", { placeholder: "What is it? (optional)", autofocus: true });
  async function save() {
    const thing = bytes ? { box: source.box.join() } : { anchor: id, at: since };
    const made = await request("POST", "/v1/corrections", { query: { label, ...thing, actual: actual.value.trim(), wait: false }, body: bytes });
    toast(`Noted: that is not the ${label}.`, "plain", { name: "Undo", action: () => undoCorrection(label, made.id) });
  }
  const body = [
    picture(source, `What was taken for the ${label}`, { aspect: 16 / 9, margin: 1.8, outline: "#ff8a8f" }),
    since && h("p.muted", `This stay, which ${state === "removed" ? "ended" : "began"} ${clock(since)}, leaves the history. Other stays are kept, and you can undo this.`),
    h("p.muted", "The memory learns from the mistake. Give the right name to teach that too."),
    actual,
    known,
  ];
  openDialog(`Not the ${label}?`, body, { confirm: "Correct it", action: save });
}

export function rename(old) {
  const name = textInput("New name", { value: old, required: true, maxlength: 200, autofocus: true });
  const merging = h("p.muted", "Its views and history take the new name too.");
  let merge = false; // only what the dialog has announced
  name.addEventListener("input", () => {
    const label = normalLabel(name.value);
    merge = label !== old && labels().includes(label);
    merging.textContent = merge ? `There is a ${label} already: the two become one object, for good.` : "Its views and history take the new name too.";
  });
  async function save() {
    const label = normalLabel(name.value);
    if (label === old) return;
    await request("PATCH", `/v1/objects/${segment(old)}`, { json: { label, merge } });
    toast(`The ${old} is now called ${label}.`);
    go("objects");
  }
  openDialog(`Rename the ${old}`, [name, merging], { confirm: "Rename", action: save });
  name.select();
}

export function forget(label) {
  async function erase() {
    await request("DELETE", `/v1/objects/${segment(label)}`);
    toast(`The ${label} is forgotten.`);
    go("objects");
  }
  const warning = "Its views, places, episodes and pictures are erased, also from the history. This cannot be undone. It is painted out of mosaics and other objects’ pictures, wherever the memory knows that it was. Only its last places and a coarse signature stay, so that it is not stored again as an untaught thing.";
  openDialog(`Forget the ${label}?`, h("p.muted", warning), { confirm: "Forget it", look: "danger", action: erase });
}
