// Follow the episodes from plain JavaScript, and go on after a break with no gap.
// Run `eval "$(activemem env)"`, then `node 06_websocket.mjs` (before Node.js 22, add --experimental-websocket).
const { ACTIVEMEM_URL: url, ACTIVEMEM_TOKEN: token } = process.env;
const query = new URLSearchParams({ xpath: "/episode" });

function follow() {
  const socket = new WebSocket(`${url.replace("http", "ws")}/v1/events?${query}`, ["activemem", `bearer.${token}`]);
  socket.onclose = () => setTimeout(follow, 1000);
  socket.onmessage = ({ data }) => {
    const event = JSON.parse(data);
    if (!event.action) throw new Error(event.detail);
    if (event.memory) query.set("memory", event.memory);
    if (event.revision !== null) query.set("after", event.revision);
    if (event.gap) console.error(`Gap: ${event.gap.detail}`);
    if (event.action === "ready") console.log("Listening.");
    else if (event.xml) console.log(event.action, event.xml);
  };
}

follow();
