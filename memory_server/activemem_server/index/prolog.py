"""Declares `$memory`, the prefix `m` and the bound variables in a query that may have a prolog of its own."""

import re
from collections.abc import Iterable

from activemem_schemas.names import NAMESPACE

_STRING = r"""(?:"[^"]*+"|'[^']*+'|Q\{[^{}]*+\})"""
_COMMENT_OR_STRING = re.compile(rf"\(:|{_STRING}")
_COMMENT_EDGE = re.compile(r"\(:|:\)")
# These must all come before the first variable.
_HEAD = re.compile(
    r"""(?:\s*+(?:xquery\s+(?:version|encoding)|import\s+(?:module|schema)|declare\s+(?:default|namespace|fixed
    |boundary-space|base-uri|construction|ordering|copy-namespaces|decimal-format|revalidation|ft-option))
    \b[^;]*+;)*+""",
    re.VERBOSE,
)
_DECLARATION = re.compile(r"\bdeclare\s+(?:%[^\s$]+\s+)*variable\s*\$\s*([^\s;:]+)")
_EXTERNAL_MEMORY = re.compile(r"\bdeclare\s+variable\s*\$\s*memory(?:\s+as\s+[\w()*+?:-]+)?\s+external\s*;")
_USES_MEMORY = re.compile(r"\bmemory\b")
_POSITION = re.compile(r"Stopped at [^\n]*?, (\d+)/(\d+):\s*")


class CompletedQuery:
    """`xquery` with our declarations put on one of its own lines, so that errors keep their line numbers."""

    def __init__(self, xquery: str, memory: str, variables: Iterable[str]) -> None:
        code = _blank_comments_and_strings(xquery)
        if external := _EXTERNAL_MEMORY.search(code):
            start, end = external.span()
            xquery, code = (text[:start] + _blank(text[start:end]) + text[end:] for text in (xquery, code))
        head = _HEAD.match(code)
        at = head.end() if head else 0
        declared = set(_DECLARATION.findall(code))
        added = "" if re.search(r"\bnamespace\s+m\s*=", code[:at]) else f'declare namespace m = "{NAMESPACE}";'
        added += "".join(f"declare variable ${name} external;" for name in variables if name not in declared)
        if "memory" not in declared and _USES_MEMORY.search(xquery):
            added += f"declare variable $memory := {memory};"
        self.text = xquery[:at] + added + xquery[at:]
        self._line = xquery.count("\n", 0, at) + 1
        self._column = at - xquery.rfind("\n", 0, at)
        self._added = len(added)

    def explain(self, message: str) -> str:
        """BaseX's error on one line, with the position as it is in the user's text."""
        place = ""
        if found := _POSITION.match(message):
            line, column = int(found[1]), int(found[2])
            if line == self._line and column > self._column:
                column = max(self._column, column - self._added)
            place, message = f"line {line}, column {column}: ", message[found.end() :]
        return place + " ".join(message.partition("Stack Trace:")[0].split())[:1000]


def _blank(text: str) -> str:
    return re.sub(r"[^\n]", " ", text)


def _blank_comments_and_strings(xquery: str) -> str:
    """Exact for the head of a prolog. Further on, quotes in an element's text may hide a little too much."""
    parts, position = [], 0
    while found := _COMMENT_OR_STRING.search(xquery, position):
        end, depth = found.end(), int(found[0] == "(:")
        while depth and (edge := _COMMENT_EDGE.search(xquery, end)):
            end, depth = edge.end(), depth + (1 if edge[0] == "(:" else -1)
        parts += [xquery[position : found.start()], _blank(xquery[found.start() : end])]
        position = end
    return "".join(parts) + xquery[position:]
