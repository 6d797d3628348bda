/** A label has one colour everywhere. All are light enough for black text, and stand out on video. */

const PALETTE = ["#5eead4", "#fcd34d", "#93c5fd", "#f9a8d4", "#bef264", "#fdba74", "#c4b5fd", "#67e8f9", "#fca5a5", "#86efac", "#f0abfc"];

const given = new Map();

/** The hash keeps a colour from visit to visit, unless another label has it and some are still free. */
export function colourOf(label) {
  if (given.has(label)) return given.get(label);
  let hash = 0;
  for (const character of label) hash = (hash * 31 + character.codePointAt(0)) >>> 0;
  const choices = PALETTE.map((_, step) => PALETTE[(hash + step) % PALETTE.length]);
  const taken = new Set(given.values());
  given.set(label, choices.find((colour) => !taken.has(colour)) ?? choices[0]);
  return given.get(label);
}
