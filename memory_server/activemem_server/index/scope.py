"""The XQuery expression behind `$memory`: everything, or a part that BaseX's attribute indexes can fetch."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from activemem_schemas.names import NAMESPACE
from activemem_server.index.errors import QueryError
from activemem_server.index.manifest import Segment

LABEL, SINCE, UNTIL = "scope-label", "scope-since", "scope-until"
_EARLIEST, _LATEST = "0", "9999-99"
_WIDENING = 8


@dataclass(frozen=True)
class Scope:
    """Narrows `$memory` to one kind, and optionally to one `@label` and to `since <= m:time <= until`.

    With `newest=N` the query runs on ever longer stretches of the most recent documents until it returns N items.
    It must then return one item for each match, newest first. `oldest` is the mirror image.
    """

    kind: str
    label: str | None = None
    since: str | None = None
    until: str | None = None
    newest: int | None = None
    oldest: int | None = None


@dataclass(frozen=True)
class Window:
    expression: str
    variables: dict[str, str]


def everything(segments: Sequence[Segment]) -> Window:
    """A loop, not a list: BaseX 9.7 folds `(collection("a"), collection("b"))` into one if their sizes are equal."""
    return Window(f"{_names(segment.name for segment in segments)} ! collection(.)", {})


def windows(segments: Sequence[Segment], scope: Scope) -> Iterator[Window]:
    """Ever larger parts of the scope. The last is all of it."""
    if not re.fullmatch(r"[^\W\d][\w.-]*", scope.kind):
        raise QueryError(f"{scope.kind!r} is not the name of a kind without a namespace")
    since, until = scope.since or _EARLIEST, scope.until or _LATEST
    spans = [
        (earliest, latest, count, segment.name)
        for segment in segments
        for earliest, latest, count in segment.spans.get(scope.kind, {}).values()
        if earliest <= until and latest >= since
    ]
    if wanted := scope.newest or scope.oldest:
        spans.sort(key=lambda span: span[1 if scope.newest else 0], reverse=bool(scope.newest))
        seen = 0
        for earliest, latest, count, _ in spans:
            if seen >= wanted:
                start, end = (min(latest, until), until) if scope.newest else (since, max(earliest, since))
                yield _window(scope, [name for low, high, _, name in spans if low <= end and high >= start], start, end)
                wanted = seen * _WIDENING
            seen += count
    yield _window(scope, [name for *_, name in spans], since, until)


def _window(scope: Scope, segments: list[str], since: str, until: str) -> Window:
    variables = {SINCE: since, UNTIL: until}
    root, time = f"parent::Q{{}}{scope.kind}", f"Q{{{NAMESPACE}}}time"
    if scope.label is None:
        found = f"db:attribute-range(., ${SINCE}, ${UNTIL})[. instance of attribute({time})] ! {root}"
    else:
        variables[LABEL] = scope.label
        within = f"@{time} >= ${SINCE} and @{time} <= ${UNTIL}"
        found = f"db:attribute(., ${LABEL}, 'label') ! {root}[{within}]"
    return Window(f"{_names(segments)} ! {found} ! parent::document-node()", variables)


def _names(names: Iterable[str]) -> str:
    return "(" + ",".join(f'"{name}"' for name in dict.fromkeys(names)) + ")"
