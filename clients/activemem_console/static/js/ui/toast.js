/** Short notices that screen readers announce too. */

import { h } from "./dom.js";

export const toasts = h(".toasts", { role: "status" });

export function toast(text, tone = "plain") {
  const notice = h("p.toast", { "data-tone": tone, onclick: () => notice.remove() }, text);
  toasts.append(notice);
  while (toasts.children.length > 3) toasts.firstChild.remove();
  setTimeout(() => notice.remove(), tone === "error" ? 9000 : 4500);
}
