/** A list of any length: only the rows in sight exist, and pages are fetched as its end comes near. */

import { failure, waiting } from "./controls.js";
import { fill, h, showEach } from "./dom.js";

const SPARE_ROWS = 6;

export class VirtualList {
  #items = [];
  #source = null;
  #rows = h(".virtual-rows", { role: "list" });
  #end = h("div");

  /** `render(item)` gives a row of `rowHeight` pixels; items have an `id`. */
  constructor(name, rowHeight, render) {
    Object.assign(this, { rowHeight, render });
    const attributes = { role: "group", "aria-label": name, onscroll: () => this.#draw() };
    this.element = h(".virtual", attributes, this.#rows, this.#end);
    new ResizeObserver(() => requestAnimationFrame(() => this.#draw())).observe(this.element);
  }

  /** `fetchPage(cursor)` gives `{items, next}`. The old rows stay until the first page is there. */
  async load(fetchPage, whenEmpty) {
    this.#source = { fetchPage, whenEmpty, first: true };
    if (!this.#items.length) fill(this.#end, waiting());
    await this.#fetch();
  }

  /** Puts new items on top, and leaves the rows in sight where they are if the user has scrolled. */
  prepend(items) {
    const recent = new Set(this.#items.slice(0, 1000).map((item) => item.id));
    const added = items.filter((item) => !recent.has(item.id));
    if (!added.length) return;
    const scrolled = this.element.scrollTop;
    if (!this.#items.length) fill(this.#end);
    this.#items = added.concat(this.#items);
    this.#resize();
    if (scrolled > 0) this.element.scrollTop = scrolled + added.length * this.rowHeight;
    this.#draw();
  }

  async #fetch() {
    const source = this.#source;
    source.busy = true;
    let page;
    try {
      page = await source.fetchPage(source.next);
    } catch (error) {
      if (source !== this.#source || error.name === "AbortError") return;
      if (source.first) this.#items = [];
      fill(this.#end, failure(error));
      // Scrolling asks again, but not at once.
      setTimeout(() => (source.busy = false), 2000);
      this.#draw();
      return;
    }
    if (source !== this.#source) return;
    this.#items = source.first ? page.items : this.#items.concat(page.items);
    if (source.first) this.element.scrollTop = 0;
    Object.assign(source, { first: false, busy: false, next: page.next });
    fill(this.#end, page.next ? waiting() : !this.#items.length && source.whenEmpty());
    this.#draw();
  }

  #resize() {
    this.#rows.style.height = `${this.#items.length * this.rowHeight}px`;
  }

  #draw() {
    this.#resize();
    const first = Math.max(0, Math.floor(this.element.scrollTop / this.rowHeight) - SPARE_ROWS);
    const last = first + Math.ceil(this.element.clientHeight / this.rowHeight) + 2 * SPARE_ROWS;
    const row = (item) => h(".virtual-row", { role: "listitem", style: { height: `${this.rowHeight}px` } }, this.render(item));
    showEach(this.#rows, this.#items.slice(first, last), (item) => [item.id, item.revision], row);
    [...this.#rows.children].forEach((child, index) => (child.style.top = `${(first + index) * this.rowHeight}px`));
    if (this.#source?.next && !this.#source.busy && last + 20 > this.#items.length) this.#fetch();
  }
}
