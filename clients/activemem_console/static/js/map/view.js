/** The map at any moment, and the episodes that led to it. */

import { get, tolerate } from "../core/api.js";
import { mirror, subscribe } from "../core/events.js";
import { labels, objects } from "../core/known.js";
import { coalesced, repeat, succession } from "../core/pace.js";
import { go, remember } from "../core/router.js";
import { card, empty, heading, select } from "../ui/controls.js";
import { h, show } from "../ui/dom.js";
import { toast } from "../ui/toast.js";
import { VirtualList } from "../ui/virtual-list.js";
import { episodeRow, ROW_HEIGHT } from "./episodes.js";
import { Places } from "./places.js";
import { Scrubber } from "./scrubber.js";
import { SURFACES, surfacesOf } from "./surface.js";

const PAGE = 100;
const TYPES = [["", "Any change"], ...["appeared", "moved", "removed", "returned"].map((type) => [type, type])];

export function mapView({ at = null, label, type, mark = label }, signal) {
  if (Number.isNaN(+new Date(at))) at = null;
  const places = new Places();
  const surfaces = mirror(SURFACES, signal);
  const list = new VirtualList("Episodes", ROW_HEIGHT, episodeRow);
  const scrubber = new Scrubber({ at, label, onChange: travel, onStep: step, signal });
  const nextList = succession(signal);
  const episodes = (query, its = signal) => get("/v1/episodes", { label, type, order: "newest", limit: PAGE, ...query }, its);
  let anchors = null;
  let listing = null;

  function drawMap() {
    if (anchors && surfaces.now) places.draw(surfacesOf(surfaces.now), anchors, { marked: mark, past: Boolean(at) });
  }

  const loadMap = coalesced(async () => {
    anchors = (await get("/v1/anchors", { at }, signal).catch(tolerate))?.anchors ?? anchors;
    drawMap();
  }, 60, signal);

  const loadList = coalesced(() => {
    const [until, its] = [at, nextList()];
    remember("timeline", { at, label, type, mark: mark === label ? null : mark });
    const fetchPage = (cursor) => episodes({ until, cursor }, its).then((page) => ({ items: page.episodes, next: page.next }));
    const advice = until ? "Move the slider to the right." : "When a taught object appears, moves, leaves or returns, it is listed here.";
    listing = list.load(fetchPage, () => empty("clock", until ? "Nothing had happened yet" : "No episodes yet", advice));
    return listing;
  }, 400, signal);

  const loadNews = coalesced(async () => {
    const page = await episodes({}).catch(tolerate);
    await listing; // an older first page must not come after these, and replace them
    if (page && !at) list.prepend(page.episodes);
  }, 500, signal);

  const loadRange = coalesced(async () => {
    const ends = await Promise.all(["oldest", "newest"].map((order) => episodes({ order, limit: 1, type: null }))).catch(tolerate);
    for (const page of ends ?? []) page.episodes.forEach((episode) => scrubber.include(episode.time));
    await scrubber.count();
  }, 5000, signal);

  function travel(time) {
    at = time;
    loadMap();
    loadList();
  }

  async function step(direction) {
    // Bounds are inclusive, and the times of episodes are finer than the browser's millisecond.
    const bound = at && new Date(+new Date(at) + direction);
    const query = direction < 0 ? { until: bound } : { since: bound, order: "oldest" };
    const [episode] = direction > 0 && !at ? [] : (await episodes({ ...query, limit: 1 })).episodes;
    if (!episode && direction < 0) return toast("There is no earlier episode.");
    mark = episode?.label ?? label;
    return scrubber.choose(episode?.time ?? null);
  }

  function onEvent({ action, doc }) {
    if (action !== "insert") return [loadList(), loadRange()];
    if (!label || doc.text("label") === label) scrubber.add(doc.time);
    return loadNews();
  }

  subscribe({ xpath: "/episode" }, { signal, onEvent, onReady: () => [loadRange(), travel(at)] });
  surfaces.watch(drawMap, signal);
  repeat(() => scrubber.tick(), 1000, signal);
  const filters = h(".row");
  objects.watch(() => {
    loadMap();
    const choices = [["", "All objects"], ...[...new Set([...labels(), label].filter(Boolean))].map((each) => [each, each])];
    show(filters, choices, () => [
      select("Object", choices, label, (chosen) => go("timeline", { at, type, label: chosen })),
      select("Kind of change", TYPES, type, (chosen) => go("timeline", { at, label, type: chosen })),
    ]);
  }, signal);

  return h(
    ".page.full.timeline",
    heading("Map and timeline", null, filters),
    h(".split", h(".card", places.element, scrubber.element), card("Episodes", null, list.element)),
  );
}
