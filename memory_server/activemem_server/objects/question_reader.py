"""Works out what a question asks. Every word must play a part; otherwise the question is refused."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from functools import cache, lru_cache
from itertools import product
from typing import NamedTuple

from activemem_schemas.answers import Question
from activemem_schemas.errors import InputError
from activemem_schemas.kinds.anchors import EpisodeType
from activemem_schemas.lengths import parse_length
from activemem_schemas.names import normal_label
from activemem_schemas.problems import Refusal
from activemem_server.objects.naming import labels_meant, near
from activemem_server.objects.time_phrases import NUMBERS, TICK, Clock, NotATime, in_digits
from activemem_server.objects.wordings import FILLERS, POLITENESS, UNANSWERABLE, VERBS, compiled_wordings

_MOST_WORDS, _MOST_NAMES = 32, 4
_SPELLINGS = {
    "[\u2018\u2019\u02bc`]| \u0301": "'",
    r"\b(where|what|when|who|how|there)[' ]?s\b": r"\1 is",
    r"\b(where|what|when)'d\b": r"\1 did",
    r"\bcan(no|'?)t\b": "can not",
    r"\b(is|are|was|were|has|have|had|do|does|did|could)n'?t\b": r"\1 not",
    r"'re\b": " are",
    r"'ve\b": " have",
    r"\bi'?m\b": "i am",
    r"\bi'd\b": "i would",
    r"\bwhereabouts(?! of)|^were(?= (is|are|was|did)\b)": "where",
    r"\b(can|could|do|did|have) u\b": r"\1 you",
    r"\bteh\b": "the",
    r"\b((?:this |last )?(?:\w+day|morning|night|week))'s (changes|events|episodes|activity|history)\b": r"\2 \1",
    "[\u2013\u2212]": "-",
    r"(?<![\w.])\.(?=\d)": "0.",
    '(?<=[^\\W\\d])[-_](?=[^\\W\\d])|[,;!?\u00bf"\u201c\u201d\u2014]': " ",
}
_BOUND = re.compile(
    r"(?:(.+?) )??(?:and |but |up )?(since|after|from|compared to|before|prior to|until|till|up to|by|as of) (.+)"
)
_BOTH_BOUNDS = re.compile(r"(.*\b(?:since|after) .+?) (?:and |but )?((?:before|until|till|up to) .+)")
_ANY_TIME = re.compile(r"recently|lately|so far|ever|yet|last|most recently|(for )?(the )?last time")
_HOUR = re.compile(
    rf"(\d{{1,3}}|1[0-2]\d\d|{'|'.join(NUMBERS)})( (yesterday|today|on \w+day|thirty|fifteen|forty five))?"
)
_SPOKEN = {str(number): word for word, number in NUMBERS.items()}
_PREPOSITIONS = {"to", "with", "on", "onto", "in", "at", "from", "off"}
_Parts = dict[str, str | None]
"""The named groups of a wording."""


class _Name(NamedTuple):
    """A known label or place, and the words of the question that spell it."""

    name: str
    start: int
    end: int


class _TimeClause(NamedTuple):
    """What a question says of time: as a period, and as one moment if it can be read as one."""

    words: str = ""
    since: datetime | None = None
    until: datetime | None = None
    at: datetime | None = None
    instant: bool = False


def read_question(text: str, labels: Iterable[str], places: Iterable[str | None], clock: Clock) -> Question:
    try:
        return _Reader(text, labels, filter(None, places), clock).read()
    except InputError as error:
        raise Refusal("invalid", str(error)) from None


def _words(text: str) -> list[str]:
    text = unicodedata.normalize("NFKC", text).lower()
    for pattern, replacement in _SPELLINGS.items():
        text = re.sub(pattern, replacement, text)
    return [word for each in text.split() if (word := each.strip(".:'()[]")).strip("-")]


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
        """The longest first. "my desk" is also found as "desk", "cup" as "cups", and "box 2" as "box two"."""
        found = []
        for name in names:
            spelt = _name_words(name)
            forms = [spelt, spelt[1:]] if spelt[:1] in (["my"], ["the"], ["our"]) else [spelt]
            endings = "es" if name.endswith(("x", "ch", "sh")) else "s", "'s"
            forms += [[*spelt[:-1], spelt[-1] + ending] for ending in endings if spelt]
            forms += [[_SPOKEN.get(word, word).replace("'", "") for word in spelt], ["".join(spelt)]]
            for form in (form for form in forms if form and form[0] in self._words):
                starts = (n for n in range(len(self._words)) if self._words[n : n + len(form)] == form)
                inexact = form != spelt, name not in self._text
                for n in starts:
                    rank = -len(form), not self._follows_an_article(n), inexact, -len(name)
                    found.append((rank, _Name(name, n, n + len(form))))
        return list(dict.fromkeys(name for _, name in sorted(found)))[:_MOST_NAMES]

    def _follows_an_article(self, start: int) -> bool:
        return start > 0 and self._words[start - 1] in ("the", "my", "and", "or")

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
                    when = self._when(time) if time else _TimeClause()
                    if when and (question := self._question(intent, parts, when, label, place)):
                        return question
                except InputError as error:
                    self._objection = self._objection or str(error)
        return None

    def _question(
        self, intent: str, parts: _Parts, when: _TimeClause, label: _Name | None, place: _Name | None
    ) -> Question | None:
        named, located = parts.get("label"), parts.get("place")
        marked = "LABEL" in f"{named} {parts.get('kind')}"
        if named and not marked and any(self._spells(name, named) for name in self._labels):
            return None  # a known label with a word too many
        if located and located != "PLACE":
            if parts.get("via") or parts.get("on"):
                raise InputError(self._no_place(_restored(located, label, place)))
            return None
        asked = Question.model_validate({"intent": intent, "type": _type_of(parts)})
        asked.label = normal_label(_restored(named, label, place)) if named else None
        asked.place = place.name if located and place else None
        _add_space(asked, {name: _restored(words, label, place) for name, words in parts.items() if words})
        if parts.get("beside") and labels_meant(asked.label or "", self._all_labels):
            return None  # `where` knows a taught object's neighbours, even with no position
        asked.exact = (bool(parts.get("distance")) and asked.kind in self._all_labels) or None
        return _about_a_period(asked, parts, when) if intent == "episodes" else self._about_a_moment(asked, when)

    def _spells(self, name: _Name, words: str) -> bool:
        return f" {' '.join(self._words[name.start : name.end])} " in f" {words} "

    def _about_a_moment(self, asked: Question, when: _TimeClause) -> Question | None:
        present = when.at == self._clock.now and not asked.type and "earlier " not in when.words
        if present or not when.words or _ANY_TIME.fullmatch(when.words) or when.words in ("now", "right now"):
            return asked
        if asked.type:
            return None  # "what is missing since noon" asks for episodes
        if asked.intent in ("usual", "misplaced"):
            raise InputError(f"{when.words!r} cannot be answered: what belongs where is known only for now")
        if when.at is None or "earlier " in when.words:
            raise InputError(f"{when.words!r} is no single moment: name one, or ask what happened {when.words}")
        asked.at = when.at
        return asked

    def _no_place(self, name: str) -> str:
        alike = near(name, self._all_places) or self._all_places[:5]
        advice = f"try {' or '.join(map(repr, alike))}" if alike else "no place has been named yet"
        return f"{name!r} is not understood as a place or a time: {advice}"

    def _read_time(self, words: str) -> _TimeClause | None:
        """None if they are no time. A time that is ambiguous raises."""
        now = self._clock.now
        if _ANY_TIME.fullmatch(words):
            return _TimeClause(words)
        if "LABEL" in words or "PLACE" in words:
            return None
        with suppress(NotATime):
            first, last, ranged = self._clock.span(words)
            if first == last and re.fullmatch(r"\w+ (day|week)s? ago", words):
                day = self._clock.span(self._clock.spell(first)[:10])
                return _TimeClause(words, day.first, day.last, first)
            if first == last:
                with suppress(NotATime):
                    self._clock.span(f"{words} ago")
                    return None  # a bare length, as in "at 850m"
                return _TimeClause(words, first, None, first, not re.search(r"\b(ago|back|earlier|now)$", words))
            at = None if ranged else now if first <= now <= last else last
            return _TimeClause(words, first, None if last >= now else last, at)
        if both := _BOTH_BOUNDS.fullmatch(words):
            start, end = self._when(both[1]), self._when(both[2])
            if start and end and start.since and end.until and start.since > end.until:
                raise InputError(f"{words!r} ends before it begins: name the day of each end")
            if start and end:
                return _TimeClause(words, start.since, end.until)
        with suppress(NotATime):
            if bound := _BOUND.fullmatch(words):
                day_words, lead, phrase = bound.groups()
                within = self._clock.span(day_words) if day_words else None
                phrase = f"{day_words or ''} at {phrase}" if day_words or _HOUR.fullmatch(phrase) else phrase
                first, last, _ = self._clock.span(phrase.strip())
                if lead in ("since", "from", "after", "compared to"):
                    until = within.last if within and within.last < now else None
                    return _TimeClause(words, last + TICK if lead == "after" and first < last else first, until)
                until = first if lead in ("before", "prior to") else min(last, max(first, now))
                return _TimeClause(words, within.first if within and within.first < until else None, until, until)
        return None

    def _explain(self, words: list[str], label: _Name | None, place: _Name | None) -> str:
        """Names the fewest words without which the question would be understood."""
        for pattern, reason in UNANSWERABLE.items():
            if found := re.search(rf"(?<![^ ])({pattern})(?![^ ])", " ".join(words)):
                return f"{found[0]!r} cannot be answered: {reason}"
        for other in self._labels:
            apart = label and other.name != label.name and (other.start >= label.end or other.end <= label.start)
            if label and apart and self._follows_an_article(other.start):
                return f"{label.name!r} and {other.name!r} are two objects: ask about one at a time"
        cuts = [(start, len(words)) for start in range(len(words) - 1, 0, -1)]
        cuts += [(start, start + size) for size in (1, 2, 3) for start in range(len(words) - size)]
        for start, end in cuts:
            rest = words[:start] + words[end:]
            if "LABEL" not in words[start:end] and len(rest) > 1 and self._understand(rest, label, place):
                part = _restored(" ".join(words[start:end]), label, place)
                return f"{part!r} is not understood: reword it, or leave it out"
        example = next(iter([label.name] if label else near(self._text, self._all_labels)), "cup")
        return f"{self._text!r} is not understood: try 'find the {example}' or 'what moved today?'"


def _type_of(parts: _Parts) -> EpisodeType | None:
    verb = parts.get("verb") or ""
    if verb in ("left", "leave"):
        return "appeared" if parts.get("via") in ("on", "in", "at") else "removed"
    return next((type for type, verbs in VERBS.items() if re.fullmatch(verbs, verb)), None)


def _add_space(asked: Question, parts: dict[str, str]) -> None:
    asked.kind, asked.world = parts.get("kind"), parts.get("world")
    asked.camera = parts.get("camera") or parts.get("named")
    asked.untaught = "untaught" in parts or None
    if "point" in parts:
        x, y, z = map(float, parts["point"].split())
        asked.point = x, y, z
    if "length" in parts:
        length = in_digits(re.sub("^an? ", "1 ", re.sub("^half an? ", "0.5 ", parts["length"])))
        asked.radius_m = parse_length(length.replace(" and a half", ".5"))


def _about_a_period(asked: Question, parts: _Parts, when: _TimeClause) -> Question | None:
    verb, via = parts.get("verb") or "", parts.get("via") or ""
    if verb and (not asked.place if verb in ("left", "leave") else asked.place and parts.get("via") is None):
        return None  # only "left" takes a place with no preposition, and it needs one
    if when.instant:
        raise InputError(f"{when.words!r} is one moment: ask what happened since then, or between two times")
    asked.since, asked.until = when.since, when.until
    if asked.type and asked.place:
        if via.endswith("from") or via in ("off", "off of", "out of") or asked.type == "removed":
            asked.direction = "from"
        elif via.endswith("to") or asked.type == "appeared":
            asked.direction = "to"
    elif re.fullmatch(r"change[ds]?|different", verb) and when.since and not (asked.label or when.until):
        asked.intent = "changes"
    return asked


def _matches(words: str) -> Iterator[tuple[str, _Parts]]:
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
