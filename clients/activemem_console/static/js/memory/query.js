/** XQuery over everything that lasts. */

import { post } from "../core/api.js";
import { succession } from "../core/pace.js";
import { button, count, empty, failure, waiting } from "../ui/controls.js";
import { fill, h } from "../ui/dom.js";

const SHOWN = 200;
const LONGEST = 4000;
const EXAMPLES = {
  "Documents by kind": `for $document in $memory/*
group by $kind := name($document)
order by count($document) descending
return concat($kind, ": ", count($document))`,
  "Most often moved": `for $episode in $memory/episode[@type = "moved"]
group by $label := string($episode/@label)
order by count($episode) descending
return <moved label="{$label}" times="{count($episode)}"/>`,
  "Doubtful anchors": "$memory/anchor[@reliability < 0.7]",
};

let draft = Object.values(EXAMPLES)[0];

export function queryTab(_, signal) {
  const tally = h("span.muted", "Results");
  const results = h(".log", empty("play", "Run a query", ["In XQuery 3.1, ", h("code", "$memory"), " is every lasting document. Queries only read."]));
  const nextRun = succession(signal);

  async function run() {
    const its = nextRun();
    const began = performance.now();
    fill(results, waiting("Running"));
    tally.textContent = "Results";
    try {
      const { items, revision } = await post("/v1/query", { xquery: editor.value }, its);
      const shown = items.length > SHOWN ? `; the first ${SHOWN} are shown` : "";
      tally.textContent = `${count(items.length, "item")} in ${Math.round(performance.now() - began)} ms, at revision ${revision}${shown}`;
      fill(results, items.slice(0, SHOWN).map((item) => h("pre.result", item.length > LONGEST ? `${item.slice(0, LONGEST)}…` : item)));
    } catch (error) {
      if (!its.aborted) fill(results, failure(error));
    }
  }

  const editor = h("textarea", {
    "aria-label": "XQuery",
    rows: 6,
    spellcheck: "false",
    autocapitalize: "none",
    oninput: () => (draft = editor.value),
    onkeydown: (event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && run(),
  }, draft);

  function use(text) {
    draft = editor.value = text;
    run();
  }

  const examples = Object.entries(EXAMPLES).map(([name, text]) => h("button.chip", { type: "button", onclick: () => use(text) }, name));
  return [
    h("div", editor),
    h(".row", button("Run", { symbol: "play", look: "primary", title: "Ctrl+Enter", onclick: run }), examples),
    h(".card.results", h("header", tally), results),
  ];
}
