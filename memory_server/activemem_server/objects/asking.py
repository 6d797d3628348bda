"""Answers a question that is put in words."""

import asyncio
from datetime import datetime

from activemem_schemas import answers
from activemem_schemas.answers import Answer, Question, SpaceIntent
from activemem_schemas.kinds.anchors import EpisodeType
from activemem_server.objects import sentences
from activemem_server.objects.guessing import Search, guess
from activemem_server.objects.past import EpisodeFilter
from activemem_server.objects.queries import ObjectQueries
from activemem_server.objects.space.origins import Viewpoint
from activemem_server.objects.space.questions import Space, SpaceQuestion
from activemem_server.objects.space.worlds import Worlds
from activemem_server.objects.time_phrases import Clock

_PAGE, _GUESSES, _THINGS = 24, 3, 12


async def where(
    queries: ObjectQueries, search: Search, label: str, at: datetime | None, clock: Clock, *, exact: bool = False
) -> answers.WhereAnswer:
    found = await asyncio.to_thread(queries.where, label, at, exact=exact)
    if not found.known and not exact:
        guesses, found.unsearched = await guess(search, label, at, _GUESSES)
        found.guesses = await asyncio.to_thread(lambda: list(map(queries.present.converted, guesses)))
    found.text = sentences.where(found, clock, searched=not exact)
    return found


async def answer(
    queries: ObjectQueries, worlds: Worlds, search: Search, question: Question, clock: Clock, cursor: str | None
) -> Answer:
    if question.intent == "near" or question.intent == "nearest" or question.intent == "visible":
        if not await asyncio.to_thread(_needs_no_metres, queries, question):
            found = await Space(queries, worlds, search).answer(_of_space(question, question.intent), clock)
            return Answer(question=question, text=found.text, answer=found)
        question = question.model_copy(update={"intent": "where"})
    queries.present.world = question.world
    label, planes = question.label, await asyncio.to_thread(queries.planes, question.place)
    meant = await asyncio.to_thread(queries.present.meant, label) if label else []
    if label and not meant and question.intent == "episodes":
        nothing = answers.EpisodesAnswer(
            episodes=[], suggestions=await asyncio.to_thread(queries.present.suggestions, label)
        )
        return Answer(question=question, text=sentences.not_called(label, nothing.suggestions), answer=nothing)
    if label and (question.intent == "where" or not meant):
        seen = await where(queries, search, label, question.at, clock, exact=question.intent != "where")
        there = [each for each in seen.anchors if each.state == "present" and each.plane in (planes or ())]
        text = (sentences.verdict(there, seen) if planes else "") + seen.text
        return Answer(question=question.model_copy(update={"intent": "where"}), text=text, answer=seen)
    return await asyncio.to_thread(_listing, queries, question, meant, planes, clock, cursor)


def _needs_no_metres(queries: ObjectQueries, question: Question) -> bool:
    """Of an object that is gone or has no position, `where` can still say what it was next to in the picture."""
    if question.intent != "near" or question.radius_m or question.kind or question.untaught or not question.label:
        return False
    found = queries.where(question.label, question.at)
    return found.known and not any(each.position and each.state == "present" for each in found.anchors)


def _of_space(question: Question, intent: SpaceIntent) -> SpaceQuestion:
    asked = question.model_dump(include={"point", "world", "radius_m", "kind", "exact", "untaught", "at"})
    limit = 1 if intent == "nearest" else _THINGS
    return SpaceQuestion(intent, question.label, camera=Viewpoint(question.camera), limit=limit, **asked)


def _listing(
    queries: ObjectQueries,
    question: Question,
    meant: list[str],
    planes: list[str] | None,
    clock: Clock,
    cursor: str | None,
) -> Answer:
    label = question.label
    if question.intent in ("usual", "misplaced"):
        context = queries.present.expectations(meant, planes)
        text = sentences.taken_for(label, meant) + sentences.context(question, meant, context)
        return Answer(question=question, text=text, answer=context)
    if question.intent == "objects":
        found = queries.anchors(question.at, question.place, state=question.type or "present")
        lines = [each.text for each in found.anchors]
        return Answer(question=question, text=sentences.listing(question, lines, clock), answer=found)
    if question.intent == "changes" and question.since:
        changes = queries.changes(question.since, question.until, question.place)
        lines = [f"{clock.spell(each.time)}  {each.text}" for each in changes.changes]
        return Answer(question=question, text=sentences.listing(question, lines, clock), answer=changes)
    wanted = EpisodeFilter(
        meant, None, _types(question), planes, question.since, question.until, True, question.direction
    )
    page = queries.episodes(wanted, _PAGE, cursor)
    lines = [f"{clock.spell(each.time)}  {each.text}" for each in page.episodes]
    text = sentences.listing(question, lines, clock, meant, more=bool(page.next))
    return Answer(question=question, text=text, answer=page)


def _types(question: Question) -> tuple[EpisodeType, ...]:
    """In everyday words, what was taken away has moved, and what moved off a shelf was removed from it."""
    if question.type == "moved":
        return "moved", "removed", "returned"
    if question.type == "appeared" and question.direction:
        return "appeared", "moved", "returned"
    if question.type == "removed" and question.direction:
        return "removed", "moved"
    return (question.type,) if question.type else ()
