"""Which views stand and fall with others. The learning agent carries it out, and the server foretells it."""

from collections.abc import Collection, Iterable

from activemem_schemas.kinds.objects import View
from activemem_schemas.names import stable_id


def taught_by(correction_id: str) -> str:
    """The id of the view that a correction teaches under its `actual`."""
    return stable_id("view", correction_id)


def is_unvouched(view: View, present: Collection[str]) -> bool:
    """A self-taught view is derived from the views that vouched for it, and lasts as long as any of them does."""
    return view.origin == "track" and bool(view.derived_from) and not any(id in present for id in view.derived_from)


def going_with(dropped: Collection[str], views: Iterable[View]) -> list[View]:
    """The other views that go when these views and corrections do."""
    others = [view for view in views if view.id not in dropped]
    taught = {taught_by(id) for id in dropped}
    left = {view.id for view in others} - taught
    return [view for view in others if view.id in taught or is_unvouched(view, left)]
