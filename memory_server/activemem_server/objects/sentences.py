"""Answers in words. The command, the console and `ask` all show these."""

import math
import re
from collections.abc import Iterator, Sequence
from datetime import datetime

from activemem_schemas import answers
from activemem_schemas.answers import AnchorState, Location, Neighbour, Question, Thing
from activemem_schemas.kinds.anchors import EpisodeType
from activemem_schemas.times import spell_duration
from activemem_server.objects.time_phrases import Clock

_VERBS: dict[EpisodeType, str] = {
    "appeared": "appeared",
    "moved": "moved",
    "removed": "was removed",
    "returned": "came back",
}
_NOUNS = {"appeared": "arrival", "moved": "move", "removed": "removal", "returned": "return", None: "episode"}


def the(name: str) -> str:
    return name if re.match(r"(the|my|our|your|his|her|their|an?|\S+['\u2019]s) ", name) else f"the {name}"


def _sentence(words: str) -> str:
    return f"{words[0].upper()}{words[1:]}."


def listed(labels: Sequence[str]) -> str:
    *others, final = map(the, labels)
    return f"{', '.join(others)} or {final}" if others else final


def _next_to(neighbours: Sequence[Neighbour]) -> str:
    labels = list(dict.fromkeys(the(each.label) for each in neighbours))[:2]
    return f"next to {' and '.join(labels)}" if labels else ""


def _joined(*parts: str | None) -> str:
    return ", ".join(filter(None, parts))


def point(metres: Sequence[float]) -> str:
    return f"({', '.join(f'{each:z.2f}' for each in metres)})"


def _centre(location: Location) -> tuple[float, float]:
    x, y, width, height = location.box
    return x + width / 2, y + height / 2


def _in_world(location: Location) -> str:
    apart = f" (not linked to {location.not_linked_to!r})" if location.not_linked_to else ""
    return f" in world {location.world!r}{apart}" if location.world else ""


def _spot(location: Location) -> str:
    if location.place:
        return the(location.place)
    return point(location.position) if location.position else f"the view of camera {location.camera!r}"


def _at(location: Location) -> str:
    return f"{'on' if location.place else 'at' if location.position else 'in'} {_spot(location)}"


def route(origin: Location | None, destination: Location | None) -> str:
    """Where something went. Worlds are named unless a place's name says enough."""
    ends = [each for each in (origin, destination) if each]
    one_world = len({each.world for each in ends}) == 1
    world = _in_world(ends[0]) if one_world and not all(each.place and not each.not_linked_to for each in ends) else ""
    if not (origin and destination):
        return (f"from {_spot(origin)}" if origin else _at(destination) if destination else "") + world
    if not one_world:
        return f"from {_spot(origin)}{_in_world(origin)} to {_spot(destination)}{_in_world(destination)}"
    way = f"from {_spot(origin)} to {_spot(destination)}" if _spot(origin) != _spot(destination) else _at(origin)
    if origin.position and destination.position:
        return f"{math.dist(origin.position, destination.position) * 100:.0f} cm {way}{world}"
    if origin.camera == destination.camera and not origin.world:
        return f"{math.dist(_centre(origin), _centre(destination)):.0f} px {way}"
    return way + world


def detail(
    type: EpisodeType,
    origin: Location | None,
    destination: Location | None,
    neighbours: Sequence[Neighbour],
    cover: str | None,
) -> str:
    """What follows the verb in `event`."""
    way = route(origin if type in ("moved", "removed") else None, None if type == "removed" else destination)
    return _joined(way, _next_to(neighbours), f"perhaps into {the(cover)}" if cover and type == "removed" else None)


def event(label: str, type: EpisodeType, detail: str) -> str:
    return _sentence(f"{the(label)} {_VERBS[type]} {detail}".strip())


def anchor(state: AnchorState, *, past: bool) -> str:
    where = _joined(_at(state) if state.place else None, _next_to(state.neighbours))
    where = where or f"in the view of camera {state.camera!r}"
    if state.state == "removed":
        told = f"{the(state.label)} {'was' if past else 'is'} gone. It had been {where}"
    else:
        told = f"{the(state.label)} {'was' if past else 'was last seen'} {where}"
    return _sentence(told) + (f" {_doubt(state)}" if state.doubt else "")


