/** Reads and writes documents. Parsed XML is only ever read for its values: none of it joins the page. */

const M = "urn:activemem";
const rules = { createHTML: (text) => text };
const policy = globalThis.trustedTypes?.createPolicy("xml", rules) ?? rules;

export class Doc {
  constructor(element) {
    this.element = element;
  }

  static parse(xml) {
    return new Doc(new DOMParser().parseFromString(policy.createHTML(xml), "application/xml").documentElement);
  }

  /** `m:NAME` among the attributes is metadata. Arrays are joined with spaces; null and undefined are left out. */
  static make(kind, attributes = {}, ...children) {
    const doc = new Doc(document.implementation.createDocument(null, kind).documentElement).set(attributes);
    doc.element.append(...children.flat().filter(Boolean).map((child) => child.element ?? child));
    return doc;
  }

  static blob(name, sha256) {
    return Doc.make(name, { "m:blob": sha256 });
  }

  set(attributes) {
    for (const [name, value] of Object.entries(attributes)) {
      if (value === undefined || value === null) continue;
      const text = Array.isArray(value) ? value.join(" ") : (value.toISOString?.() ?? String(value));
      this.element.setAttributeNS(name.startsWith("m:") ? M : null, name, text);
    }
    return this;
  }

  get kind() {
    return this.element.localName;
  }

  get id() {
    return this.meta("id");
  }

  get time() {
    return new Date(this.meta("time"));
  }

  get content() {
    return this.element.textContent;
  }

  meta(name) {
    return this.element.getAttributeNS(M, name);
  }

  text(name) {
    return this.element.getAttribute(name);
  }

  number(name) {
    return this.numbers(name)?.[0] ?? null;
  }

  numbers(name) {
    const text = this.text(name)?.trim();
    return text ? text.split(/\s+/).map(Number) : null;
  }

  children(name) {
    return [...this.element.children].filter((child) => !name || child.localName === name).map((child) => new Doc(child));
  }

  child(name) {
    return this.children(name)[0] ?? null;
  }

  blob(name) {
    return this.child(name)?.meta("blob") ?? null;
  }

  copy() {
    return new Doc(this.element.cloneNode(true));
  }

  toString() {
    return new XMLSerializer().serializeToString(this.element);
  }
}

/** `text` as an XPath 1.0 string, whatever quotes it holds. */
export function literal(text) {
  return text.includes("'") ? `concat('${text.split("'").join(`', "'", '`)}')` : `'${text}'`;
}

/** The one spelling of a label, as the memory keeps it. */
export const normalLabel = (text) => text.toLowerCase().trim().replace(/\s+/g, " ").normalize("NFC");

export function newId() {
  return Array.from(crypto.getRandomValues(new Uint8Array(16)), (byte) => byte.toString(16).padStart(2, "0")).join("");
}
