"""Runs queries as a BaseX user who can only read, and turns their failures into our errors."""

import asyncio
import re
from collections.abc import Mapping

from activemem_server.index.errors import IndexUnavailableError, QueryError, QueryLimitError
from activemem_server.index.jvm import Jvm
from activemem_server.index.prolog import CompletedQuery
from activemem_server.index.session import BaseXError, ReplyTooLargeError, Session, Value
from activemem_server.settings import IndexSettings

_NAME = re.compile(r"[^\W\d][\w.-]*")
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_MAX_QUERY_LENGTH = 1 << 18
_CONFINED = "queries only read $memory: they cannot change it, or reach files, the network or Java"


class BaseXFaultError(QueryError):
    """BaseX failed inside itself: through a bug of its own, or because its files are damaged."""


def check_query(xquery: str, variables: Mapping[str, Value]) -> None:
    if len(xquery) > _MAX_QUERY_LENGTH:
        raise QueryLimitError(f"a query has at most {_MAX_QUERY_LENGTH} characters; pass long values as variables")
    for name in variables:
        if not _NAME.fullmatch(name) or name == "memory":
            raise QueryError(f"{name!r} cannot be bound: give a plain name other than 'memory', without the $")
    for text in (xquery, *variables.values()):
        if isinstance(text, str) and (found := _NOT_IN_XML.search(text)):
            raise QueryError(f"the query or a variable holds U+{ord(found[0]):04X}, which XML does not allow")


class Readers:
    def __init__(self, jvm: Jvm, settings: IndexSettings) -> None:
        self._jvm, self._settings = jvm, settings
        self._idle: list[Session] = []

    async def run(self, xquery: str, variables: Mapping[str, Value], segments: list[str]) -> list[str]:
        # A loop, not a list: BaseX 9.7 folds `(collection("a"), collection("b"))` into one if their sizes are equal.
        names = ",".join(f'"{name}"' for name in segments)
        limits, query = self._settings, CompletedQuery(xquery, f"({names}) ! collection(.)", variables)
        too_slow = f"the query ran for more than {limits.query_timeout_s} s; narrow it"
        try:
            async with asyncio.timeout(limits.query_timeout_s + limits.grace_s):
                return await self._ask(query.text, variables)
        except TimeoutError:
            self._jvm.kill()  # a backtracking regular expression, for one, ignores BaseX's time limit
            raise QueryLimitError(f"{too_slow}. BaseX is restarting to stop it") from None
        except ReplyTooLargeError:
            raise QueryLimitError(
                f"the result has more than {limits.max_items:,} items or {limits.max_result_bytes >> 20} MB; "
                "ask for a part with subsequence()"
            ) from None
        except OSError:
            await self._jvm.stop()
            if self._jvm.ran_out_of_memory:
                raise QueryLimitError(
                    f"running queries needed more than {limits.heap_mb} MB; narrow this one"
                ) from None
            raise IndexUnavailableError("BaseX stopped during the query and is restarting; try again") from None
        except BaseXError as error:
            raise _translate(str(error), query, too_slow) from None

    async def _ask(self, xquery: str, variables: Mapping[str, Value]) -> list[str]:
        limits = self._settings
        session = self._idle.pop() if self._idle else await self._jvm.connect("reader")
        try:
            items = await session.query(
                xquery, variables, max_items=limits.max_items, max_bytes=limits.max_result_bytes
            )
        except BaseException:
            self._jvm.disconnect(session)
            raise
        self._idle.append(session)
        return items


def _translate(message: str, query: CompletedQuery, too_slow: str) -> QueryError:
    if re.match(r"(\S*JobException: )?(Timeout|Interrupted)", message):
        return QueryLimitError(too_slow)
    if "access denied" in message or "[basex:permission]" in message or "permission required" in message:
        return QueryError(_CONFINED)
    if message.startswith("Improper use?") or "[db:open]" in message or "Database 'segment" in message:
        cause = message.rpartition("Stack Trace:")[2].strip().partition("\n")[0]
        return BaseXFaultError(f"BaseX failed on this query ({cause[:200]}); try writing it another way")
    hint = " Start paths from $memory, as in $memory/anchor." if "[XPDY0002]" in message else ""
    return QueryError(query.explain(message) + hint)