def _doubt(state: AnchorState) -> str:
    if state.doubt == "look-alike":
        return "It was not recognised clearly, and may be something that looks like it."
    if state.doubt == "missing":
        return "Its place was empty when the camera stopped, so it may have been taken."
    if state.state == "removed":
        return f"It vanished at {the(state.cover or 'place of another object')}, and may be in or behind that."
    return f"Its place is covered{f' by {the(state.cover)}' if state.cover else ''}: it may be there still, or gone."


def position(location: Location) -> str:
    if location.position:
        margin = f" \u00b1 {location.uncertainty_m:.2f}" if location.uncertainty_m else ""
        return f"at {point(location.position)}{margin} m"
    if location.position_in_camera:
        x, y, z = location.position_in_camera
        aside = f"{abs(x):.2f} m {'left' if x < 0 else 'right'}, {abs(y):.2f} m {'up' if y < 0 else 'down'}"
        return f"{z:.2f} m ahead, {aside}, relative to camera {location.camera!r}"
    return f"at pixel ({', '.join(f'{each:.0f}' for each in _centre(location))}) of {location.camera!r}"


def _facts(state: AnchorState, at: datetime | None, clock: Clock) -> Iterator[str]:
    yield position(state) + _in_world(state) + (f", as of {clock.spell(at)}" if at else "")
    if state.seen_again:
        yield f"seen there from {clock.spell(state.since)} to {clock.spell(state.seen_again)}"
    else:
        when = f"{spell_duration(state.age_s)} {'before' if at else 'ago'} ({clock.spell(state.last_seen)})"
        yield f"last seen {when}, {'gone' if state.state == 'removed' else 'there'} since {clock.spell(state.since)}"
    if state.neighbours:
        gaps = ("" if each.distance_m is None else f" ({each.distance_m * 100:.0f} cm)" for each in state.neighbours)
        yield "next to " + ", ".join(each.label + gap for each, gap in zip(state.neighbours, gaps, strict=True))
    if state.maybe:
        yield "this may be a second one: the other's place has not been seen empty"
    yield f"reliability {state.reliability:.2f}, anchor {state.id}"


def taken_for(words: str | None, meant: Sequence[str]) -> str:
    """A line that says which objects the words were taken to mean, unless they are the label."""
    if not meant or list(meant) == [words]:
        return ""
    return f"Taking {words!r} to mean {listed(meant)}.\n"


def called(thing: Thing, words: str) -> str:
    """`words` are those that it was asked for by."""
    name = the(thing.label) if thing.label else "an untaught thing"
    return f"{name} (a guess for {words!r}, score {thing.score:.2f})" if thing.guess else name


def seen(thing: Thing, at: datetime | None, clock: Clock) -> str:
    if at and thing.last_seen > at:
        return f"seen there from {clock.spell(thing.first_seen)} to {clock.spell(thing.last_seen)}"
    return f"last seen {spell_duration(thing.age_s)} {'before' if at else 'ago'}"


def not_called(words: str, suggestions: Sequence[str]) -> str:
    near = " or ".join(map(repr, suggestions))
    return f"Nothing is called {words!r}. " + (f"Did you mean {near}?" if near else "Teach it first.")


def unsearched(reason: str) -> str:
    return f"Untaught things were not searched: {reason}."


def unknown(words: str, suggestions: Sequence[str], failure: str | None, at: datetime | None) -> list[str]:
    """For a name that neither a label nor a search has answered."""
    nothing = f"Search found nothing like it{' that had been seen by then' if at else ''}."
    return [not_called(words, suggestions), unsearched(failure) if failure else nothing]


