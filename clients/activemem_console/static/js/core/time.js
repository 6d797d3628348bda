/** The server's clock, and times as people read them. */

let offsetMs = 0;

export const now = () => new Date(Date.now() + offsetMs);

let shortestTripMs = Infinity;

/** The quickest round trip gives the best estimate; one that rules the estimate out means that a clock was set. */
export function followClock(serverTime, askedMs, answeredMs) {
  const tripMs = answeredMs - askedMs;
  const measured = new Date(serverTime) - (askedMs + answeredMs) / 2;
  if (tripMs < shortestTripMs || Math.abs(measured - offsetMs) > tripMs + 500) {
    [offsetMs, shortestTripMs] = [measured, tripMs];
  }
}

export function ago(time) {
  const seconds = (now() - new Date(time)) / 1000;
  if (seconds < 5) return "just now";
  const units = [["day", 86400], ["hour", 3600], ["minute", 60], ["second", 1]];
  const [unit, length] = units.find(([, each]) => seconds >= each);
  return new Intl.RelativeTimeFormat("en").format(-Math.floor(seconds / length), unit);
}

const timeOnly = new Intl.DateTimeFormat(undefined, { timeStyle: "medium" });
const dayAndTime = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });

/** Local time, with the day unless it is today. */
export function clock(time) {
  const date = new Date(time);
  return (date.toDateString() === now().toDateString() ? timeOnly : dayAndTime).format(date);
}
