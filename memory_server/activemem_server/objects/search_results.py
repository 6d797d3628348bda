"""Where and when the things were that a search has matched. It blocks, so use it on a thread."""

from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

from activemem_schemas.answers import Picture
from activemem_schemas.kinds.candidates import Candidate
from activemem_schemas.kinds.search import Match
from activemem_schemas.searching import RESULTS, SearchResult, SearchResults
from activemem_server.objects import past, sentences
from activemem_server.objects.conversion import TWINS_M
from activemem_server.objects.present import Present, age_s, picture
from activemem_server.objects.queries import ObjectQueries
from activemem_server.storage.journal import Journal
from activemem_vision.geometry.boxes import overlap

_SAME_BOX = 0.5
_SAME_PLACE_M = 0.08
"""At least. For a larger thing it is half its size."""


class Scope(NamedTuple):
    """A thing counts if it was on the place at some time between `since` and `until`, both included."""

    since: datetime | None = None
    until: datetime | None = None
    place: str | None = None
    limit: int = RESULTS


def results_of(journal: Journal, queries: ObjectQueries, matches: list[Match], scope: Scope) -> SearchResults:
    """In the matches' order. They are read from the journal, so what has been erased meanwhile is left out."""
    labels = dict.fromkeys(each.label for each in matches if each.label)
    taught = {label: _of_object(journal, queries, label, scope) for label in labels}
    stays = [stay for each in taught.values() for stay in each]
    results: list[SearchResult] = []
    for match in matches:
        if match.label:
            found = taught.pop(match.label, [])
        elif candidate := queries.present.candidate(match.candidate or ""):
            found = [] if _is_among(candidate, stays, queries.present) else [_of_candidate(candidate, queries, scope)]
        else:
            continue
        for each in found:
            twin = next((n for n, other in enumerate(results) if _are_twins(each, other, queries.present)), None)
            if twin is None:
                results.append(each.model_copy(update={"score": round(match.score, 3)}))
            elif each.time > results[twin].time:
                results[twin] = each.model_copy(update={"score": results[twin].score})
    return SearchResults(results=results[: scope.limit])


def _are_twins(one: SearchResult, other: SearchResult, present: Present) -> bool:
    if one.world == other.world or one.label or other.label or one.gone or other.gone:
        return False
    return (distance_m := present.distance_m(one, other)) is not None and distance_m < TWINS_M


def _of_candidate(candidate: Candidate, queries: ObjectQueries, scope: Scope) -> SearchResult:
    stay = next(past.candidate_stays(candidate, scope.until), None) or next(past.candidate_stays(candidate, None))
    location = queries.present.location(candidate)
    return SearchResult(
        **location.model_dump(),
        id=candidate.id,
        score=0,
        time=stay.last_seen,
        first_seen=stay.first_seen,
        gone=stay.gone,
        doubt=past.doubt_about(candidate, scope.until),
        age_s=age_s(stay.last_seen, queries.now),
        picture=Picture(sha256=candidate.crop.sha256),
        detail=sentences.route(None, location),
    )


def _of_object(journal: Journal, queries: ObjectQueries, label: str, scope: Scope) -> list[SearchResult]:
    """For each of its anchors, the latest stay within the scope. The latest comes first."""
    planes, found = queries.planes(scope.place), []
    for anchor in (each for each in queries.present.anchors.values() if each.label == label):
        for stay in past.stays(journal, anchor, scope.until):
            if scope.since and stay.last_seen < scope.since:
                break
            if planes is None or stay.site.plane in planes:
                location = queries.present.location(stay.site)
                result = SearchResult(
                    **location.model_dump(),
                    id=anchor.id,
                    label=label,
                    score=0,
                    time=stay.last_seen,
                    first_seen=stay.first_seen,
                    gone=stay.gone,
                    age_s=age_s(stay.last_seen, queries.now),
                    picture=picture(stay.image, stay.site.box),
                    detail=sentences.route(None, location),
                )
                found.append(result)
                break
    return sorted(found, key=lambda each: each.time, reverse=True)


def _is_among(candidate: Candidate, stays: Iterable[SearchResult], present: Present) -> bool:
    """Whether it is in a taught object's place, and was not found gone before that came. Then it is that object."""
    since = (each for each in stays if not candidate.gone or candidate.gone > each.first_seen)
    return any(_same_place(candidate, each, present) for each in since)


def _same_place(candidate: Candidate, stay: SearchResult, present: Present) -> bool:
    if candidate.position and stay.position:
        reach_m = max(_SAME_PLACE_M, (candidate.size_m or 0) / 2)
        return (distance_m := present.distance_m(candidate, stay)) is not None and distance_m < reach_m
    return candidate.camera == stay.camera and overlap(candidate.box, stay.box) > _SAME_BOX