def _guesses(answer: answers.WhereAnswer, clock: Clock) -> Iterator[str]:
    """Fills in each one's `text`."""
    near = f" Or did you mean {' or '.join(map(repr, answer.suggestions))}?" if answer.suggestions else ""
    these = "this is a guess" if len(answer.guesses) == 1 else "these are guesses"
    yield f"Nothing is called {answer.label!r}, so {these}, by looks alone.{near}"
    for each in answer.guesses:
        name = f"It may be {the(each.label)}, which" if each.label else "Something like it"
        spot = _at(each) if each.place else f"in the view of camera {each.camera!r}"
        each.text = f"{name} {'was' if answer.at or each.gone else 'was last seen'} {spot}"
        each.text += f", but was found gone at {clock.spell(each.gone)}." if each.gone else "."
        if each.doubt and not (each.label or each.gone):
            each.text += f" Its place has since been {'covered' if each.doubt == 'hidden' else 'seen empty'}."
        yield each.text
        yield f"  {position(each)}{_in_world(each)}" + (f", as of {clock.spell(answer.at)}" if answer.at else "")
        yield f"  {seen(each, answer.at, clock)}, score {each.score:.2f}, id {each.id}"


def where(answer: answers.WhereAnswer, clock: Clock, *, searched: bool) -> str:
    if answer.guesses:
        return "\n".join(_guesses(answer, clock))
    if not answer.known and searched:
        return "\n".join(unknown(answer.label, answer.suggestions, answer.unsearched, answer.at))
    if not answer.known:
        return not_called(answer.label, answer.suggestions)
    told = ["\n  ".join([each.text, *_facts(each, answer.at, clock)]) for each in answer.anchors]
    when = f"had not been seen by {clock.spell(answer.at)}" if answer.at else "has not been seen yet"
    found = {each.label for each in answer.anchors}
    told += [_sentence(f"{the(label)} {when}") for label in answer.meant if label not in found]
    return taken_for(answer.label, answer.meant) + "\n".join(told)


def verdict(there: Sequence[AnchorState], answer: answers.WhereAnswer) -> str:
    """To "is it on the desk?", given its anchors that are."""
    if not answer.anchors or any(each.doubt for each in there or answer.anchors):
        return ""
    if there:
        return "Yes. "
    return "No. " if all(each.plane or each.state == "removed" for each in answer.anchors) else ""


def listing(
    question: Question, lines: Sequence[str], clock: Clock, labels: Sequence[str] = (), *, more: bool = False
) -> str:
    """Under a heading that says how the question was understood."""
    nouns = {"changes": "change", "objects": "missing object" if question.type else "object"}
    noun = nouns.get(question.intent) or _NOUNS[question.type]
    scope = f" of {listed(labels)}" if labels else ""
    scope += f" {question.direction or 'on'} {the(question.place)}" if question.place else ""
    times = {"at": question.at, "since": question.since, "until": question.until}
    scope += "".join(f" {word} {clock.spell(time)}" for word, time in times.items() if time)
    if not lines:
        return f"No {noun} has been seen{scope}."
    return "\n".join([f"{'The latest ' * more}{len(lines)} {noun}{'s' * (len(lines) > 1)}{scope}:", *lines])


def misplaced(label: str, place: str | None, scene: str, usual: str | None) -> str:
    now = f"{the(label)} is {f'on {the(place)} ' if place else ''}in the scene {scene!r}"
    return _sentence(now + (f", but usually in {usual!r}" if usual else ", where it is unusual"))


def context(question: Question, labels: Sequence[str], answer: answers.ContextAnswer) -> str:
    if not answer.comparable:
        return "The memory does not know yet what belongs where. Label two scenes or more while objects are in them."
    if not question.label:
        nothing = f"Nothing is out of place{f' on {the(question.place)}' if question.place else ''}."
        return "\n".join(misplaced(e.label, e.place, e.scene, e.usual_scene) for e in answer.expected) or nothing
    return "\n".join(_usual(label, [each for each in answer.expected if each.label == label]) for label in labels)


def _usual(label: str, expected: Sequence[answers.Expected]) -> str:
    if usual := next((each.usual_scene for each in expected if each.usual_scene), None):
        strays = [misplaced(e.label, e.place, e.scene, usual) for e in expected if e.out_of_place]
        return "\n".join([_sentence(f"{the(label)} is usually in the scene {usual!r}"), *strays])
    return f"The memory does not know where {the(label)} belongs. Label a scene while it is there."
