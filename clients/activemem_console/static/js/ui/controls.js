/** The small parts that views are made of. */

import { ApiError } from "../core/api.js";
import { session } from "../core/session.js";
import { ago, clock } from "../core/time.js";
import { h } from "./dom.js";
import { icon } from "./icons.js";
import { toast } from "./toast.js";

export const READ_ONLY = "This browser was invited to look, not to change the memory";
const NOT_GRANTED = "needs the right to manage the memory, which its owner gives with “activemem grant”";

function whyBarred({ writes, manages, changes }) {
  if (session.readOnly) return (writes || manages || changes) && READ_ONLY;
  if (session.manage) return null;
  const [creator] = (changes?.meta("creator") ?? changes?.meta("source") ?? session.name).split("/");
  if (creator !== session.name) return `This was stored by ${creator}. Changing it ${NOT_GRANTED}`;
  return manages && `This ${NOT_GRANTED}`;
}

/** Runs what the user asked for, and tells them if it fails. */
export async function attempt(work) {
  try {
    return await work();
  } catch (error) {
    if (error.name === "AbortError") return undefined;
    toast(error.message, "error");
    if (error instanceof ApiError) return undefined;
    throw error;
  }
}

/**
 * `look` is "primary", "danger" or "quiet"; a `bare` one shows only its icon. It is disabled, with the reason, if it
 * `writes`, `manages` the memory, or `changes` a given document, and this client may not.
 */
export function button(text, { symbol, look, writes, manages, changes, bare, disabled, onclick, type = "button", ...attributes } = {}) {
  const barred = whyBarred({ writes, manages, changes });
  const element = h(
    ["button.button", look, bare && "bare"].filter(Boolean).join("."),
    { type, title: bare && text, disabled, "aria-label": bare && text, ...attributes, ...(barred && { disabled: true, title: barred }) },
    symbol && icon(symbol),
    !bare && h("span", text),
  );
  element.addEventListener("click", async (event) => {
    if (!onclick || element.ariaBusy === "true") return;
    element.ariaBusy = "true";
    await attempt(() => onclick(event)).finally(() => (element.ariaBusy = null));
  });
  return element;
}

export function linkButton(text, href, { symbol, look } = {}) {
  return h(look ? `a.button.${look}` : "a.button", { href }, symbol && icon(symbol), h("span", text));
}

export function form(onsubmit, ...children) {
  let busy = false;
  async function submit(event) {
    event.preventDefault();
    if (busy) return;
    busy = true;
    await attempt(onsubmit).finally(() => (busy = false));
  }
  return h("form", { onsubmit: submit }, ...children);
}

export function textInput(name, attributes = {}) {
  const plain = { autocomplete: "off", autocapitalize: "none", spellcheck: "false" };
  return h("input", { type: "text", "aria-label": name, ...plain, ...attributes });
}

/** `choices` are pairs of value and text. */
export function select(name, choices, chosen, onchange) {
  const options = choices.map(([value, text]) => h("option", { value, selected: value === (chosen ?? "") }, text));
  return h("select", { "aria-label": name, onchange: (event) => onchange(event.target.value) }, options);
}

/** `links` are triples of text, address and whether it is the current one. */
export function tabs(name, links) {
  const items = links.map(([text, href, current]) => h("a", { href, "aria-current": current && "page" }, text));
  return h("nav.tabs", { "aria-label": name }, items);
}

export const badge = (text, tone = "plain") => h("span.badge", { "data-tone": tone }, text);

export const percent = (share) => `${Math.round(share * 100)}%`;

export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

export function meter(share, name) {
  const attributes = { role: "meter", "aria-label": name, "aria-valuenow": Math.round(share * 100) };
  return h("span.meter", { ...attributes, style: { "--share": percent(share) } });
}

/** "3 minutes ago", which `refreshAges` keeps true. */
export const age = (time) => h("time.age", { datetime: new Date(time).toISOString(), title: clock(time) }, ago(time));

export function refreshAges() {
  for (const element of document.querySelectorAll("time.age")) {
    const text = ago(element.dateTime);
    if (element.textContent !== text) element.textContent = text;
  }
}

export function empty(symbol, title, advice, ...actions) {
  return h(".empty", h(".empty-icon", icon(symbol)), h("h3", title), h("p", advice), actions.length > 0 && h(".row", actions));
}

export const failure = (error) => h("p.failure", { role: "alert" }, icon("alert"), h("span", error.message ?? error.detail));

export const waiting = (text = "Loading") => h("p.waiting", { role: "status" }, h("span.spinner"), text);

export const command = (text) => h("code.command", text);

export function card(title, actions, ...body) {
  return h("section.card", { "aria-label": title }, h("header", h("h2", title), h(".row", actions)), ...body);
}

export const heading = (title, note, ...actions) => h("header.heading", h("div", h("h1", title), note && h("p", note)), h(".row", actions));
