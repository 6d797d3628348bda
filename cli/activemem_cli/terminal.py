"""What the commands share: options, the connection, and how they print."""

import asyncio
import json
import logging
import re
import sys
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from functools import cache
from typing import Annotated, TypeVar

import typer

from activemem import BlockingMemory, Memory
from activemem_schemas.names import printable

T = TypeVar("T")

JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else, on stdout.")]
WorldOption = Annotated[str | None, typer.Option(help="Give positions in this world, where they are linked to it.")]
_UNDECODED = re.compile("[\ud800-\udfff]")
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")


@cache
def connect(*, wait_s: float = 0) -> BlockingMemory:
    """The command's connection, which is closed when the process ends."""
    return BlockingMemory.connect(wait_s=wait_s)


def with_memory(work: Callable[[Memory], Awaitable[T]]) -> T:
    """For work that is written as a coroutine."""

    async def connected() -> T:
        async with Memory.connect() as memory:
            return await work(memory)

    return asyncio.run(connected())


def plain(text: str) -> str:
    """Stored text, made unable to steer the terminal."""
    return _CONTROLS.sub("\ufffd", _UNDECODED.sub(lambda found: printable(found[0]), text))


def say(text: str) -> None:
    """A result, on stdout."""
    print(plain(text), flush=True)


def note(text: str) -> None:
    """A remark for the person, on stderr."""
    print(plain(text), file=sys.stderr, flush=True)


def note_log() -> None:
    """Makes remarks of what the client and the readers of video log."""
    handler = logging.StreamHandler()
    handler.format = lambda record: plain(record.getMessage())  # type: ignore[method-assign]
    log = logging.getLogger("activemem")
    log.addHandler(handler)
    log.setLevel(logging.INFO)


def print_json(value: object) -> None:
    """One line."""
    print(json.dumps(value), flush=True)


def report(as_json: bool, value: object, text: str) -> None:
    """A result: as JSON if that was asked for, else in words."""
    if as_json:
        print_json(value)
    else:
        say(text)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], empty: str = "") -> None:
    """`empty` is said instead if there are no rows."""
    cells = [list(header), *([" ".join(str(cell).split()) for cell in row] for row in rows)]
    if empty and len(cells) == 1:
        cells = [[empty]]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        say("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def progress(items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    """`items`, with a bar on stderr if that is a terminal."""
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import track

    console = Console(stderr=True)
    yield from track(
        items, escape(plain(description)), total, console=console, transient=True, disable=not console.is_terminal
    )
