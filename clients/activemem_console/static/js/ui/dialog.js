/** Modal dialogs. The browser keeps the focus inside, and closes them on Escape. */

import { button, failure, form } from "./controls.js";
import { fill, h } from "./dom.js";

/** With `confirm`, the dialog closes once `action` has succeeded, and shows why if it has not. */
export function openDialog(title, body, { confirm, look = "primary", action, wide, writes = true } = {}) {
  const problem = h("div");
  async function submit() {
    try {
      await action();
      dialog.close();
    } catch (error) {
      fill(problem, failure(error));
    }
  }
  const dialog = h(
    wide ? "dialog.wide" : "dialog",
    { "aria-label": title, onclose: () => dialog.remove() },
    form(
      submit,
      h("h2", title),
      body,
      problem,
      h(
        "footer.row",
        button(confirm ? "Cancel" : "Close", { onclick: () => dialog.close() }),
        confirm && button(confirm, { type: "submit", look, writes }),
      ),
    ),
  );
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

export function closeDialogs() {
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
}
