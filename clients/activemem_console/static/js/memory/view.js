/** The memory itself: its documents, its events, XQuery, and its context networks. */

import { href } from "../core/router.js";
import { heading, tabs } from "../ui/controls.js";
import { h } from "../ui/dom.js";
import { browseTab } from "./browse.js";
import { networkTab } from "./network.js";
import { queryTab } from "./query.js";
import { watchTab } from "./watch.js";

const TABS = { browse: ["Browse", browseTab], watch: ["Watch", watchTab], query: ["XQuery", queryTab], context: ["Context", networkTab] };

export function memoryView(parameters, signal) {
  const current = Object.hasOwn(TABS, parameters.tab) ? parameters.tab : "browse";
  const links = Object.entries(TABS).map(([tab, [title]]) => [title, href("memory", { tab }), tab === current]);
  const page = h(".page.full", heading("Memory", null, tabs("Tools", links)), TABS[current][1](parameters, signal));
  page.classList.toggle("scrolls", current === "context");
  return page;
}
