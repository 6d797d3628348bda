"""Works out what a question asks. Every word must play a part; otherwise the question is refused."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from functools import cache, lru_cache
from itertools import product
from typing import NamedTuple

from activemem_schemas.answers import Question
from activemem_schemas.errors import InputError
from activemem_schemas.names import normal_label
from activemem_schemas.problems import Refusal
from activemem_server.objects.present import near
from activemem_server.objects.time_phrases import Clock, NotATime, Span
from activemem_server.objects.wordings import FILLERS, POLITENESS, UNANSWERABLE, VERBS, compiled_wordings

_MOST_WORDS, _MOST_NAMES = 32, 4
_SPELLINGS = {
    "[\u2018\u2019\u02bc`]": "'",
    r"\b(where|what|when|who|how|there)'?s\b": r"\1 is",
    r"\b(where|what|when)'d\b": r"\1 did",
    r"\bcan(no|'?)t\b": "can not",
    r"\b(is|are|was|were|has|have|had|do|does|did|could)n'?t\b": r"\1 not",
    r"'re\b": " are",
    r"'ve\b": " have",
    r"\bi'?m\b": "i am",
    r"\bi'd\b": "i would",
    r"\bwhereabouts(?! of)": "where",
    '(?<=[^\\W\\d])[-_](?=[^\\W\\d])|[,;!?"\u201c\u201d\u2014]': " ",
}
_BOUND = re.compile(r"(?:(.+?) )??(?:and |but )?(since|after|from|before|prior to|until|till|up to|by|as of) (.+)")
_BOTH_BOUNDS = re.compile(r"(.*\b(?:since|after) .+?) (?:and |but )?((?:before|until|till|up to) .+)")
_ANY_TIME = re.compile(r"recently|lately|so far|ever|yet|last|most recently")
_PREPOSITIONS = {"to", "with", "on", "onto", "in", "at", "from", "off"}
_TICK = timedelta(microseconds=1)


class _Name(NamedTuple):
    """A known label or place, and the words of the question that spell it."""

    name: str
    start: int
    end: int


class _When(NamedTuple):
    """What a question says of time: as a period, and as one moment if it can be read as one."""

    words: str = ""
    since: datetime | None = None
    until: datetime | None = None
    at: datetime | None = None


def read_question(text: str, labels: Iterable[str], places: Iterable[str | None], clock: Clock) -> Question:
    try:
        return _Reader(text, labels, filter(None, places), clock).read()
    except InputError as error:
        raise Refusal("invalid", str(error)) from None


def _words(text: str) -> list[str]:
    text = unicodedata.normalize("NFKC", text).lower()
    for pattern, replacement in _SPELLINGS.items():
        text = re.sub(pattern, replacement, text)
    return [word for each in text.split() if (word := each.strip(".:'()")).strip("-")]


_name_words = lru_cache(4096)(_words)


class _Reader:
    def __init__(self, text: str, labels: Iterable[str], places: Iterable[str], clock: Clock) -> None:
        self._text, self._clock, self._words = " ".join(text.lower().split()), clock, _words(text)
        self._all_labels, self._all_places = sorted(labels), sorted(places)
        self._labels, self._places = self._find(self._all_labels), self._find(self._all_places)
        self._when = cache(self._read_time)
        self._objection: str | None = None
        """Why the first reading that came close was turned down."""

    def _find(self, names: list[str]) -> list[_Name]:
        """The longest first. "my desk" is also found as "desk", and "cup" as "cups"."""
        found = []
        for name in names:
            spelt = _name_words(name)
            forms = [spelt, spelt[1:]] if spelt[:1] in (["my"], ["the"], ["our"]) else [spelt]
            forms += [[*spelt[:-1], spelt[-1] + ending] for ending in ("s", "es", "'s") if spelt]
            for form in (form for form in forms if form and form[0] in self._words):
                starts = (n for n in range(len(self._words)) if self._words[n : n + len(form)] == form)
                inexact = form != spelt, name not in self._text
                found += [(-len(form), inexact, -len(name), _Name(name, n, n + len(form))) for n in starts]
        return [each[-1] for each in sorted(found)[:_MOST_NAMES]]

    def read(self) -> Question:
        if self._text in self._all_labels:
            return Question(intent="where", label=self._text)
        readings = list(self._readings())
        if len(readings[0][0]) > _MOST_WORDS:
            raise InputError(f"a question has at most {_MOST_WORDS} words: ask one thing at a time")
        for words, label, place in readings:
            if len(words) <= _MOST_WORDS and (question := self._understand(words, label, place)):
                return question
        raise InputError(self._objection or self._explain(*readings[0]))

    def _readings(self) -> Iterator[tuple[list[str], _Name | None, _Name | None]]:
        """With a label and a place marked, the most words first. A name may be an ordinary word too, such as "can"."""
        pairs = product([*self._labels, None], [*self._places, None])
        for label, place in sorted(pairs, key=lambda pair: sum(each.start - each.end for each in pair if each)):
            if label and place and label.start < place.end and place.start < label.end:
                continue
            words = list(self._words)
            for mark, name in (("LABEL", label), ("PLACE", place)):
                if name:
                    words[name.start : name.end] = [mark] + [""] * (name.end - name.start - 1)
            text = " ".join(FILLERS.sub("", " ".join(filter(None, words))).split())
            yield POLITENESS.sub("", text).split(), label, place

    def _understand(self, words: list[str], label: _Name | None, place: _Name | None) -> Question | None:
        for rest, time in _splits(words):
            for intent, parts in _matches(rest):
                try:
                    when = self._when(time) if time else _When()
                    if when and (question := self._question(intent, parts, when, label, place)):
                        return question
                except InputError as error:
                    self._objection = self._objection or str(error)
        return None

    def _question(
        self, intent: str, parts: dict[str, str | None], when: _When, label: _Name | None, place: _Name | None
    ) -> Question | None:
        named, located, verb, via = (parts.get(name) for name in ("label", "place", "verb", "via"))
        if (
            named
            and "LABEL" not in named
            and any(f" {' '.join(self._words[n.start : n.end])} " in f" {named} " for n in self._labels)
        ):
            return None
        if located and located != "PLACE":
            if via or parts.get("on"):
                raise InputError(self._no_place(_restored(located, label, place)))
            return None
        asked = {
            "label": named and normal_label(_restored(named, label, place)),
            "place": located and place and place.name,
        }
        type = next((type for type, verbs in VERBS.items() if re.fullmatch(verbs, verb or "")), None)
        if intent == "episodes":
            if verb in ("left", "leave"):
                if not located:
                    return None
                type = "appeared" if via in ("on", "in", "at") else "removed"
            elif located and not via and verb:
                return None
            direction = {"appeared": "to", "removed": "from"}.get(type or "") if located else None
            if type and via:
                direction = (
                    "from"
                    if re.search("from|of", via) and "top" not in via
                    else "to"
                    if via.endswith("to")
                    else direction
                )
            net = (
                not (type or named or when.until)
                and when.since
                and verb in ("changed", "change", "changes", "different")
            )
            period = {"since": when.since, "until": when.until, "type": type, "direction": direction}
            return Question.model_validate({"intent": "changes" if net else intent} | asked | period)
        if when.words and intent == "objects" and type:
            return None  # "what is missing since noon" asks for episodes
        if when.words and not _ANY_TIME.fullmatch(when.words):
            if when.at is None:
                raise InputError(f"{when.words!r} is no single moment: name one, or ask what happened {when.words}")
            if when.at != self._clock.now and intent in ("usual", "misplaced"):
                raise InputError(f"{when.words!r} cannot be answered: what belongs where is known only for now")
        at = None if when.at == self._clock.now else when.at
        return Question.model_validate({"intent": intent, "type": type, "at": at} | asked)

    def _no_place(self, name: str) -> str:
        alike = near(name, self._all_places) or self._all_places[:5]
        advice = f"try {' or '.join(map(repr, alike))}" if alike else "no place has been named yet"
        return f"{name!r} is not understood as a place or a time: {advice}"

    def _span(self, phrase: str) -> Span:
        return self._clock.span(
            re.sub(r"^(?=(\d\d?|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve)$)", "at ", phrase)
        )

    def _read_time(self, words: str) -> _When | None:
        """None if they are no time. A time that is ambiguous raises."""
        now = self._clock.now
        if _ANY_TIME.fullmatch(words):
            return _When(words)
        if "LABEL" in words or "PLACE" in words:
            return None
        with suppress(NotATime):
            first, last, ranged = self._clock.span(words)
            if first == last and re.fullmatch(r"\w+ days? ago", words):
                day = self._clock.span(self._clock.spell(first)[:10])
                return _When(words, day.first, day.last, first)
            if first == last:
                return _When(words, first, None, first)
            at = None if ranged else now if first <= now <= last else last
            return _When(words, first, None if last >= now else last, at)
        if both := _BOTH_BOUNDS.fullmatch(words):
            start, end = self._when(both[1]), self._when(both[2])
            if start and end and start.since and end.until and start.since > end.until:
                raise InputError(f"{words!r} ends before it begins: name the day of each end")
            return start and end and _When(words, start.since, end.until)
        with suppress(NotATime):
            if bound := _BOUND.fullmatch(words):
                day_words, lead, phrase = bound.groups()
                within = self._clock.span(day_words) if day_words else None
                first, last, _ = self._span(f"{day_words} at {phrase}" if day_words else phrase)
                if lead in ("since", "from", "after"):
                    until = within.last if within and within.last < now else None
                    return _When(words, last + _TICK if lead == "after" and first < last else first, until)
                end = first if lead in ("before", "prior to") else min(last, max(first, now))
                return _When(words, within.first if within else None, end, end)
        return None

    def _explain(self, words: list[str], label: _Name | None, place: _Name | None) -> str:
        """Names the fewest words without which the question would be understood."""
        for pattern, reason in UNANSWERABLE.items():
            if found := re.search(rf"(?<![^ ])({pattern})(?![^ ])", " ".join(words)):
                return f"{found[0]!r} cannot be answered: {reason}"
        others = [each for each in self._labels if label and (each.start >= label.end or each.end <= label.start)]
        if label and (other := next((each for each in others if each.name != label.name), None)):
            return f"{label.name!r} and {other.name!r} are two objects: ask about one at a time"
        cuts = [(start, len(words)) for start in range(len(words) - 1, 0, -1)]
        cuts += [(start, start + size) for size in (1, 2, 3) for start in range(len(words) - size)]
        for start, end in cuts:
            rest = words[:start] + words[end:]
            if "LABEL" not in words[start:end] and len(rest) > 1 and self._understand(rest, label, place):
                part = _restored(" ".join(words[start:end]), label, place)
                return f"{part!r} is not understood: reword it, or leave it out"
        example = next(iter([label.name] if label else near(self._text, self._all_labels)), "cup")
        return f"{self._text!r} is not understood: try 'where is the {example}?' or 'what moved today?'"


def _matches(words: str) -> Iterator[tuple[str, dict[str, str | None]]]:
    return ((intent, found.groupdict()) for intent, each in compiled_wordings() if (found := each.fullmatch(words)))


def _restored(words: str, label: _Name | None, place: _Name | None) -> str:
    names = {"LABEL": label, "PLACE": place}
    return " ".join(name.name if (name := names.get(word)) else word for word in words.split())


def _splits(words: list[str]) -> Iterator[tuple[str, str]]:
    """The rest, and what may be a time: at the end, at the start, at both, or before a preposition. Longest first."""
    count = len(words)
    cuts = [(words[a:b], words[:a] + words[b:]) for a in range(min(count, 9)) for b in range(a + 1, count + 1)]
    cuts += [
        (words[:a] + words[b:], words[a:b]) for b in range(count) if words[b] in _PREPOSITIONS for a in range(1, b)
    ]
    for rest, time in sorted(cuts, key=lambda cut: len(cut[0])):
        if len(time) <= 14:
            yield " ".join(rest), " ".join(time)
