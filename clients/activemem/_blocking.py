"""The client for code that has no event loop."""

import asyncio
import inspect
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from typing import Any

from anyio.from_thread import BlockingPortal, start_blocking_portal
from typing_extensions import Self

from activemem._memory import Memory
from activemem._subscription import Subscription
from activemem._transaction import Transaction


class _Blocking:
    """Stands for an object that lives on the portal's event loop, and waits for each of its calls."""

    def __init__(self, portal: BlockingPortal, target: Any) -> None:
        self._portal, self._target = portal, target

    def __getattr__(self, name: str) -> Any:
        member = getattr(self._target, name)
        if not callable(member):
            return member

        def call(*arguments: Any, **options: Any) -> Any:
            result = member(*arguments, **options)
            if inspect.isawaitable(result):
                return self._wait(result)
            if isinstance(result, Subscription | Transaction | AsyncIterator):
                return _Blocking(self._portal, result)
            return result

        return call

    def _wait(self, awaitable: Any) -> Any:
        future = self._portal.start_task_soon(asyncio.wait_for, awaitable, None)  # noqa: TID251
        try:
            return future.result()
        finally:
            future.cancel()  # after Ctrl-C

    def __enter__(self) -> Self:
        self._wait(self._target.__aenter__())
        return self

    def __exit__(self, *error: object) -> None:
        self._wait(self._target.__aexit__(*error))

    def __iter__(self) -> Iterator[Any]:
        items, end = aiter(self._target), object()
        while (item := self._wait(anext(items, end))) is not end:
            yield item


class BlockingMemory(_Blocking):
    """`Memory` without `await`: `with BlockingMemory.connect() as memory`, then plain calls, `with` and `for`."""

    @classmethod
    @contextmanager
    def connect(cls, url: str | None = None, **options: Any) -> Iterator[Self]:
        with (
            start_blocking_portal() as portal,
            portal.wrap_async_context_manager(Memory.connect(url, **options)) as memory,
        ):
            yield cls(portal, memory)
