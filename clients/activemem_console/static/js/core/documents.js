/** Finding and changing documents. */

import { get, patiently, post, request, segment } from "./api.js";
import { Doc, newId } from "./xml.js";

/** Every match, or the first `limit`. */
export async function find(xpath, { limit = Infinity, ...query } = {}, signal) {
  const found = [];
  let cursor;
  do {
    const page = await get("/v1/documents", { xpath, ...query, cursor, limit: Math.min(limit, 500) }, signal);
    found.push(...page.documents.map((listed) => Doc.parse(listed.xml)));
    cursor = page.next;
  } while (cursor && found.length < limit);
  return found;
}

export async function read(id, signal) {
  return Doc.parse(await request("GET", `/v1/documents/${segment(id)}`, { signal, as: "text" }));
}

export const inserting = (doc, id = newId()) => ({ action: "insert", id, xml: String(doc) });
export const replacing = (doc, id = doc.id) => ({ action: "replace", id, xml: String(doc) });
export const removing = (id) => ({ action: "remove", id });

/** Applies the operations together or not at all. */
export const commit = (...operations) => post("/v1/transactions", { operations });

export async function insert(doc, id = newId()) {
  await commit(inserting(doc, id));
  return id;
}

export async function xquery(text, variables = {}, signal) {
  return (await patiently(() => post("/v1/query", { xquery: text, variables }, signal))).items;
}
