/** The lasting documents of each layer, newest first. */

import { get } from "../core/api.js";
import { succession } from "../core/pace.js";
import { go, href, remember } from "../core/router.js";
import { clock } from "../core/time.js";
import { Doc } from "../core/xml.js";
import { button, empty, form, tabs, textInput } from "../ui/controls.js";
import { fill, h } from "../ui/dom.js";
import { VirtualList } from "../ui/virtual-list.js";
import { showDocument } from "./document.js";
import { gist, LAYER_TONES } from "./markup.js";

const LAYERS = {
  "": "Choose a document to see its XML, and to follow it down to the pixels that it came from.",
  pictorial: "The pictorial layer holds pictures: taught views, mosaics and light fields.",
  feature: "The feature layer holds what was measured in them: object models, cameras and planes.",
  episodic: "The episodic layer holds what happened: sightings, anchors, episodes, and candidates, which are the things that nobody taught.",
  categorical: "The categorical layer holds what is typical: context networks and scenes.",
};

export function browseTab({ layer = "", xpath, id }, signal) {
  const detail = h(".card.document");
  const nextDocument = succession(signal);

  function open(chosen) {
    id = chosen;
    remember("memory", { layer, xpath, id });
    for (const item of list.element.querySelectorAll(".item")) item.ariaCurrent = item.dataset.id === id ? "true" : null;
    showDocument(detail, id, open, nextDocument()).then(() => detail.scrollIntoView({ block: "nearest" }));
  }

  function row(listed) {
    const doc = Doc.parse(listed.xml);
    return h(
      "button.item",
      { type: "button", "data-id": listed.id, "aria-current": listed.id === id && "true", onclick: () => open(listed.id) },
      h("span.dot", { "data-tone": LAYER_TONES[listed.layer], title: listed.layer }),
      h(".grow", h(".line", h("strong.grow.clip", listed.kind), h("time.muted.small", clock(doc.time))), h(".muted.small.clip", gist(doc))),
    );
  }

  async function fetchPage(cursor) {
    const page = await get("/v1/documents", { layer, xpath, cursor, order: "newest", fleeting: false, limit: 100 }, signal);
    return { items: page.documents, next: page.next };
  }

  const list = new VirtualList("Documents", 56, row);
  list.load(fetchPage, () => empty("layers", "No documents here", xpath ? "Nothing matches that XPath." : "Teach an object, and the layers fill."));
  if (id) open(id);
  else fill(detail, empty("layers", "Four layers, each grounded in the one below", LAYERS[layer] ?? LAYERS[""]));

  const filter = textInput("XPath", { value: xpath, placeholder: "/anchor[@label='cup']", class: "mono" });
  const search = form(() => go("memory", { layer, xpath: filter.value.trim() }), h(".line", filter, button("Find", { type: "submit" })));
  const links = Object.keys(LAYERS).map((each) => [each ? each[0].toUpperCase() + each.slice(1) : "All", href("memory", { layer: each, xpath }), each === layer]);
  return [h(".toolbar", tabs("Layers", links), search), h(".split.browser", h(".card", list.element), detail)];
}
