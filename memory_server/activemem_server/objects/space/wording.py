"""The answers to questions of space, in words."""

from collections.abc import Iterator

from activemem_schemas.answers import LeftOut, Origin, SpaceAnswer, SpaceIntent, Thing
from activemem_schemas.lengths import spell_length
from activemem_server.objects import sentences
from activemem_server.objects.time_phrases import Clock

_MOST_NAMED = 5
_LEVEL_M = 0.05
"""A smaller difference in height is not worth a word."""


def answer(intent: SpaceIntent, words: str, found: SpaceAnswer, clock: Clock) -> str:
    """Fills in the `notes`, and each thing's `text`. `words` are those that the origin's thing was asked for by."""
    for thing in found.things:
        thing.text = _thing(thing, found, clock)
    found.notes = list(_notes(found))
    return "\n".join([_heading(intent, words, found, clock), *(f"  {one.text}" for one in found.things), *found.notes])


def _heading(intent: SpaceIntent, words: str, found: SpaceAnswer, clock: Clock) -> str:
    origin, radius = _origin(found.origin, words, clock), found.radius_m and spell_length(found.radius_m)
    where = {"near": f"within {radius} of", "nearest": "near", "visible": "in the view of"}[intent]
    scope = origin + (f", within {radius}" if radius and intent != "near" else "")
    scope += f", as of {clock.spell(found.at)}" if found.at else ""
    fits, shown = f" like {found.kind!r}" if found.kind else "", len(found.things)
    if not shown:
        return f"Nothing{fits} is known to be {where} {scope}."
    if intent == "nearest":
        return f"Nearest{f' {found.kind!r}' if found.kind else ''} to {scope}:"
    cut = f"The nearest {shown} of " if shown < found.count else ""
    return f"{cut}{found.count} thing{'s' * (found.count > 1)}{fits} {where} {scope}:"


def _origin(origin: Origin, words: str, clock: Clock) -> str:
    spot = f"{sentences.point(origin.position)} m in world {origin.world!r}"
    if origin.thing:
        return f"{sentences.called(origin.thing, words)}, at {spot}"
    if origin.camera:
        since = f" (its pose of {clock.spell(origin.pose_time)})" if origin.pose_time else ""
        return f"camera {origin.camera!r}, at {spot}{since}"
    return spot


def _thing(thing: Thing, found: SpaceAnswer, clock: Clock) -> str:
    distance_m = thing.distance_m or 0
    parts = [
        f"{spell_length(round(distance_m, 2))}: {sentences.called(thing, found.kind or '')}",
        _height(thing.above_m or 0),
        thing.place and f"on {sentences.the(thing.place)}",
        sentences.position(thing),
        thing.pixel and f"pixel ({thing.pixel[0]:z.0f}, {thing.pixel[1]:z.0f})",
        sentences.seen(thing, found.at, clock),
        thing.doubt and f"unsure ({thing.doubt})",
        thing.maybe and "perhaps the same as another",
        None if thing.label else f"id {thing.id}",
    ]
    return ", ".join(filter(None, parts))


def _height(above_m: float) -> str | None:
    if abs(above_m) < _LEVEL_M:
        return None
    return f"{spell_length(round(abs(above_m), 2))} {'higher' if above_m > 0 else 'lower'}"


def _notes(found: SpaceAnswer) -> Iterator[str]:
    if found.kind and not found.meant:
        searched = ", so it was searched for by looks alone" * (found.untaught and not found.unsearched)
        yield f"Nothing is called {found.kind!r}{searched}."
    if count := found.untaught_there:
        yield f"Also there: {_names(LeftOut(untaught=count))}. Ask again including untaught things."
    if found.unsearched:
        yield sentences.unsearched(found.unsearched)
    if found.search_was_cut:
        yield "Search found so many that only the best were considered."
    for left_out, reason in ((found.unplaced, "for lack of a position"), (found.elsewhere, "as in another world")):
        if names := _names(left_out):
            yield f"Not considered, {reason}: {names}."
    if worlds := found.elsewhere.worlds:
        more = f" and {len(worlds) - _MOST_NAMED} more" if len(worlds) > _MOST_NAMED else ""
        yield f"Not linked to world {found.origin.world!r}: {', '.join(map(repr, worlds[:_MOST_NAMED]))}{more}."


def _names(left_out: LeftOut) -> str:
    names, more = [sentences.the(each) for each in left_out.labels[:_MOST_NAMED]], len(left_out.labels) - _MOST_NAMED
    names += [f"{more} more taught"] if more > 0 else []
    names += [f"{left_out.untaught} untaught thing{'s' * (left_out.untaught > 1)}"] if left_out.untaught else []
    return ", ".join(names)
