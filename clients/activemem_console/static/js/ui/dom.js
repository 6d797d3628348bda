/** Builds elements. Strings always become text nodes, so data can never become markup. */

const SVG = "http://www.w3.org/2000/svg";

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

function build(create, selector, children) {
  const [tag, ...classes] = selector.split(".");
  const element = create(tag || "div");
  element.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (value === undefined || value === null || value === false) continue;
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") setStyle(element, value);
    else element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...present(children));
  return element;
}

/** `h("a.card", {href}, "text", child)`. The tag defaults to div; empty children are left out. */
export const h = (selector, ...children) => build((tag) => document.createElement(tag), selector, children);

export const svg = (selector, ...children) => build((tag) => document.createElementNS(SVG, tag), selector, children);

export function setStyle(element, properties) {
  for (const [name, value] of Object.entries(properties)) element.style.setProperty(name, value);
}

export function fill(element, ...children) {
  element.replaceChildren(...present(children));
  return element;
}

const shown = new WeakMap();

/** Fills `element` only when `state` differs from the last time, so that focus and clicks outlast updates. */
export function show(element, state, render) {
  const key = JSON.stringify(state);
  if (shown.get(element) === key) return;
  shown.set(element, key);
  fill(element, render());
}

/** Keeps a child for each item, and rebuilds only those whose item changed. */
export function showEach(element, items, idOf, render) {
  const before = new Map([...element.children].map((child) => [shown.get(child), child]));
  const children = items.map((item) => {
    const key = JSON.stringify(idOf(item));
    const child = before.get(key) ?? render(item);
    before.delete(key);
    shown.set(child, key);
    return child;
  });
  for (const child of [...element.childNodes]) if (!children.includes(child)) child.remove();
  children.forEach((child, index) => {
    if (element.children[index] !== child) element.insertBefore(child, element.children[index] ?? null);
  });
}
