"""Answers a question that is put in words."""

from datetime import datetime

from activemem_schemas import answers
from activemem_schemas.answers import Answer, Question
from activemem_schemas.kinds.anchors import EpisodeType
from activemem_server.objects import sentences
from activemem_server.objects.past import EpisodeFilter
from activemem_server.objects.queries import ObjectQueries
from activemem_server.objects.time_phrases import Clock

_PAGE = 24


def where(
    queries: ObjectQueries, label: str, at: datetime | None, clock: Clock, *, exact: bool = False
) -> answers.WhereAnswer:
    found = queries.where(label, at, exact=exact)
    found.text = sentences.where(found, clock)
    return found


def answer(queries: ObjectQueries, question: Question, clock: Clock, cursor: str | None) -> Answer:
    label, planes = question.label, queries.planes(question.place)
    meant = queries.present.meant(label) if label else []
    if label and (question.intent == "where" or not meant):
        seen = where(queries, label, question.at, clock)
        if question.intent == "episodes":
            nothing = answers.EpisodesAnswer(episodes=[], suggestions=seen.suggestions)
            return Answer(question=question, text=seen.text, answer=nothing)
        there = [each for each in seen.anchors if each.state == "present" and each.plane in (planes or ())]
        text = (sentences.verdict(there, seen) if planes else "") + seen.text
        return Answer(question=question.model_copy(update={"intent": "where"}), text=text, answer=seen)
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
