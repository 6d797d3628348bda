/** Push to talk. The recording goes to the memory's own speech agent, never to the browser's speech service. */

import { ApiError, upload } from "../core/api.js";
import { insert } from "../core/documents.js";
import { subscribe } from "../core/events.js";
import { isProvided } from "../core/session.js";
import { Doc, literal, newId } from "../core/xml.js";
import { deviceProblem } from "../live/devices.js";
import { attempt, button, command } from "../ui/controls.js";
import { openDialog } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { toast } from "../ui/toast.js";
import { record } from "./recorder.js";

const LONGEST_MS = 9000;
const ANSWER_MS = 90_000;
/** A shorter press is a tap, which starts a recording that the next press ends. */
const HOLD_MS = 400;

let offered = null;

/**
 * Until `signal` is aborted, listens for `commands()` in place of the menu's: pairs of a phrase and what to do.
 * `otherwise(text, guess)` gets speech that fits none of them, such as a new object's name, and says whether it took it.
 */
export function listenFor(commands, otherwise, signal) {
  const mine = (offered = { commands, otherwise });
  signal.addEventListener("abort", () => offered === mine && (offered = null));
}

function explain() {
  openDialog("Speech is not running", [
    h("p.muted", "Speech is recognised by an agent on your own machines; no audio leaves them. In the activemem checkout, install it:"),
    command('pip install ".[speech]"'),
    h("p.muted", "Then start it beside the others. It downloads a 150 MB model once."),
    command("activemem agent speech"),
  ]);
}

async function transcribe(audio, phrases) {
  const id = newId();
  const waiting = new AbortController();
  let ready;
  let answer;
  const subscribed = new Promise((resolve) => (ready = resolve));
  const answered = new Promise((resolve) => (answer = resolve));
  const timer = setTimeout(() => [ready(), answer(null)], ANSWER_MS);
  subscribe({ xpath: `/transcript[@utterance=${literal(id)}]` }, { onReady: ready, onEvent: ({ doc }) => answer(doc), signal: waiting.signal });
  try {
    await subscribed;
    const blob = Doc.blob("audio", await upload(audio, { fleeting: true }));
    await insert(Doc.make("utterance", {}, blob, phrases.map((text) => Doc.make("phrase", { text }))), id);
    const transcript = await answered;
    if (!transcript || transcript.text("error")) throw new ApiError(transcript?.text("error") ?? "The speech agent did not answer.", 0);
    return transcript;
  } finally {
    clearTimeout(timer);
    waiting.abort();
  }
}

async function obey(audio, { commands, otherwise }) {
  const actions = new Map(commands());
  const transcript = audio && (await transcribe(audio, [...actions.keys()]));
  const [phrase, guess, label, heard] = ["phrase", "guess", "label", "heard"].map((name) => transcript?.text(name));
  const quoted = (text) => `“${text.replace("{label}", () => label)}”`;
  if (phrase) {
    toast(`Heard ${quoted(phrase)}`);
    await actions.get(phrase)(label);
  } else if (heard && (await otherwise?.(heard, guess))) toast(`Heard “${heard}”`);
  else if (guess) {
    const note = heard && h("p.muted", `It sounded like “${heard}”.`);
    openDialog(`Did you say ${quoted(guess)}?`, note, { confirm: "Yes", action: () => actions.get(guess)(label) }).querySelector("[type=submit]").focus();
  } else if (!heard) toast("Nothing was heard. Hold the button while you speak.");
  else toast(`Heard “${heard}”, which is no command or question. Try ${[...actions.keys()].slice(-3).map((each) => `“${each.replace("{label}", "…")}”`).join(", ")}.`);
}

export function talkButton(menu, signal) {
  const element = button("Talk", { symbol: "microphone", writes: true, "aria-label": "Push to talk", "aria-pressed": "false" });
  element.classList.add("talk");
  element.title ||= "Hold this, or the V key, while you speak";
  let recording = null;

  function set(text) {
    element.lastChild.textContent = text;
    element.ariaPressed = String(text === "Listening");
    element.ariaBusy = String(text === "Thinking");
  }

  async function begin() {
    if (recording) return end();
    if (element.disabled || element.ariaBusy === "true") return undefined;
    if (!isProvided("transcript")) return explain();
    const mine = (recording = { began: performance.now() });
    try {
      mine.stop = await record();
    } catch (error) {
      recording = null;
      return toast(deviceProblem(error, "microphone"), "error");
    }
    set("Listening");
    mine.timer = setTimeout(end, mine.ended ? 0 : LONGEST_MS);
    return undefined;
  }

  async function end() {
    if (!recording) return;
    recording.ended = true;
    const { stop, timer } = recording;
    if (!stop) return;
    recording = null;
    clearTimeout(timer);
    set("Thinking");
    await attempt(async () => obey(await stop(), offered ?? menu)).finally(() => set("Talk"));
  }

  const release = () => recording && performance.now() - recording.began > HOLD_MS && end();
  const isTalkKey = (event) => event.key === "v" && !event.repeat && !event.ctrlKey && !event.metaKey && !event.target.closest("input[type=text], textarea, select, dialog");
  element.addEventListener("pointerdown", (event) => {
    element.setPointerCapture(event.pointerId);
    begin();
  });
  element.addEventListener("pointerup", release);
  element.addEventListener("contextmenu", (event) => event.preventDefault());
  // A click with no pointer comes from the keyboard or a screen reader.
  element.addEventListener("click", (event) => event.detail === 0 && begin());
  addEventListener("keydown", (event) => isTalkKey(event) && begin(), { signal });
  addEventListener("keyup", (event) => isTalkKey(event) && release(), { signal });
  return element;
}
