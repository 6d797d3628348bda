/** A context model's Bayesian network, drawn with its probability tables. */

import { mirror } from "../core/events.js";
import { href } from "../core/router.js";
import { badge, card, count, empty, linkButton, percent, waiting } from "../ui/controls.js";
import { fill, h, show, svg } from "../ui/dom.js";

const MOST_OBJECTS = 12;
const SCENE = "Scene";
const NODE = { width: 104, height: 32, pitch: 116 };

/** The XMLBIF inside a context model, as `{name, outcomes, given, table}` for each variable. */
function variablesOf(model) {
  const network = model.child("BIF").child("NETWORK");
  const contents = (element, name) => element.children(name).map((child) => child.content);
  const definitions = new Map(network.children("DEFINITION").map((each) => [each.child("FOR").content, each]));
  return network.children("VARIABLE").map((variable) => {
    const name = variable.child("NAME").content;
    const definition = definitions.get(name);
    const table = definition.child("TABLE").content.trim().split(/\s+/).map(Number);
    return { name, outcomes: contents(variable, "OUTCOME"), given: contents(definition, "GIVEN"), table };
  });
}

function graph(objects, chosen, choose) {
  const width = Math.max(objects.length, 3) * NODE.pitch;
  const places = new Map(objects.map(({ name }, index) => [name, [width / 2 + (index - (objects.length - 1) / 2) * NODE.pitch, 140]]));
  places.set(SCENE, [width / 2, 30]);
  const half = NODE.height / 2;
  const edges = objects.flatMap(({ name, given }) =>
    given.filter((parent) => places.has(parent)).map((parent) => {
      const [[x0, y0], [x1, y1]] = [places.get(parent), places.get(name)];
      const d = parent === SCENE ? `M${x0} ${y0 + half}C${x0} 90 ${x1} 70 ${x1} ${y1 - half - 2}` : `M${x0 + 12} ${y0 + half}C${x0 + 12} 215 ${x1} 215 ${x1} ${y1 + half + 2}`;
      return svg(name === chosen ? "path.edge.chosen" : "path.edge", { d, "marker-end": "url(#arrowhead)" });
    }),
  );
  const nodes = [...places].map(([name, [x, y]]) =>
    svg(
      "g.node",
      { role: "button", tabindex: 0, "aria-label": name, "aria-pressed": String(name === chosen), onclick: () => choose(name), onkeydown: (event) => ["Enter", " "].includes(event.key) && choose(name) },
      svg("rect", { x: x - NODE.width / 2, y: y - half, width: NODE.width, height: NODE.height, rx: half }),
      svg("text", { x, y }, name.length > 13 ? `${name.slice(0, 12)}…` : name),
    ),
  );
  const head = svg("marker", { id: "arrowhead", viewBox: "0 0 8 8", refX: 7, refY: 4, markerWidth: 6, markerHeight: 6, orient: "auto" }, svg("path", { d: "M0 0L8 4L0 8z" }));
  const height = objects.some(({ given }) => given.length > 1) ? 215 : 175;
  return svg("svg.network", { viewBox: `0 0 ${width} ${height}`, style: { "max-width": `${width}px`, "min-width": `${width * 0.7}px` } }, head, edges, nodes);
}

const cell = (probability) => h("td.number.chance", { style: { "--share": percent(probability * 0.4) } }, probability.toFixed(3));

function table({ name, outcomes, given, table: numbers }, byName) {
  if (!given.length) {
    return h("table", h("thead", h("tr", h("th", name), h("th.number", "Probability"))), h("tbody", outcomes.map((each, index) => h("tr", h("td", each), cell(numbers[index])))));
  }
  const cases = given.reduce((rows, parent) => rows.flatMap((row) => byName.get(parent).outcomes.map((each) => [...row, each])), [[]]);
  const rows = cases.map((row, index) => h("tr", row.map((each) => h("td", each)), numbers.slice(index * outcomes.length, (index + 1) * outcomes.length).map(cell)));
  return h("table", h("thead", h("tr", given.map((each) => h("th", each)), outcomes.map((each) => h("th.number", each)))), h("tbody", rows));
}

const choices = new Map();

function network(model) {
  const name = model.text("name");
  const byName = new Map(variablesOf(model).map((variable) => [variable.name, variable]));
  const objects = [...byName.values()].filter((variable) => variable.name !== SCENE);
  const drawing = h(".scroll-x.padded");
  const tables = h(".scroll-x");
  function choose(chosen) {
    choices.set(name, chosen);
    const focused = drawing.contains(document.activeElement);
    const variable = byName.get(chosen);
    fill(drawing, graph(objects.slice(0, MOST_OBJECTS), chosen, choose));
    fill(tables, h("h3.padded", `P(${chosen}${variable.given.length ? ` | ${variable.given.join(", ")}` : ""})`), table(variable, byName));
    if (focused) drawing.querySelector("[aria-pressed=true]").focus();
  }
  choose(byName.has(choices.get(name)) ? choices.get(name) : (objects[0]?.name ?? SCENE));
  const accuracy = model.number("held-out-accuracy");
  const notes = [count(model.number("examples"), "example"), accuracy !== null && `${percent(accuracy)} right on held-out ones`];
  const shown = objects.length > MOST_OBJECTS ? `The ${MOST_OBJECTS} most informative of ${objects.length} objects. ` : "";
  return card(`The ${name} network`, notes.filter(Boolean).map((note) => badge(note)), drawing, h("p.muted.small.caption", `${shown}Choose a node to see its table.`), tables);
}

export function networkTab(_, signal) {
  const element = h(".stack");
  const advice = "Label the scene while you work, and the memory learns which objects belong in it.";
  const none = () => h(".card", empty("graph", "No context network yet", advice, linkButton("Label the scene", href("live"), { symbol: "tag", look: "primary" })));
  mirror("/context-model[@name!='local']", signal).watch((models) => {
    show(element, models?.map((model) => model.meta("revision")) ?? null, () => (!models ? waiting() : models.length ? models.map(network) : none()));
  }, signal);
  return element;
}
