/** The answers that are lists: what happened, what is on a place, what belongs where. */

import { get } from "../core/api.js";
import { find } from "../core/documents.js";
import { href } from "../core/router.js";
import { clock } from "../core/time.js";
import { episodeCard } from "../map/episodes.js";
import { age, button, count, empty, linkButton, meter, percent } from "../ui/controls.js";
import { h } from "../ui/dom.js";
import { thumbnail } from "../ui/picture.js";

const PAGE = 24;
const whereIs = (label) => href("ask", { q: `Where is my ${label}?` });
const nothing = (...parts) => h(".card", empty(...parts));

export async function episodesAnswer({ label, type, place, since, until }, signal) {
  const query = { label, type, place, since, until, order: "newest", limit: PAGE };
  const first = await get("/v1/episodes", query, signal);
  const scope = [type && `“${type}”`, label && `of the ${label}`, place && `on the ${place}`, since && `since ${clock(since)}`, until && `until ${clock(until)}`];
  const described = scope.filter(Boolean).join(" ");

  function render() {
    if (!first.episodes.length) {
      const near = first.suggestions.map((other) => linkButton(other, href("ask", { q: `What happened to the ${other}?` })));
      const advice = `There is no episode${described && ` ${described}`}.${near.length ? " Did you mean one of these?" : ""}`;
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
    const amount = cursor ? "Episodes" : count(first.episodes.length, "episode");
    return [h("p.muted", `${amount}${described && ` ${described}`}, newest first.`), cards, cursor && h(".row", more)];
  }
  return { state: first.episodes.map((episode) => [episode.id, episode.label]), render };
}

export async function placeAnswer({ place, at }, signal) {
  const { anchors } = await get("/v1/anchors", { place, at }, signal);
  const item = ({ label, picture, last_seen }) =>
    h("a.item", { href: whereIs(label) }, thumbnail(picture, label), h("strong.grow.clip", label), h("span.muted", age(last_seen)));
  const map = linkButton("Open the map", href("timeline"));
  return {
    state: anchors.map((anchor) => [anchor.id, anchor.last_seen]),
    render: () => (anchors.length ? h(".card", anchors.map(item)) : nothing("pin", `Nothing is known to be on the ${place}`, "Places get their names on the map.", map)),
  };
}

async function expectations(signal) {
  const scenes = await find("/scene", {}, signal);
  return scenes.flatMap((scene) =>
    scene.children("expected").map((each) => ({
      scene: scene.text("labelled") ?? scene.text("scene"),
      label: each.text("label"),
      probability: each.number("probability"),
      misplaced: each.text("out-of-place") === "true",
      usual: each.text("usual-scene"),
    })),
  );
}

const untaught = () =>
  nothing("tag", "The memory does not know yet what belongs where", "Label a scene or two while you work, and it learns what is usual in each.", linkButton("Label the scene", href("live"), { look: "primary" }));

export async function usualAnswer({ label }, signal) {
  const all = (await expectations(signal)).filter((each) => each.label === label).sort((a, b) => b.probability - a.probability);
  const item = ({ scene, probability }) => h(".item", h("span.grow.clip", scene), meter(probability, scene), percent(probability));
  const verdict = () => h("h2.verdict.padded", `The ${label} is usually in the scene “${all[0].usual ?? all[0].scene}”.`);
  return { state: all, render: () => (all.length ? h(".card", verdict(), all.map(item)) : untaught()) };
}

export async function misplacedAnswer(_, signal) {
  const all = await expectations(signal);
  const misplaced = all.filter((each) => each.misplaced);
  const item = ({ label, scene, usual }) =>
    h("a.item", { href: whereIs(label) }, h("strong", label), h("span.muted", `is in “${scene}”${usual ? `, but usually in “${usual}”` : ""}`));
  const tidy = () => nothing("check", "Nothing is out of place", "Every object in sight is usual for its scene.");
  return { state: all, render: () => (misplaced.length ? h(".card", misplaced.map(item)) : all.length ? tidy() : untaught()) };
}
