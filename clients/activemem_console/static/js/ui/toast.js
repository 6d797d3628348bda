/** Short notices that screen readers announce too. */

import { h } from "./dom.js";

export const toasts = h(".toasts", { role: "status" });

/** `offer` is a button's `{name, action}`. */
export function toast(text, tone = "plain", offer = null) {
  const take = () => offer.action().catch((error) => toast(error.message, "error"));
  const notice = h("p.toast", { "data-tone": tone, onclick: () => notice.remove() }, text, offer && h("button", { type: "button", onclick: take }, offer.name));
  toasts.append(notice);
  while (toasts.children.length > 3) toasts.firstChild.remove();
  setTimeout(() => notice.remove(), tone === "error" || offer ? 9000 : 4500);
}
