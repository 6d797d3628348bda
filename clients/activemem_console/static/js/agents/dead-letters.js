/** The events that agents could not deal with. */

import { request, segment } from "../core/api.js";
import { age, badge, button, card, count } from "../ui/controls.js";
import { openDialog } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { toast } from "../ui/toast.js";

async function replay({ id }) {
  await request("POST", `/v1/dead-letters/${segment(id)}/replay`, { as: "text" });
  toast("Asked the agent to handle it again");
}

function discard({ id, document }) {
  const warning = h("p.muted", document ? "The agent will never handle this event." : "This notice will go.");
  openDialog("Discard it?", warning, { confirm: "Discard", action: () => request("DELETE", `/v1/documents/${segment(id)}`) });
}

function row(letter) {
  const { agent, variant, action, kind, document, attempts, error, time, replaying } = letter;
  const what = document ? `${action} of ${kind} ${document}, ${count(attempts, "attempt")}` : "missed changes";
  return h(
    ".padded",
    { role: "listitem" },
    h(
      ".row",
      h("strong", agent),
      variant && h("span.muted", variant),
      h("span.grow.muted.small", age(time)),
      replaying && badge("replaying", "info"),
      h(
        ".row",
        document && button("Replay", { writes: true, disabled: replaying, onclick: () => replay(letter) }),
        button("Discard", { manages: true, look: "quiet", onclick: () => discard(letter) }),
      ),
    ),
    h("p.muted.small", { style: { "overflow-wrap": "anywhere" } }, what),
    h("p.last-error.mono", { style: { width: "auto" } }, error),
  );
}

export function deadLetters({ dead_letters: letters, dead_letter_count: total }) {
  if (!letters.length) return [];
  const tally = total > letters.length ? `The newest ${letters.length} of ${total.toLocaleString("en")}` : count(total, "letter");
  return card("Dead letters", h("span.muted.small", tally), h("div", { role: "list" }, letters.map(row)));
}
