/** The answers that are lists: what happened, what changed, and what is on a place. */

import { href } from "../core/router.js";
import { episodeCard } from "../map/episodes.js";
import { button, empty, linkButton } from "../ui/controls.js";
import { h } from "../ui/dom.js";
import { lastSeen } from "../ui/last-seen.js";
import { thumbnail } from "../ui/picture.js";

const whereIs = (label) => href("ask", { q: `Where is my ${label}?` });
const nothing = (symbol, title, ...actions) => h(".card", empty(symbol, title, "", ...actions, linkButton("Open the timeline", href("timeline"))));

export function episodesAnswer({ answer, headline, next }) {
  function render() {
    const near = answer.suggestions.map((other) => linkButton(other, href("ask", { q: `What happened to the ${other}?` })));
    if (!answer.episodes.length) return nothing("clock", headline, ...near);
    const cards = h(".episode-cards", answer.episodes.map(episodeCard));
    let cursor = answer.next;
    const more = button("Show earlier ones", {
      async onclick() {
        const page = (await next(cursor)).answer;
        cards.append(...page.episodes.map(episodeCard));
        cursor = page.next;
        more.hidden = !cursor;
      },
    });
    return [h("p.muted", headline), cards, cursor && h(".row", more)];
  }
  return { state: answer.episodes.map((episode) => [episode.id, episode.text]), render };
}

export function changesAnswer({ answer: { changes }, headline }) {
  function card({ before, after, ...change }) {
    const pictures = change.type === "removed" ? { before: after.picture } : { before: before?.picture, after: after.picture };
    return episodeCard({ ...change, ...pictures, id: after.evidence });
  }
  return {
    state: changes.map((change) => [change.time, change.text]),
    render: () => (changes.length ? [h("p.muted", headline), h(".episode-cards", changes.toReversed().map(card))] : nothing("clock", headline)),
  };
}

export function objectsAnswer({ answer: { anchors, at }, headline }) {
  const item = ({ label, picture, text, ...anchor }) =>
    h("a.item", { href: whereIs(label) }, thumbnail(picture, label), h(".grow", h("strong", label), h(".muted", text)), h("span.muted", lastSeen(anchor, { past: Boolean(at) })));
  return {
    state: anchors.map((anchor) => [anchor.id, anchor.last_seen, anchor.text]),
    render: () => (anchors.length ? [h("p.muted", headline), h(".card", anchors.map(item))] : nothing("pin", headline)),
  };
}
