/** The learning agent's rule (`learning/dependence.py`), so that a dialog can show it beforehand. A test compares the two. */

/** The self-taught views that no other view vouches for, once `dropped` has gone. */
export function goingWith(dropped, views) {
  const others = views.filter((view) => view.id !== dropped.id);
  const left = new Set(others.map((view) => view.id));
  const isUnvouched = (view) => view.meta("from")?.split(" ").every((id) => !left.has(id));
  return others.filter((view) => view.text("origin") === "track" && isUnvouched(view));
}
