/** The connections that carry subscriptions: a websocket each, or else one HTTP stream for all.
 *
 * An iPhone does not extend an accepted self-made certificate to websockets. It cannot have a stream for each
 * subscription either, as a browser keeps six connections to a server at most.
 */

import { address, link, pageKey, request } from "./api.js";

let websockets = "untried";
const sharing = new Set();
let stream = new AbortController();

/** Connects once, with the parameters that `query()` gives. `onClose` is not called after `signal` is aborted. */
export function connect(subscription) {
  if (websockets === "fail") share(subscription);
  else openWebsocket(subscription);
}

function openWebsocket(subscription) {
  const { query, onMessage, onClose, signal } = subscription;
  const url = location.origin.replace("http", "ws") + address("/v1/events", query());
  const socket = new WebSocket(url, ["activemem", `page.${pageKey.get()}`]);
  // Closing a socket that is still connecting counts as an error, so it is closed once open.
  const close = () => socket.readyState === WebSocket.OPEN && socket.close();
  signal?.addEventListener("abort", close);
  socket.onopen = () => {
    websockets = "work";
    if (signal?.aborted) close();
  };
  socket.onmessage = ({ data }) => signal?.aborted || onMessage(JSON.parse(data));
  socket.onclose = () => {
    signal?.removeEventListener("abort", close);
    if (websockets === "untried") websockets = "fail";
    if (!signal?.aborted) onClose();
  };
}

function share(subscription) {
  sharing.add(subscription);
  subscription.signal?.addEventListener("abort", () => sharing.delete(subscription) && reopen(), { once: true });
  reopen();
}

/** To the other subscriptions this is a reconnection. A view makes and ends several at once, so it waits a turn. */
function reopen() {
  stream.abort();
  const { signal } = (stream = new AbortController());
  setTimeout(() => signal.aborted || !sharing.size || read([...sharing], signal));
}

async function read(subscriptions, signal) {
  const end = (subscription) => sharing.delete(subscription) && subscription.onClose();
  const json = subscriptions.map(({ query }) => query());
  const body = await request("POST", "/v1/events", { json, signal, as: "stream" }).catch(() => null);
  const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let piece; (piece = await reader?.read().catch(() => null))?.value && !signal.aborted; ) {
    const events = (rest + piece.value).split("\n\n");
    rest = events.pop();
    for (const [, name, data] of events.map((text) => text.match(/^event: (\w+)\ndata: (.*)/s)).filter(Boolean)) {
      const [subscription, message] = [subscriptions[name], JSON.parse(data)];
      if (message.status === 401) link.set("signed-out");
      if (!sharing.has(subscription)) continue;
      try {
        subscription.onMessage(message);
      } catch (error) {
        reportError(error); // one view's mistake must not end the others' events
      }
      if (message.detail) end(subscription);
    }
  }
  if (!signal.aborted) subscriptions.forEach(end);
}
