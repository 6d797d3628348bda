/** An episode as a row, a card and a dialog, each with its pictures of before and after. */

import { href } from "../core/router.js";
import { clock } from "../core/time.js";
import { colourOf } from "../ui/colour.js";
import { age, badge, linkButton } from "../ui/controls.js";
import { openDialog } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { picture } from "../ui/picture.js";

export const ROW_HEIGHT = 68;

function pair({ type, label, before, after }, options, captioned) {
  const side = (name, source, dashed) =>
    h("figure", picture(source, `The ${label}, ${name.toLowerCase()}`, { ...options, dashed }), captioned && before && h("figcaption", name));
  return h(".pair", before && side("Before", before), (after || !before) && side("After", after, type === "removed"));
}

function open(episode) {
  const { id, type, label, time } = episode;
  const body = [
    h("p.muted", [clock(time), episode.detail].filter(Boolean).join(" · ")),
    pair(episode, { outline: colourOf(label) }, true),
    h(".row", linkButton("Show this moment", href("timeline", { at: time, mark: label }), { symbol: "clock" }), linkButton("Evidence", href("memory", { id }))),
  ];
  openDialog(`The ${label} ${type === "removed" ? "was removed" : type}`, body, { wide: true });
}

const title = ({ label, type }) => h(".line", h("strong.clip", label), badge(type, type));

export function episodeRow(episode) {
  return h(
    "button.item.episode",
    { type: "button", onclick: () => open(episode) },
    h(".grow", title(episode), h(".muted.small.clip", [clock(episode.time), episode.detail].filter(Boolean).join(" · "))),
    pair(episode, { aspect: 1, margin: 1.8, size: 100 }),
  );
}

export function episodeCard(episode) {
  const aspect = episode.before && episode.after ? 1 : 2;
  return h(
    "button.card.episode-card",
    { type: "button", onclick: () => open(episode) },
    pair(episode, { aspect, margin: 3.5, size: 480, outline: colourOf(episode.label) }, true),
    h(".padded", title(episode), h(".muted.small.clip", age(episode.time), episode.detail && ` · ${episode.detail}`)),
  );
}
