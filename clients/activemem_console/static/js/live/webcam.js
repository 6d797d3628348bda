/** This device as a camera. It goes on publishing while other views are open. */

import { ApiError, request, tolerate } from "../core/api.js";
import { pause } from "../core/pace.js";
import { Value } from "../core/value.js";
import { newId } from "../core/xml.js";
import { h } from "../ui/dom.js";
import { toast } from "../ui/toast.js";
import { deviceProblem } from "./devices.js";

const NAME_KEY = "activemem-camera";
const MOST_HZ = 15;
const LONGEST_SIDE = 640;
const RETRY_MS = 1000;

/** The same each time, as what an uncalibrated camera saw is known only in its own image. */
function ownName() {
  const kind = matchMedia("(pointer: coarse)").matches ? "phone" : "webcam";
  if (!localStorage.getItem(NAME_KEY)) localStorage.setItem(NAME_KEY, `${kind}-${newId().slice(0, 4)}`);
  return localStorage.getItem(NAME_KEY);
}

/** One frame is in flight at a time, so a slow network lowers the rate and never adds delay. */
async function publish(video, track, name) {
  const canvas = h("canvas");
  const intervalMs = 1000 / Math.min(MOST_HZ, track.getSettings().frameRate || MOST_HZ);
  while (track.readyState === "live") {
    const due = pause(intervalMs);
    const scale = Math.min(1, LONGEST_SIDE / Math.max(video.videoWidth, video.videoHeight));
    const [width, height] = [video.videoWidth, video.videoHeight].map((side) => Math.round(side * scale));
    try {
      // A muted track, as in a phone's background tab, would repeat an old picture as if it were new.
      if (width && !track.muted) {
        Object.assign(canvas, { width, height }).getContext("2d").drawImage(video, 0, 0, width, height);
        const jpeg = await new Promise((resolve) => canvas.toBlob(resolve, "image/jpeg", 0.88));
        await request("POST", "/v1/frames", { query: { camera: name }, body: jpeg });
      }
    } catch (error) {
      tolerate(error);
      await pause(RETRY_MS);
    }
    await due;
  }
}

let stream = null;

export const webcam = {
  /** The camera's name while it is on, else null. */
  name: new Value(null),

  async start() {
    if (stream) return;
    const video = h("video", { playsinline: true });
    try {
      stream = await navigator.mediaDevices.getUserMedia({ video: { facingMode: "environment", width: 640, height: 480 } });
      await Object.assign(video, { muted: true, srcObject: stream }).play();
    } catch (error) {
      webcam.stop();
      throw new ApiError(deviceProblem(error, "camera"), 0);
    }
    const [track] = stream.getVideoTracks();
    track.onended = () => {
      webcam.stop();
      toast("This device’s camera has stopped.", "error");
    };
    webcam.name.set(ownName());
    publish(video, track, ownName());
  },

  stop() {
    for (const track of stream?.getTracks() ?? []) track.stop();
    stream = null;
    webcam.name.set(null);
  },
};
