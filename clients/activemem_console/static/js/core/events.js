/** Subscriptions that reconnect by themselves. */

import { link } from "./api.js";
import { connect } from "./sockets.js";
import { Value } from "./value.js";
import { Doc } from "./xml.js";

const RETRY_MS = [250, 500, 1000, 2000];

/**
 * Calls `onEvent({action, id, doc, ...})` for each change that matches, until `signal` is aborted.
 * A new connection starts from the present and calls `onReady`, where the caller reads again what it shows;
 * with `resume`, it continues where the last one ended instead. `onGap({reason, detail})` says what has been missed.
 */
export function subscribe(query, { onEvent, onReady, onClose, onProblem, onGap, resume = false, signal }) {
  let failures = 0;
  let cursor = {};

  function receive(message) {
    if (message.detail) {
      if (message.status === 401) link.set("signed-out");
      if (message.code === "cursor-lost") {
        cursor = {};
        onGap?.({ reason: "trimmed", detail: "the changes made while the connection was down are not known any more" });
      } else onProblem?.(message);
      return;
    }
    if (resume && message.revision !== null && message.revision !== undefined) {
      cursor = { after: message.revision, memory: message.memory ?? cursor.memory, term: message.term ?? cursor.term };
    }
    if (message.action === "ready") {
      failures = 0;
      onReady?.();
    } else if (message.action !== "progress") {
      const gone = message.action === "remove" || message.action === "leave";
      onEvent?.({ ...message, gone, doc: message.xml ? Doc.parse(message.xml) : null });
    }
    if (message.gap) onGap?.(message.gap);
  }

  function open() {
    if (signal?.aborted || link.now === "signed-out") return;
    connect({ query: () => ({ ...query, ...cursor }), onMessage: receive, onClose: reopen, signal });
  }

  function reopen() {
    onClose?.();
    setTimeout(open, RETRY_MS[Math.min(failures++, RETRY_MS.length - 1)]);
  }

  open();
}

/** The documents that match now, kept up to date: null until they are known, then a list. */
export function mirror(xpath, signal) {
  const documents = new Value(null);
  let byId;
  let synced;
  subscribe(
    { xpath, snapshot: true },
    {
      signal,
      onReady() {
        byId = new Map();
        synced = false;
      },
      onEvent({ action, gone, id, doc }) {
        if (action === "synced") synced = true;
        else if (gone) byId.delete(id);
        else byId.set(id, doc);
        if (synced) documents.set([...byId.values()]);
      },
    },
  );
  return documents;
}
