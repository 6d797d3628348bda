"""What an agent's author writes: a class, and handlers for the documents that wake it."""

import asyncio
import inspect
import logging
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.util import find_spec
from typing import Any, ClassVar, Protocol, TypeVar

from typing_extensions import Self

from activemem._arguments import Arguments
from activemem._dead_letters import is_erased
from activemem._frame_input import FrameInput
from activemem._memory import Memory
from activemem._subscription import Event
from activemem_schemas.document import Document
from activemem_schemas.errors import InputError
from activemem_schemas.wire import Action, Gap

F = TypeVar("F", bound=Callable[..., Awaitable[None]])


@dataclass(frozen=True)
class Trigger:
    xpath: str
    actions: Sequence[Action]
    latest: bool
    snapshot: bool
    resume: bool
    busy_share: float = 1


def on(
    xpath: str,
    *,
    actions: Sequence[Action] = (),
    latest: bool = False,
    snapshot: bool = False,
    resume: bool = False,
    busy_share: float = 1,
) -> Callable[[F], F]:
    """Call this method with each `Event` whose document matches. By default, that is from the agent's start on.

    actions: only these changes, as in `["insert"]`; otherwise replacements and removals too.
    latest: only each camera's newest match, when the agent is ready for it. For frames.
    snapshot: first the current matches, as inserts, then one `synced` event. No other handler runs before that.
    resume: also what changed while the agent was down. If it raises it is tried again, and then the event is kept
        as a dead letter. One handler of an agent may ask for this.
    busy_share: with `latest`, the share of the time that it works while the machine has no CPU to spare and matches
        are waiting. The less useful the work, the smaller. It needs psutil.

    Events keep their order within one handler, so join XPaths with `|` where the order across kinds matters.
    """
    if not isinstance(xpath, str):
        raise TypeError('`on` takes an XPath: `@on("/episode")`, or `@on(Reminder.xpath())` for a kind of your own')
    if latest + snapshot + resume > 1:
        raise TypeError("a handler takes one of `latest`, `snapshot` and `resume`")
    if busy_share != 1 and not (latest and 0 < busy_share < 1):
        raise TypeError("`busy_share` is above 0 and at most 1, and goes with `latest`, which can skip events")
    if busy_share != 1 and not find_spec("psutil"):
        raise InputError("`busy_share` needs to know the machine's load: pip install psutil")

    return _marker("trigger", Trigger(xpath, actions, latest, snapshot, resume, busy_share))


def every(interval_s: float) -> Callable[[F], F]:
    """Call this method, with no argument, at that interval."""
    if not isinstance(interval_s, int | float) or not interval_s >= 0:
        raise TypeError("`every` takes a number of seconds, as in `@every(5)`")
    return _marker("interval_s", interval_s)


def _marker(name: str, value: object) -> Callable[[F], F]:
    def mark(method: F) -> F:
        is_async = inspect.iscoroutinefunction(method)
        if not is_async:
            raise TypeError(f"a handler is a coroutine: write `async def {method.__name__}`")
        if name in method.__dict__:
            raise TypeError(f"{method.__name__} is marked twice: join the XPaths with `|`, or write two methods")
        method.__dict__[name] = value
        return method

    return mark


def kind_name(kind: type[Document] | str) -> str:
    return kind if isinstance(kind, str) else kind.KIND


class Runtime(Protocol):
    def spawn(self, work: Coroutine[Any, Any, None], counts_as_lag: bool) -> asyncio.Task[None]: ...

    def restrict(self, kind: str, cameras: list[str]) -> None: ...

    def block(self, trouble: str | None) -> None: ...

    def shed(self, what: str) -> None: ...


class BaseAgent:
    """All of `Agent` that the runtime calls and fills in. `Agent` adds `run`, which calls the runtime."""

    name: ClassVar[str]
    """The class's name in lower case, unless given."""
    provides: ClassVar[Sequence[type[Document] | str]] = ()
    """The kinds that it writes, as in `[Pose]`. Whoever needs a kind waits for its providers, whatever their names."""
    variant: str = ""
    """Copies with different variants each have their own lease and cursor. Unless it is given, it is a digest of the
    constructor's arguments, but for those marked `Tuning`. `status` shows it."""

    memory: Memory
    cameras: tuple[str, ...]
    """The cameras that this copy serves; none means all. Other cameras' fleeting documents do not reach it."""
    log: logging.Logger
    _runtime: Runtime
    _constructed_with: Arguments

    def __new__(cls, /, *positional: Any, **named: Any) -> Self:
        if (positional or named) and cls.__init__ is object.__init__:
            raise TypeError(f"{cls.__name__} takes no arguments, as it has no `__init__`")
        if getattr(getattr(cls, "__dataclass_params__", None), "frozen", False):
            raise InputError(f"{cls.__name__} cannot be frozen, as it is given its `memory` later")
        agent = super().__new__(cls)
        agent._constructed_with = Arguments(cls, positional, named)
        return agent

    def __init_subclass__(cls) -> None:
        if "name" not in cls.__dict__:
            cls.name = cls.__name__.lower()
        kinds = cls.provides
        if not isinstance(kinds, list | tuple) or not all(isinstance(k, str) or hasattr(k, "KIND") for k in kinds):
            raise TypeError(f"`provides` lists kinds of document, as in `provides = [Pose]`; not {kinds!r}")

    async def start(self) -> None:
        """Runs before any handler, with the subscriptions already open. If it raises, the agent ends."""

    async def stop(self) -> None:
        """Runs when the agent is asked to end, while it can still write."""

    async def on_gap(self, gap: Gap) -> None:
        """Runs when a handler has missed events, before its next one."""

    @cached_property
    def frames(self) -> FrameInput:
        """Frames' pixels and poses, as in `await self.frames.load(frame)`."""
        return FrameInput(self)

    def serves(self, camera: str) -> bool:
        return not self.cameras or camera in self.cameras

    def provide_only_for(self, kind: type[Document] | str, cameras: Iterable[str]) -> None:
        """From now on, nobody is to wait for this agent's documents of that kind about any other camera."""
        if kind_name(kind) not in map(kind_name, self.provides):
            raise TypeError(f"{kind_name(kind)} is not among the `provides` of {type(self).__name__}")
        self._runtime.restrict(kind_name(kind), sorted(set(cameras)))

    def blocked_by(self, trouble: str | None) -> None:
        """Say that it cannot go on until something outside the memory is mended, or with None that it can again.

        Meanwhile `status` shows it as `blocked`, with the trouble, and nobody waits for it to catch up.
        """
        self._runtime.block(trouble)

    def shed(self, what: str) -> None:
        """Say that it has just left out some work for lack of time, as "keyframes". `status` shows that for a while."""
        self._runtime.shed(what)

    async def is_erased(self, event: Event) -> bool:
        """Whether `forget` has erased the event's document since the event was sent."""
        return await is_erased(self.memory, event)

    def background(self, work: Coroutine[Any, Any, None], *, counts_as_lag: bool = True) -> asyncio.Task[None]:
        """Go on with `work` beside the handlers. Until it ends, the event being handled counts as in progress."""
        return self._runtime.spawn(work, counts_as_lag)
