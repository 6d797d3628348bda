/** Signs in, then shows the console, or the page that says how to get in. */

import { link } from "./core/api.js";
import { followObjects } from "./core/known.js";
import { signIn } from "./core/session.js";
import { gate } from "./shell/gate.js";
import { shell } from "./shell/shell.js";
import { applyTheme } from "./shell/theme.js";
import { closeDialogs } from "./ui/dialog.js";
import { fill } from "./ui/dom.js";
import { followPresence } from "./ui/last-seen.js";
import { toasts } from "./ui/toast.js";

// A link pasted into a tab that is already open changes only the fragment.
addEventListener("hashchange", () => /^#(code|invite)=/.test(location.hash) && location.reload());
applyTheme();

const refusal = await signIn();
if (refusal === null) {
  const signedIn = new AbortController();
  followObjects(signedIn.signal);
  followPresence(signedIn.signal);
  fill(document.body, shell(signedIn.signal), toasts);
  link.watch((state) => {
    if (state !== "signed-out") return;
    signedIn.abort();
    closeDialogs();
    fill(document.body, gate("This browser is signed out."));
  }, signedIn.signal);
} else {
  fill(document.body, gate(refusal));
}
