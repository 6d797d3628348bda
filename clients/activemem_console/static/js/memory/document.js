/** One document: its picture, its XML, and what it was derived from. */

import { get, segment } from "../core/api.js";
import { read } from "../core/documents.js";
import { clock } from "../core/time.js";
import { badge, failure, waiting } from "../ui/controls.js";
import { fill, h } from "../ui/dom.js";
import { picture, thumbnail } from "../ui/picture.js";
import { LAYER_TONES, markup } from "./markup.js";

const PICTURES = ["image", "crop", "before", "after"];

/** A source that several documents share is opened once, under the first. */
function lineage({ id, documents, missing, truncated }, open) {
  const byId = new Map(documents.map((source) => [source.id, source]));
  const seen = new Set();
  function branch(sourceId) {
    const source = byId.get(sourceId);
    if (!source) return missing.includes(sourceId) && h("li", h(".item.muted", "A source that has since been removed"));
    const sources = seen.has(sourceId) ? [] : (seen.add(sourceId), source.derived_from);
    const text = h(".grow", h(".line", h("strong.clip", source.kind), badge(source.layer, LAYER_TONES[source.layer])), h(".muted.small.clip", [source.label, source.source, clock(source.time)].filter(Boolean).join(" · ")));
    return h(
      "li",
      h("button.item", { type: "button", onclick: () => open(sourceId) }, source.picture && thumbnail(source.picture, ""), text),
      sources.length > 0 && h("ul", sources.map(branch)),
    );
  }
  const sources = byId.get(id)?.derived_from ?? [];
  if (!sources.length) return h("p.muted", "It was not derived from another document.");
  return [h("ul.lineage", sources.map(branch)), truncated && h("p.muted", "There is more: open a source to follow it further.")];
}

export function documentBody(doc) {
  const pictures = PICTURES.filter((name) => doc.blob(name)).map((name) =>
    picture({ sha256: doc.blob(name), box: name === "image" ? doc.numbers("box") : null }, `The document’s ${name}`, { outline: "#5eead4" }),
  );
  return [pictures.length > 0 && h(".document-pictures", pictures), markup(doc)];
}

/** Fills `element`. `open(id)` is called for a source that the user picks. */
export async function showDocument(element, id, open, signal) {
  fill(element, waiting());
  try {
    const doc = await read(id, signal);
    const sources = h(".stack");
    const title = h(".row", h("h2.verdict", doc.kind), badge(doc.meta("layer"), LAYER_TONES[doc.meta("layer")]), h("span.muted", clock(doc.time)));
    const [pictures, xml] = documentBody(doc);
    const provenance = h("section.stack", { "aria-label": "Provenance" }, h("h3", "Derived from"), sources);
    fill(element, h(".stack.padded", title, h(".document-parts", h(".stack", pictures, provenance), xml)));
    fill(sources, await get(`/v1/documents/${segment(id)}/provenance`, {}, signal).then((graph) => lineage(graph, open), failure));
  } catch (error) {
    if (!signal.aborted) fill(element, failure(error));
  }
}
