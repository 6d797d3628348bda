/** Navigation, the question box and the connection's state, around the current view. */

import { agentsView } from "../agents/view.js";
import { askIfUnderstood, askView } from "../ask/view.js";
import { link } from "../core/api.js";
import { repeat, succession } from "../core/pace.js";
import { go, href, route } from "../core/router.js";
import { right, status } from "../core/session.js";
import { liveView } from "../live/view.js";
import { webcam } from "../live/webcam.js";
import { mapView } from "../map/view.js";
import { memoryView } from "../memory/view.js";
import { objectsView } from "../objects/view.js";
import { talkButton } from "../speech/talk.js";
import { badge, button, command, form, refreshAges, textInput } from "../ui/controls.js";
import { closeDialogs } from "../ui/dialog.js";
import { fill, h } from "../ui/dom.js";
import { icon } from "../ui/icons.js";
import { toggleTheme } from "./theme.js";

/** A view is a function of the address's parameters and a signal that ends it; it returns its element. */
const VIEWS = {
  live: ["Live", "live", liveView],
  ask: ["Ask", "ask", askView],
  objects: ["Objects", "object", objectsView],
  timeline: ["Timeline", "map", mapView],
  memory: ["Memory", "layers", memoryView],
  agents: ["Agents", "pulse", agentsView],
};

/** Any question can be dictated, but speech that is expected is recognised far more surely. */
const QUESTIONS = ["Where is my {label}", "Where are my {label}", "Where is the {label}", "What moved today", "What moved since this morning", "What is out of place"];
const commands = () => [
  ...Object.keys(VIEWS).map((view) => [`show ${view}`, () => go(view)]),
  ["show the map", () => go("timeline")],
  ["teach an object", () => go("live", { teach: 1 })],
  ["find my {label}", (label) => go("live", { find: label })],
  ["{label}", (label) => go("ask", { q: label })],
  ...QUESTIONS.map((text) => [text.toLowerCase(), (label) => go("ask", { q: `${text.replace("{label}", () => label)}?` })]),
];

export function shell(signal) {
  const question = textInput("Ask the memory", { placeholder: "Where is my cup?", enterkeyhint: "search" });
  const destinations = Object.entries(VIEWS).map(([view, [title, symbol]], index) =>
    h("a.destination", { href: href(view), title }, icon(symbol), h("span", title), h("kbd", { "aria-hidden": "true" }, index + 1)),
  );
  const main = h("main", { tabindex: -1 });
  const nextView = succession(signal);

  function open({ view, parameters }) {
    const name = Object.hasOwn(VIEWS, view) ? view : "live";
    const [title, , render] = VIEWS[name];
    document.title = `${title} · activemem`;
    for (const each of destinations) each.ariaCurrent = each.title === title ? "page" : null;
    question.value = name === "ask" ? (parameters.q ?? "") : "";
    closeDialogs();
    fill(main, render(parameters, nextView())).scrollTop = 0;
    if (!main.contains(document.activeElement)) main.focus();
  }

  function onKey(event) {
    if (event.ctrlKey || event.metaKey || event.altKey || event.target.closest("input[type=text], textarea, select, dialog")) return;
    const view = Object.keys(VIEWS)[Number(event.key) - 1];
    if (view) go(view);
    else if (event.key === "/") question.select();
    else return;
    event.preventDefault();
  }

  route.watch(open, signal);
  const readOnly = badge("Read-only");
  let shown = right.now;
  right.watch((now) => {
    readOnly.hidden = now !== "read";
    if (now !== shown) open(route.now);
    shown = now;
  }, signal);
  addEventListener("keydown", onKey, { signal });
  repeat(refreshAges, 1000, signal);
  signal.addEventListener("abort", () => webcam.stop());

  const brand = h("a.brand", { href: href("live") }, h("img", { src: "/console/icon.svg", alt: "" }), h("span", "activemem"));
  const [state, banner] = connection(signal);
  return h(
    ".shell",
    h("nav.rail", { "aria-label": "Views" }, brand, destinations),
    h(
      "header.top",
      form(() => go("ask", { q: question.value.trim() }), icon("search"), question, h("kbd", { "aria-hidden": "true" }, "/")),
      talkButton({ commands, otherwise: askIfUnderstood }, signal),
      state,
      readOnly,
      button("Switch between light and dark", { symbol: "theme", look: "quiet", bare: true, onclick: toggleTheme }),
    ),
    banner,
    main,
  );
}

function connection(signal) {
  const state = h(".connection");
  const banner = h(".banner", { role: "status" });
  function draw() {
    const online = link.now === "online";
    const text = !online ? "Offline" : webcam.name.now ? "This camera is on" : "Connected";
    state.title = text;
    fill(state, h("span.dot", { "data-tone": !online ? "warn" : webcam.name.now ? "error" : "good" }), h("span", text));
    const standby = status.now?.servers.length > 1 ? [" If a standby has taken over, open that with ", command("activemem console")] : [];
    fill(banner, ...(online ? [] : ["The memory is offline. Reconnecting; what you see may be out of date.", ...standby]));
  }
  link.watch(draw, signal);
  webcam.name.watch(draw, signal);
  return [state, banner];
}
