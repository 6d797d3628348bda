/** Times as people type them, in the browser's time zone. */

const UNIT_S = { s: 1, sec: 1, second: 1, m: 60, min: 60, minute: 60, h: 3600, hr: 3600, hour: 3600, d: 86400, day: 86400, w: 604800, week: 604800 };
const COUNTS = { a: 1, an: 1, one: 1, two: 2, three: 3, four: 4, five: 5, six: 6, ten: 10, twenty: 20, thirty: 30, "half an": 0.5 };
const DAY_MS = 86_400_000;
const WEEKDAYS = ["sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday"];
/** First and last hour. "This morning" begins at midnight, so that an early riser misses nothing. */
const PARTS = { morning: [0, 12], afternoon: [12, 18], evening: [18, 24], night: [18, 30] };

const LENGTH = `(?:(\\d+(?:\\.\\d+)?|${Object.keys(COUNTS).join("|")}) ?)?(${Object.keys(UNIT_S).join("|")})s?`;
const AGO = new RegExp(`^${LENGTH} ago$`);
const LAST = new RegExp(`^(?:the )?(?:last|past) ${LENGTH}$`);
const CLOCK = /(?:^| |(?<=\d)t)(?:at )?(?:(noon|midnight)|(\d{1,2})(?::(\d\d)(?::(\d\d))?)? ?(am|pm)?)$/;

function dayNamed(name, now) {
  const back = (days) => new Date(now.getFullYear(), now.getMonth(), now.getDate() - days);
  if (["", "today", "this"].includes(name)) return back(0);
  if (["yesterday", "last"].includes(name)) return back(1);
  const weekday = WEEKDAYS.indexOf(name.replace(/^last /, ""));
  if (weekday >= 0) return back((now.getDay() - weekday + 7) % 7 || (name.startsWith("last") ? 7 : 0));
  if (!/^\d{4}-\d\d-\d\d$/.test(name)) return null;
  const day = new Date(`${name}T00:00`);
  return day.getDate() === Number(name.slice(8)) ? day : null;
}

const at = (day, hours, minutes = 0, seconds = 0) => new Date(day.getFullYear(), day.getMonth(), day.getDate(), hours, minutes, seconds);

function onTheClock(text, now) {
  const match = CLOCK.exec(text);
  if (!match) return null;
  const [, word, hour, minute = 0, second = 0, half] = match;
  const name = text.slice(0, match.index).trim();
  const day = dayNamed(name, now);
  if (!day || hour > (half ? 12 : 23) || minute > 59 || second > 59) return null;
  const hours = word ? (word === "noon" ? 12 : 0) : half ? (hour % 12) + (half === "pm" ? 12 : 0) : Number(hour);
  // With no day, the latest such time that has passed; "3" may be either half of the day, but "03:00" may not.
  const recurring = !half && /^([1-9]|1[01])$/.test(hour) ? [12, 0, -12] : [0, -24];
  const shifts = !name ? recurring : WEEKDAYS.includes(name) ? [0, -7 * 24] : [0];
  const shift = shifts.find((each) => at(day, hours + each, minute, second) <= now) ?? 0;
  const moment = at(day, hours + shift, minute, second);
  return isUnique(moment, hours + shift, Number(minute)) ? moment : null;
}

/** False where the clocks skipped that time or showed it twice: `Date` then takes a later one, or the first. */
function isUnique(moment, hours, minutes) {
  const later = (ms) => new Date(+moment + ms);
  const putBackMs = (later(DAY_MS).getTimezoneOffset() - moment.getTimezoneOffset()) * 60_000;
  const shows = (time) => (time.getHours() - hours) % 24 === 0 && time.getMinutes() === minutes;
  return shows(moment) && !(putBackMs > 0 && shows(later(putBackMs)));
}

/** `{start, end}`, the same for a moment; or null if the words are not understood. */
export function parseWhen(text, now) {
  const length = AGO.exec(text) ?? LAST.exec(text);
  if (length) {
    const start = new Date(now - (COUNTS[length[1]] ?? Number(length[1] ?? 1)) * UNIT_S[length[2]] * 1000);
    return Number.isNaN(+start) ? null : { start, end: text.endsWith("ago") ? start : now };
  }
  if (text === "this week") return { start: dayNamed("monday", now), end: now };
  const [, name, part] = /^(.*?) ?(morning|afternoon|evening|night)?$/.exec(text.replace("tonight", "this evening"));
  const day = dayNamed(name, now);
  if (day) {
    const [first, last] = PARTS[part] ?? [0, 24];
    return { start: at(day, first), end: new Date(Math.min(at(day, last), now)) };
  }
  const moment = onTheClock(text, now);
  return moment ? { start: moment, end: moment } : null;
}
