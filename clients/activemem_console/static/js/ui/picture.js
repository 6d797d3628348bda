/** Stored pictures. They are decoded and painted on a canvas, so a blob is never loaded as a document. */

import { download } from "../core/api.js";
import { centre } from "../core/geometry.js";
import { h, setStyle } from "./dom.js";
import { icon } from "./icons.js";

const CACHED = 200;
const SETTLE_MS = 60;
const blobs = new Map();

export async function bitmap(sha256) {
  const pending = blobs.get(sha256) ?? download(sha256);
  blobs.delete(sha256);
  blobs.set(sha256, pending);
  if (blobs.size > CACHED) blobs.delete(blobs.keys().next().value);
  pending.catch(() => blobs.delete(sha256));
  return createImageBitmap(await pending);
}

/** The part of `image` with this aspect ratio around `box`, `margin` times as large where the image allows. */
function around(image, box, aspect, margin) {
  const wanted = box ? Math.max(box[2], box[3] * aspect) * margin : Infinity;
  const width = Math.min(wanted, image.width, image.height * aspect);
  const height = width / aspect;
  const [x, y] = centre(box ?? [0, 0, image.width, image.height]);
  const clamp = (value, most) => Math.max(0, Math.min(value, most));
  return [clamp(x - width / 2, image.width - width), clamp(y - height / 2, image.height - height), width, height];
}

/** Whether it is a crop on a grey frame, as the pictures of an object that was taught afterwards are. */
function isCrop(image) {
  const side = 128;
  const context = h("canvas", { width: side, height: side }).getContext("2d", { willReadFrequently: true });
  context.drawImage(image, 0, 0, side, side);
  const pixels = new Uint32Array(context.getImageData(0, 0, side, side).data.buffer);
  const grey = pixels.filter((pixel) => pixel === 0xff808080).length;
  return grey > pixels.length / 2 && grey < pixels.length;
}

function paint(figure, image, box, { aspect, margin = 1.3, size = 1280, outline, dashed }) {
  if (box && !aspect && isCrop(image)) {
    aspect = image.width / image.height;
    figure.title = "Only this part of the frame is kept";
  }
  const [x, y, width, height] = aspect ? around(image, box, aspect, margin) : [0, 0, image.width, image.height];
  const scale = Math.min(1, size / width);
  const canvas = h("canvas", { width: Math.ceil(width * scale), height: Math.ceil(height * scale) });
  const context = canvas.getContext("2d");
  context.imageSmoothingQuality = "high";
  context.drawImage(image, x, y, width, height, 0, 0, canvas.width, canvas.height);
  image.close();
  setStyle(figure, { "--aspect": width / height });
  figure.replaceChildren(canvas);
  if (box && outline) {
    const style = { ...boxStyle([box[0] - x, box[1] - y, box[2], box[3]], width, height), "--colour": outline };
    figure.append(h(dashed ? ".outline.dashed" : ".outline", { style }));
  }
}

/** CSS that places `box` over a picture of this size, at any scale. */
export function boxStyle([x, y, boxWidth, boxHeight], width, height) {
  const share = (value, whole) => `${(100 * value) / whole}%`;
  return { left: share(x, width), top: share(y, height), width: share(boxWidth, width), height: share(boxHeight, height) };
}

/** `source` is `{sha256, box}` or null. With `aspect` it is cropped around the box; `outline` is the box's colour. */
export function picture(source, description, options = {}) {
  const figure = h(".picture", { role: "img", "aria-label": description, style: { "--aspect": options.aspect ?? 4 / 3 } });
  const missing = () => figure.replaceChildren(icon("picture"));
  if (!source?.sha256) missing();
  else {
    // Rows that are scrolled past at speed are gone again before they cost a download.
    setTimeout(() => {
      if (figure.isConnected) bitmap(source.sha256).then((image) => paint(figure, image, source.box, options), missing);
    }, SETTLE_MS);
  }
  return figure;
}

export const thumbnail = (source, description) => picture(source, description, { aspect: 1, size: 320 });
