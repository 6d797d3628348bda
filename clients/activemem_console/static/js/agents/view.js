/** Which agents run, where, and how they keep up. */

import { session, signOut, status } from "../core/session.js";
import { badge, button, card, command, count, empty, failure, heading } from "../ui/controls.js";
import { openDialog } from "../ui/dialog.js";
import { h, show } from "../ui/dom.js";
import { deadLetters } from "./dead-letters.js";

const TONES = { running: "good", ready: "good", starting: "info", rebuilding: "info", standby: "plain", blocked: "error", missing: "error", down: "error" };

function figure(name, value, note) {
  return h(".card.figure", h("span.muted.small", name), h("strong", value), h("span.muted.small.clip", { title: note }, note));
}

function figures({ agents, documents, revision, index, version, settled }) {
  const running = agents.filter((agent) => agent.state === "running").length;
  return [
    figure("Agents running", `${running} of ${agents.length}`, settled ? "Nothing is waiting" : "Work is in progress"),
    figure("Documents", documents.toLocaleString("en"), `Revision ${revision.toLocaleString("en")}`),
    figure("Query index", index.state, index.detail || (index.lag ? `${index.lag} changes behind` : "Up to date")),
    figure("Server", version, location.host),
  ];
}

function row(agent) {
  const which = [agent.variant, agent.cameras.join(", "), agent.provides.length && `provides ${agent.provides.join(", ")}`].filter(Boolean).join(" · ");
  return h(
    "tr",
    h("th", { scope: "row" }, agent.name, which && h("div.muted.small", which)),
    h("td", badge(agent.state, TONES[agent.state])),
    h("td", { "data-name": "Host" }, agent.host || "–"),
    h("td.number", { "data-name": "Rate" }, `${agent.rate_hz.toFixed(1)} /s`),
    h("td.number", { "data-name": "Lag" }, agent.lag),
    h("td.last-error", agent.last_error && h("span.mono", agent.last_error), agent.gaps > 0 && h("div.small", `${count(agent.gaps, "gap")} in its events`)),
  );
}

function table(agents) {
  if (!agents.length) {
    const advice = ["Start them all with ", command("activemem up"), ", or one with ", command("activemem agent NAME"), "."];
    return empty("pulse", "No agent is running", advice);
  }
  const names = [h("th", "Agent"), h("th", "State"), h("th", "Host"), h("th.number", "Rate"), h("th.number", "Lag"), h("th", "Last error")];
  return h("table.agents", h("thead", h("tr", names)), h("tbody", agents.map(row)));
}

export function agentsView(_, signal) {
  const summary = h(".figures");
  const list = h("div");
  const warnings = h("div");
  const letters = h("div");
  status.watch((current) => {
    if (!current) return;
    show(summary, current, () => figures(current));
    show(list, current.agents, () => table(current.agents));
    show(warnings, current.warnings, () => current.warnings.map((detail) => failure({ detail })));
    show(letters, [current.dead_letters, current.dead_letter_count], () => deadLetters(current));
  }, signal);
  const warning = h("p.muted", "To come back you will need a new link or invitation.");
  const leave = () => openDialog("Sign out?", warning, { confirm: "Sign out", action: signOut, writes: false });
  return h(
    ".page",
    heading("Agents", "Each is a process of its own that wakes when a matching document arrives."),
    summary,
    warnings,
    letters,
    h(".card", list),
    h("p.muted.small", "Rate is the inputs handled each second. Lag is the inputs that wait for an agent, or are in progress."),
    card("This browser", button("Sign out", { symbol: "leave", look: "quiet", onclick: leave }), h("p.padded.muted", "Signed in as ", h("strong", session.name), session.readOnly && ", read-only", ".")),
  );
}
