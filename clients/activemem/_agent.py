"""What an agent's author writes: a class, and handlers for the documents that wake it."""

import asyncio
import inspect
import logging
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, TypeVar

from typing_extensions import Self

from activemem._arguments import Arguments
from activemem._memory import Memory
from activemem_schemas.errors import ActiveMemError
from activemem_schemas.wire import Action, Gap

if TYPE_CHECKING:
    from activemem._lease_holder import LeaseHolder

F = TypeVar("F", bound=Callable[..., Awaitable[None]])


@dataclass(frozen=True)
class Trigger:
    xpath: str
    actions: Sequence[Action]
    latest: bool
    snapshot: bool
    resume: bool


def on(
    xpath: str, *, actions: Sequence[Action] = (), latest: bool = False, snapshot: bool = False, resume: bool = False
) -> Callable[[F], F]:
    """Call this method with each `Event` whose document matches. By default, that is from the agent's start on.

    actions: only these changes, as in `["insert"]`; otherwise replacements and removals too.
    latest: only each camera's newest match, when the agent is ready for it. For frames.
    snapshot: first the current matches, as inserts, then one `synced` event. No other handler runs before that.
    resume: also what changed while the agent was down. If it raises it is tried again, and then the event is kept
        as a dead letter. One handler of an agent may ask for this.

    Events keep their order within one handler, so join XPaths with `|` where the order across kinds matters.
    """
    if not isinstance(xpath, str):
        raise TypeError('`on` takes an XPath: `@on("/episode")`, or `@on(Reminder.xpath())` for a kind of your own')
    if latest + snapshot + resume > 1:
        raise TypeError("a handler takes one of `latest`, `snapshot` and `resume`")

    return _marker("trigger", Trigger(xpath, actions, latest, snapshot, resume))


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


class _Run(Protocol):
    def __call__(self, *, cameras: Sequence[str] = ()) -> None: ...


class _OnClassOrInstance:
    def __get__(self, instance: "Agent | None", kind: "type[Agent]") -> _Run:
        return partial(_run, kind if instance is None else instance)


def _run(agent: "Agent | type[Agent]", *, cameras: Sequence[str] = ()) -> None:
    from activemem._runner import run_until_signalled

    try:
        run_until_signalled([agent], cameras)
    except ActiveMemError as error:
        raise SystemExit(f"{agent.name}: {error}") from None


class Agent:
    """Subclass it, mark methods with `@on`, and call `run()` on the class or on an instance.

    Its handlers run one at a time. Hand long computations to `asyncio.to_thread`, so that heartbeats go on.
    Each time that it gains the lease, `start` is called: on a new instance of a class, or on the same instance.
    """

    name: ClassVar[str]
    """The class's name in lower case, unless given."""
    variant: str = ""
    """Copies with different variants each have their own lease and cursor. Unless it is given, it is a digest of the
    constructor's arguments. `status` shows it."""

    memory: Memory
    cameras: tuple[str, ...]
    """The cameras that this copy serves; none means all. Other cameras' fleeting documents do not reach it."""
    log: logging.Logger
    _holder: "LeaseHolder"
    _constructed_with: Arguments

    run = _OnClassOrInstance()
    """Serve until Ctrl-C or SIGTERM, finding the memory as `Memory.connect` does."""

    def __new__(cls, /, *positional: Any, **named: Any) -> Self:
        if (positional or named) and cls.__init__ is object.__init__:
            raise TypeError(f"{cls.__name__} takes no arguments, as it has no `__init__`")
        agent = super().__new__(cls)
        agent._constructed_with = Arguments(cls.__init__, positional, named)
        return agent

    def __init_subclass__(cls) -> None:
        if "name" not in cls.__dict__:
            cls.name = cls.__name__.lower()

    async def start(self) -> None:
        """Runs before any handler, with the subscriptions already open. If it raises, the agent ends."""

    async def stop(self) -> None:
        """Runs when the agent is asked to end, while it can still write."""

    async def on_gap(self, gap: Gap) -> None:
        """Runs when a handler has missed events, before its next one."""

    def serves(self, camera: str) -> bool:
        return not self.cameras or camera in self.cameras

    def background(self, work: Coroutine[Any, Any, None], *, counts_as_lag: bool = True) -> asyncio.Task[None]:
        """Go on with `work` beside the handlers. Until it ends, the event being handled counts as in progress."""
        return self._holder.spawn(work, counts_as_lag)
