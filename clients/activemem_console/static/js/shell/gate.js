/** What a browser that is not signed in sees. */

import { command, failure } from "../ui/controls.js";
import { h } from "../ui/dom.js";

export function gate(reason) {
  return h(
    "main.gate",
    h(
      ".card",
      h("img", { src: "/console/icon.svg", alt: "" }),
      h("h1", "Sign in to activemem"),
      reason && failure({ message: reason }),
      h("p.muted", "Run this on a computer that uses the memory. It opens a link that signs you in."),
      command("activemem console"),
      h("p.muted.small", "For a phone, scan the QR code that ", h("code", "activemem invite NAME"), " prints."),
    ),
  );
}
