/** A label has one colour everywhere. All are light enough for black text, and stand out on video. */

const PALETTE = ["#5eead4", "#fcd34d", "#93c5fd", "#f9a8d4", "#bef264", "#fdba74", "#c4b5fd", "#67e8f9", "#fca5a5", "#86efac", "#f0abfc"];

export function colourOf(label) {
  let hash = 0;
  for (const character of label) hash = (hash * 31 + character.codePointAt(0)) >>> 0;
  return PALETTE[hash % PALETTE.length];
}
