/** XML laid out and coloured for reading. */

import { ago } from "../core/time.js";
import { h } from "../ui/dom.js";

/** More would make the page slow; the whole document is a download away. */
const MOST_LINES = 600;
const MOST_CHARACTERS = 4000;
const LONG_TAG = 70;

const cut = (text) => (text.length > MOST_CHARACTERS ? `${text.slice(0, MOST_CHARACTERS)}…` : text);

function* lines(node, depth) {
  const line = (indent, ...parts) => h("div", { style: { "--depth": indent } }, parts);
  if (node.nodeType !== Node.ELEMENT_NODE) {
    const text = cut(node.textContent.trim());
    yield line(depth, node.nodeType === Node.COMMENT_NODE ? h("span.muted", `<!-- ${text} -->`) : text);
    return;
  }
  const tag = (text) => h("span.xml-tag", text);
  const attributes = [...node.attributes].filter(({ name }) => name !== "xmlns:m");
  const spelled = attributes.map(({ name, value, prefix }) => [h(prefix ? "span.muted" : "span.xml-name", `${name}=`), `"${cut(value)}"`]);
  const children = [...node.childNodes].filter((child) => child.nodeType === Node.ELEMENT_NODE || child.textContent.trim());
  const onlyText = children.length === 1 && children[0].nodeType === Node.TEXT_NODE;
  const close = onlyText ? [tag(">"), cut(node.textContent), tag(`</${node.tagName}>`)] : tag(children.length ? ">" : "/>");
  if (attributes.length > 1 && attributes.reduce((sum, { name, value }) => sum + name.length + value.length, 0) > LONG_TAG) {
    yield line(depth, tag(`<${node.tagName}`));
    for (const each of spelled) yield line(depth + 2, each, each === spelled.at(-1) && close);
  } else {
    yield line(depth, tag(`<${node.tagName}`), spelled.map((each) => [" ", each]), close);
  }
  if (onlyText || !children.length) return;
  for (const child of children) yield* lines(child, depth + 1);
  yield line(depth, tag(`</${node.tagName}>`));
}

export function markup(doc) {
  const block = h(".markup.mono");
  for (const line of lines(doc.element, 0)) {
    if (block.children.length === MOST_LINES) {
      block.append(h("div.muted", `… the rest is left out. To get it all: activemem get ${doc.id}`));
      break;
    }
    block.append(line);
  }
  return block;
}

/** A few words that tell a document from others of its kind. */
export function gist(doc) {
  if (doc.kind === "candidate") return `An untaught thing · ${doc.text("camera")} · ${doc.text("gone") ? "gone" : `seen ${ago(doc.text("last-seen"))}`}`;
  if (doc.kind === "exclusion") return "Keeps a forgotten thing from being stored again";
  const named = ["label", "type", "name", "scene", "state", "camera"].map((name) => doc.text(name)).filter(Boolean);
  return named.slice(0, 3).join(" · ") || doc.content.trim().slice(0, 80) || (doc.text("width") && `${doc.text("width")} × ${doc.text("height")}`) || doc.id;
}

export const LAYER_TONES = { pictorial: "warn", feature: "info", episodic: "good", categorical: "violet" };
