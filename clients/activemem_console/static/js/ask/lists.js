/** The answers that are lists: what happened, and what is on a place. */

import { get } from "../core/api.js";
import { href } from "../core/router.js";
import { clock } from "../core/time.js";
import { episodeCard } from "../map/episodes.js";
import { button, count, empty, linkButton } from "../ui/controls.js";
import { h } from "../ui/dom.js";
import { lastSeen } from "../ui/last-seen.js";
import { thumbnail } from "../ui/picture.js";

const PAGE = 24;
const whereIs = (label) => href("ask", { q: `Where is my ${label}?` });
const nothing = (...parts) => h(".card", empty(...parts));

export async function episodesAnswer({ label, type, place, since, until }, signal) {
  const query = { label, type, place, since, until, order: "newest", limit: PAGE };
  const first = await get("/v1/episodes", query, signal);
  const scope = [label && `of the ${label}`, place && `on the ${place}`, since && `since ${clock(since)}`, until && `until ${clock(until)}`];
  const described = scope.filter(Boolean).join(" ");
  const noun = type ? `“${type}” episode` : "episode";

  function render() {
    if (!first.episodes.length) {
      const near = first.suggestions.map((other) => linkButton(other, href("ask", { q: `What happened to the ${other}?` })));
      const advice = `There is no ${noun}${described && ` ${described}`}.${near.length ? " Did you mean one of these?" : ""}`;
      return nothing("clock", "Nothing like that happened", advice, ...near, linkButton("Open the timeline", href("timeline")));
    }
    const cards = h(".episode-cards", first.episodes.map(episodeCard));
    let cursor = first.next;
    const more = button("Show earlier ones", {
      async onclick() {
        const page = await get("/v1/episodes", { ...query, cursor }, signal);
        cards.append(...page.episodes.map(episodeCard));
        cursor = page.next;
        more.hidden = !cursor;
      },
    });
    const amount = cursor ? `The ${noun}s` : count(first.episodes.length, noun);
    return [h("p.muted", `${amount}${described && ` ${described}`}, newest first.`), cards, cursor && h(".row", more)];
  }
  return { state: first.episodes.map((episode) => [episode.id, episode.label]), render };
}

export async function placeAnswer({ place, at }, signal) {
  const { anchors } = await get("/v1/anchors", { place, at }, signal);
  const item = ({ label, picture, ...anchor }) =>
    h("a.item", { href: whereIs(label) }, thumbnail(picture, label), h("strong.grow.clip", label), h("span.muted", lastSeen(anchor, { past: Boolean(at) })));
  const map = linkButton("Open the map", href("timeline"));
  return {
    state: anchors.map((anchor) => [anchor.id, anchor.last_seen]),
    render: () => (anchors.length ? h(".card", anchors.map(item)) : nothing("pin", `Nothing is known to be on the ${place}`, "Places get their names on the map.", map)),
  };
}
