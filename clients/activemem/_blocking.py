"""The client for code that has no event loop. Each method takes its signature and its docstring from `Memory`."""

import atexit
from collections.abc import AsyncIterable, Awaitable, Callable, Coroutine, Iterator
from contextlib import AbstractAsyncContextManager, ExitStack
from functools import wraps
from typing import TYPE_CHECKING, Any, Concatenate, Generic, ParamSpec, TypeVar

from anyio.from_thread import BlockingPortal, start_blocking_portal
from typing_extensions import Self

from activemem._memory import D, Memory
from activemem._subscription import Event, Subscription
from activemem._transaction import Transaction
from activemem_schemas.errors import InputError
from activemem_schemas.wire import Written

P = ParamSpec("P")
T = TypeVar("T")
R = TypeVar("R")
C = TypeVar("C", Subscription, Transaction)


class _Proxy(Generic[T]):
    """Stands for an object that lives on the portal's event loop."""

    def __init__(self, portal: BlockingPortal, target: T) -> None:
        self._portal, self._target = portal, target

    def _wait(self, awaitable: Awaitable[R]) -> R:
        async def wait() -> R:
            return await awaitable

        try:
            future = self._portal.start_task_soon(wait)
        except RuntimeError:
            if isinstance(awaitable, Coroutine):
                awaitable.close()
            raise InputError("this connection to the memory has been closed: connect again") from None
        try:
            return future.result()
        finally:
            future.cancel()  # after Ctrl-C

    def _iterate(self, iterable: AsyncIterable[R]) -> Iterator[R]:
        items = aiter(iterable)

        async def step() -> R | None:  # an async generator is closed by the loop on which it was first asked
            return await anext(items, None)

        while (item := self._wait(step())) is not None:
            yield item


class _ContextProxy(_Proxy[C]):
    def __enter__(self) -> Self:
        self._wait(self._target.__aenter__())
        return self

    def __exit__(self, *error: Any) -> None:
        self._wait(self._target.__aexit__(*error))


def _adapted(
    method: Callable[Concatenate[Any, P], T], adapt: Callable[[_Proxy[Any], T], R]
) -> Callable[Concatenate[Any, P], R]:
    @wraps(method)
    def call(self: _Proxy[Any], /, *arguments: P.args, **options: P.kwargs) -> R:
        return adapt(self, method(self._target, *arguments, **options))

    return call


def _plain(method: Callable[Concatenate[Any, P], R]) -> Callable[Concatenate[Any, P], R]:
    return _adapted(method, lambda _, result: result)


def _awaited(method: Callable[Concatenate[Any, P], Awaitable[R]]) -> Callable[Concatenate[Any, P], R]:
    return _adapted(method, _Proxy._wait)


def _iterated(method: Callable[Concatenate[Any, P], AsyncIterable[R]]) -> Callable[Concatenate[Any, P], Iterator[R]]:
    return _adapted(method, _Proxy._iterate)


def _proxied(
    method: Callable[Concatenate[Any, P], T], proxy: Callable[[BlockingPortal, T], R]
) -> Callable[Concatenate[Any, P], R]:
    return _adapted(method, lambda owner, target: proxy(owner._portal, target))


def _entered(connect: Callable[P, AbstractAsyncContextManager[Memory]]) -> Callable[P, "BlockingMemory"]:
    @wraps(connect)
    def call(*arguments: P.args, **options: P.kwargs) -> "BlockingMemory":
        return BlockingMemory(connect(*arguments, **options))

    return call


class BlockingSubscription(_ContextProxy[Subscription]):
    """Use `for`. To be sure that it is listening before you act, enter it with `with` first."""

    next = _awaited(Subscription.next)
    done = _awaited(Subscription.done)

    def __iter__(self) -> Iterator[Event]:
        return self._iterate(self._target)

    @property
    def cursor(self) -> int | None:
        """The revision up to which events have been handed out; give it to `after=` to go on from there."""
        return self._target.cursor

    @property
    def memory_id(self) -> str | None:
        """The memory that `cursor` is from."""
        return self._target.memory_id


