/** Works out what a typed question asks for. */

import { normalLabel } from "../core/xml.js";
import { parseWhen } from "./when.js";

const LABEL = "\ue000";
const TYPES = [
  [/\b(moved?|moving)\b/, "moved"],
  [/\b(removed|gone|missing|disappear(ed)?|taken|took|left)\b/, "removed"],
  [/\b(returned|back)\b/, "returned"],
  [/\b(appear(ed)?|new|arrived)\b/, "appeared"],
  [/\b(happen(ed)?|changed?|history)\b/, undefined],
];
const LEAD_IN = /^(where('s| is| are| was| were| did i (last )?(put|leave|see)| did| have i (put|left))?|find|show( me)?|locate|have you seen) /;
const OTHER_QUESTION = /^(what|when|who|why|how|which|is|are|was|were|did|does|do|can i|can you|help)\b./;
const TIME_WORDS = /\b(since|ago|before|after|until|during|earlier|o'clock)\b|\bat \d/;

/** Puts a placeholder for the longest known label, so that its words are not read as grammar. */
function withoutLabel(text, labels) {
  for (const label of labels.toSorted((a, b) => b.length - a.length)) {
    const escaped = label.replace(/[.*+?^${}()|[\]\\]/g, "\\$&");
    const pattern = new RegExp(`(?<=^| )${escaped}(?=[?.!,]*( |$))`, "u");
    if (pattern.test(text)) return [text.replace(pattern, LABEL), label];
  }
  return [text, undefined];
}

/** Splits off the longest ending that is a time. */
function withoutTime(text, now) {
  const words = text.split(" ");
  for (let start = 1; start < words.length; start++) {
    const [, lead, phrase] = /^(?:(since|after|before|until|at|on|in|during|as of) )?(.*)$/.exec(words.slice(start).join(" "));
    const when = (lead || !/^\d+$/.test(phrase)) && parseWhen(phrase, now);
    if (when) return [words.slice(0, start).join(" "), { ...when, lead }];
  }
  return [text, undefined];
}

function period(when, now) {
  if (!when) return {};
  if (when.lead === "before" || when.lead === "until") return { until: when.start };
  const open = when.lead === "since" || when.lead === "after" || +when.start === +when.end || when.end >= now;
  return { since: when.start, until: open ? undefined : when.end };
}

const bare = (text) => text.replace(/^(my|the|our|a|an) /, "");

/** `{asks: "where" | "episodes" | "place" | "usual" | "misplaced" | "time" | "other", ...}`; the last two were not understood. */
export function parseQuestion(typed, labels, now) {
  const whole = normalLabel(typed);
  if (labels.includes(whole)) return { asks: "where", label: whole };
  const [masked, label] = withoutLabel(whole.replace(/’(?=s )/g, "'"), labels);
  const [text, when] = withoutTime(masked.replace(/[?.!, ]+$/, ""), now);
  const restore = (part) => bare(part).replace(LABEL, () => label);
  if (TIME_WORDS.test(text)) return { asks: "time" };
  if (/out of place|misplaced/.test(text)) return { asks: "misplaced" };
  if (label && /\b(usually|normally|belongs?)\b/.test(text)) return { asks: "usual", label };
  const stranger = /^where (?:does|do|is|are) (.+) (?:belong|usually|normally)$/.exec(text);
  if (stranger) return { asks: "where", label: bare(stranger[1]) };
  const place = /^what(?:'s| is| was| are| were| lies) (?:on|in|at) (.+)$/.exec(text);
  if (place) return { asks: "place", place: restore(place[1]), at: when?.end };
  const type = !LEAD_IN.test(text) && TYPES.find(([pattern]) => pattern.test(text));
  if (type) {
    const subject = /\b(?:happened to|history of|who (?:moved|took)) (.+)$/.exec(text) ?? /^(?:when )?(?:did|was|has|were|have) (.+) \w+$/.exec(text);
    const where = /\b(?:on|in|from) (.+)$/.exec(text);
    const onlyPlace = label && where?.[1].includes(LABEL);
    const about = subject ? restore(subject[1].replace(/ (on|in|from) .+$/, "")) : undefined;
    return { asks: "episodes", type: type[1], label: onlyPlace ? about : (label ?? about), place: where ? restore(where[1]) : undefined, ...period(when, now) };
  }
  if (!LEAD_IN.test(text) && OTHER_QUESTION.test(text)) return label ? { asks: "where", label, at: when?.end } : { asks: "other" };
  // "The red cup" is not "the cup": the words around a known label stay, and the memory suggests near labels.
  const subject = restore(text.replace(LEAD_IN, "").replace(/ (now|go|gone|last seen|last)$/, ""));
  return { asks: "where", label: subject || whole, at: when?.end };
}
