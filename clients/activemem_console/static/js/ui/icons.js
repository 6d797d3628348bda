/** Line icons on a 24 px grid. */

import { svg } from "./dom.js";

const ring = (x, y, r) => `M${x - r} ${y}a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0`;

const PATHS = {
  live: "M5 6h9a2 2 0 0 1 2 2v8a2 2 0 0 1-2 2H5a2 2 0 0 1-2-2V8a2 2 0 0 1 2-2zM16 10.5l5-3v9l-5-3",
  search: `${ring(11, 11, 6.5)}M16 16l4.5 4.5`,
  ask: "M6 4h12a2 2 0 0 1 2 2v9a2 2 0 0 1-2 2h-7l-4 3.5V17H6a2 2 0 0 1-2-2V6a2 2 0 0 1 2-2zM8.5 9h7M8.5 12.5h4",
  object: "M12 3l8 4.5v9L12 21l-8-4.5v-9zM4 7.5l8 4.5l8-4.5M12 12v9",
  map: "M3 6.5L9 4l6 2.5L21 4v13.5L15 20l-6-2.5L3 20zM9 4v13.5M15 6.5V20",
  layers: "M12 3.5L21 8l-9 4.5L3 8zM3 12l9 4.5l9-4.5M3 16l9 4.5l9-4.5",
  pulse: "M3 12h4l2.5-7l5 14l2.5-7h4",
  microphone: "M9 6a3 3 0 0 1 6 0v5a3 3 0 0 1-6 0zM5.5 11a6.5 6.5 0 0 0 13 0M12 17.5V21",
  plus: "M12 5v14M5 12h14",
  check: "M5 12.5l4.5 4.5L19 7.5",
  close: "M6 6l12 12M18 6L6 18",
  target: `${ring(12, 12, 7)}${ring(12, 12, 1.5)}M12 2v3M12 19v3M2 12h3M19 12h3`,
  frame: "M4 9V6a2 2 0 0 1 2-2h3M15 4h3a2 2 0 0 1 2 2v3M20 15v3a2 2 0 0 1-2 2h-3M9 20H6a2 2 0 0 1-2-2v-3",
  camera: `M5 7h2.5L9 4.5h6L16.5 7H19a2 2 0 0 1 2 2v8.5a2 2 0 0 1-2 2H5a2 2 0 0 1-2-2V9a2 2 0 0 1 2-2z${ring(12, 13, 3.3)}`,
  edit: "M4 20l1-4.5L16 4.5a2 2 0 0 1 3.5 3.5L8.5 19zM14 7l3 3",
  trash: "M4 7h16M9.5 7V4h5v3M6 7l1 13h10l1-13M10 11v5M14 11v5",
  theme: `${ring(12, 12, 8.5)}M12 3.5v17M12 8l4.5-2.5M12 12.5l7.5-4M12 17l8.5-4.5`,
  leave: "M10 4H6a2 2 0 0 0-2 2v12a2 2 0 0 0 2 2h4M10 12h10M16.5 8l4 4l-4 4",
  arrow: "M5 12h14M13.5 6.5L19 12l-5.5 5.5",
  back: "M14.5 6l-6 6l6 6",
  next: "M9.5 6l6 6l-6 6",
  clock: `${ring(12, 12, 8.5)}M12 7.5V12l3 2`,
  pin: `M12 21c-4.5-4.5-7-7.5-7-11a7 7 0 0 1 14 0c0 3.5-2.5 6.5-7 11z${ring(12, 10, 2.3)}`,
  play: "M8 5l11 7l-11 7z",
  alert: "M12 4l9 16H3zM12 10v4.5M12 17.3v.2",
  eye: `M2.5 12C5 7.5 8 5.5 12 5.5s7 2 9.5 6.5C19 16.5 16 18.5 12 18.5S5 16.5 2.5 12z${ring(12, 12, 2.8)}`,
  tag: "M4 4h7.5l9 9l-7.5 7.5l-9-9zM8.3 8.3h.1",
  picture: `M6 4h12a2 2 0 0 1 2 2v12a2 2 0 0 1-2 2H6a2 2 0 0 1-2-2V6a2 2 0 0 1 2-2zM4 17l5-5l7 8${ring(15, 9, 1.5)}`,
  graph: `${ring(12, 5.5, 2.5)}${ring(5.5, 18.5, 2.5)}${ring(18.5, 18.5, 2.5)}M11 8l-4.5 8M13 8l4.5 8`,
};

export const icon = (name) => svg("svg.icon", { viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d: PATHS[name] }));
