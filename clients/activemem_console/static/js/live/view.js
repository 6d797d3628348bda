/** What the cameras see now. The side holds either the objects and the scene, or a lesson. */

import { objects } from "../core/known.js";
import { succession } from "../core/pace.js";
import { href, remember } from "../core/router.js";
import { appearance, portrait, summary } from "../objects/summary.js";
import { untaughtNotice } from "../objects/untaught.js";
import { attempt, button, card, empty, heading, linkButton, percent } from "../ui/controls.js";
import { fill, h, show, showEach } from "../ui/dom.js";
import { icon } from "../ui/icons.js";
import { thumbnail } from "../ui/picture.js";
import { toast } from "../ui/toast.js";
import { inspection } from "./inspection.js";
import { sceneCard } from "./scene.js";
import { Teacher } from "./teach.js";
import { Viewer } from "./viewer.js";
import { webcam } from "./webcam.js";

function inSight({ anchors: [anchor] }) {
  const reliability = anchor?.state === "present" && `, reliability ${percent(anchor.reliability)}`;
  return h(".line.muted.small", h("span.dot", { "data-tone": "good" }), h("span.clip", "In view", reliability));
}

function objectsCard(sought, seek, inView, signal) {
  const list = h(".finder");
  function item(object) {
    const { label } = object;
    function toggle() {
      seek((sought = sought === label ? null : label));
      for (const each of list.querySelectorAll("button")) each.ariaPressed = String(each.dataset.label === sought);
    }
    const attributes = { type: "button", title: `Find the ${label}`, "data-label": label, "aria-pressed": String(label === sought), onclick: toggle };
    return h("button.item", attributes, thumbnail(portrait(object), ""), h(".grow", h("strong.clip", label), h(".summary")), icon("target"));
  }
  function draw() {
    const all = objects.now;
    if (!all) return;
    const none = () => empty("object", "Nothing is taught yet", "Click an object in the picture, and give it a name.");
    showEach(list, all.length ? all : [null], (object) => object && [object.label, object.picture], (object) => (object ? item(object) : none()));
    all.forEach((object, index) => {
      const seen = inView.now.split("\n").includes(object.label);
      const state = [appearance(object), seen, object.anchors[0]?.reliability];
      show(list.children[index].querySelector(".summary"), state, () => (seen ? inSight : summary)(object));
    });
  }
  objects.watch(draw, signal);
  inView.watch(draw, signal);
  const element = card("Find", linkButton("All objects", href("objects"), { look: "quiet" }), list);
  element.classList.add("grow");
  return element;
}

export function liveView({ camera, find, teach, label }, signal) {
  const side = h(".side");
  const nextPanel = succession(signal);
  const viewer = new Viewer({ wanted: camera, onPick: (target) => attempt(() => (teacher ?? openTeacher()).pick(target)), signal });
  const teachButton = button("Teach an object", { symbol: "plus", look: "primary", writes: true, onclick: () => openTeacher().name.focus() });
  const cameraButton = h(".row");
  const page = h(".page.full.live", heading("Live", null, inspection(viewer, signal), cameraButton, teachButton), h(".split", viewer.element, side));
  let teacher = null;

  function seek(sought) {
    viewer.seek(sought);
    remember("live", { camera, find: sought });
  }

  function setPanel(its, ...parts) {
    teacher = its;
    teachButton.hidden = Boolean(teacher);
    page.classList.toggle("teaching", Boolean(teacher));
    fill(side, parts);
  }

  function openOverview(sought) {
    const its = nextPanel();
    setPanel(null, objectsCard(sought, seek, viewer.inView, its), sceneCard(its), untaughtNotice(its));
    viewer.follow(null);
    seek(sought);
  }

  function openTeacher(name) {
    function onDone(taught) {
      openOverview(taught);
      teachButton.focus();
      if (taught) toast(`The ${taught} is taught. Move it, then ask where it is.`);
    }
    const opened = new Teacher({ label: name, viewer, onDone, signal: nextPanel() });
    setPanel(opened, opened.element);
    viewer.seek(null);
    return opened;
  }

  webcam.name.watch((name) => {
    const onclick = () => (name ? webcam.stop() : webcam.start());
    fill(cameraButton, button(name ? "Stop this camera" : "Use this camera", { symbol: "camera", writes: true, onclick }));
  }, signal);
  if (teach) {
    openTeacher(label);
    queueMicrotask(() => teacher.name.focus());
  } else openOverview(find);
  return page;
}