class BlockingTransaction(_ContextProxy[Transaction]):
    """Collects changes inside `with`, and commits them when the block ends without an error."""

    insert = _plain(Transaction.insert)
    replace = _plain(Transaction.replace)
    remove = _plain(Transaction.remove)
    commit = _awaited(Transaction.commit)

    @property
    def results(self) -> list[Written]:
        """One for each change, in order, once committed."""
        return self._target.results


class BlockingMemory(_Proxy[Memory]):
    """`Memory` without `await`: `with BlockingMemory.connect() as memory`, then plain calls, `with` and `for`."""

    def __init__(self, connection: AbstractAsyncContextManager[Memory]) -> None:
        with ExitStack() as stack:
            portal = stack.enter_context(start_blocking_portal())
            stack.callback(portal.call, portal.stop, True)  # ends the calls that other threads wait in
            super().__init__(portal, stack.enter_context(portal.wrap_async_context_manager(connection)))
            self._open = stack.pop_all()
        atexit.register(self.close)

    def close(self) -> None:
        """For where `with` does not fit, as in a notebook."""
        atexit.unregister(self.close)
        self._open.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    connect = staticmethod(_entered(Memory.connect))
    now = _plain(Memory.now)
    moment = _awaited(Memory.moment)
    request = _awaited(Memory.request)
    status = _awaited(Memory.status)
    settled = _awaited(Memory.settled)
    replay = _awaited(Memory.replay)

    transaction = _proxied(Memory.transaction, BlockingTransaction)
    insert = _awaited(Memory.insert)
    replace = _awaited(Memory.replace)
    put = _awaited(Memory.put)
    remove = _awaited(Memory.remove)
    register = _awaited(Memory.register)
    publish_frame = _awaited(Memory.publish_frame)
    publish_imu = _awaited(Memory.publish_imu)

    subscribe = _proxied(Memory.subscribe, BlockingSubscription)
    get_xml = _awaited(Memory.get_xml)
    find = _awaited(Memory.find)
    find_xml = _iterated(Memory.find_xml)
    query = _awaited(Memory.query)
    read = _awaited(Memory.read)
    read_image = _awaited(Memory.read_image)
    read_depth = _awaited(Memory.read_depth)
    read_array = _awaited(Memory.read_array)

    play = _awaited(Memory.play)
    teach = _awaited(Memory.teach)
    recognize = _awaited(Memory.recognize)
    search = _awaited(Memory.search)
    readiness = _awaited(Memory.readiness)
    correct = _awaited(Memory.correct)
    undo_correction = _awaited(Memory.undo_correction)
    views = _awaited(Memory.views)
    drop_views = _awaited(Memory.drop_views)
    adjust = _awaited(Memory.adjust)
    rename = _awaited(Memory.rename)
    forget = _awaited(Memory.forget)
    forget_candidates = _awaited(Memory.forget_candidates)
    forget_candidate = _awaited(Memory.forget_candidate)
    forget_exclusions = _awaited(Memory.forget_exclusions)
    forget_trajectories = _awaited(Memory.forget_trajectories)

    objects = _awaited(Memory.objects)
    where = _awaited(Memory.where)
    anchors = _awaited(Memory.anchors)
    episodes = _awaited(Memory.episodes)
    changes = _awaited(Memory.changes)
    near = _awaited(Memory.near)
    nearest = _awaited(Memory.nearest)
    visible = _awaited(Memory.visible)
    scale_world = _awaited(Memory.scale_world)
    worlds = _awaited(Memory.worlds)
    link = _awaited(Memory.link)
    unlink = _awaited(Memory.unlink)
    ask = _awaited(Memory.ask)
    provenance = _awaited(Memory.provenance)

    if TYPE_CHECKING:  # through `ParamSpec`, mypy loses what `D` is when no kind is given

        def get(self, id: str, kind: type[D] | None = None) -> D:
            """See `Memory.get`."""
    else:
        get = _awaited(Memory.get)

    @property
    def url(self) -> str:
        """Where the memory is now."""
        return self._target.url
