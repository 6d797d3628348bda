"""Plays a source into the memory, into a recording, or both: `activemem camera` and `Memory.play`."""

import logging
import math
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, Self

from activemem import BlockingMemory, InputError, Profile
from activemem_agents.camera.capture import Capture
from activemem_agents.camera.footage.stamps import is_date
from activemem_agents.camera.publisher import Publisher
from activemem_agents.camera.recorder import Recorder
from activemem_agents.camera.source import Source
from activemem_schemas.kinds.landmarks import Board

_log = logging.getLogger("activemem.camera")
_LONGEST_PAUSE_S = 1.0
"""Between dated pictures, as an album's may be days apart."""


@dataclass(frozen=True)
class PlayOptions:
    name: str | None = None
    world: str | None = None
    board: Board | None = None
    speed: float | None = None
    lockstep: bool = False
    start: datetime | str | None = None
    publish: bool = True
    record: Path | None = None


class Player:
    """`with Player(source, options) as player: for capture in player: ...` gives each capture once it is played."""

    def __init__(self, source: Source, options: PlayOptions, profile: Profile | None = None) -> None:
        _check(source, options)
        self._source, self.name, self.frame_count = source, (options.name or "").strip() or source.name, 0
        self._speed = options.speed or (1 if options.publish and not options.lockstep else math.inf)
        self._publisher: Publisher | None = None
        self.recorder: Recorder | None = None
        with ExitStack() as stack:
            if options.publish:
                patience_s = 5 if source.is_live else 60
                memory = stack.enter_context(BlockingMemory.connect(profile=profile, patience_s=patience_s))
                if options.lockstep and not memory.status(wait_s=2).settled:
                    _log.warning("Waiting for the agents to catch up; `activemem status` shows which.")
                self._publisher = Publisher(
                    memory, source, name=self.name, world=options.world, lockstep=options.lockstep, start=options.start
                )
            if options.record:
                self.recorder = stack.enter_context(Recorder.of(source.contents, options.record))
            if self._publisher:
                self._publisher.declare(options.board)
            self._stack = stack.pop_all()

    def __iter__(self) -> Iterator[Capture]:
        for capture in self._source if self._source.is_live else _paced(iter(self._source), self._speed):
            if self.recorder:
                self.recorder.add(capture)
            if self._publisher:
                self._publisher.publish(capture)
            self.frame_count += 1
            yield capture

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()


def _check(source: Source, options: PlayOptions) -> None:
    if options.speed is not None and not options.speed > 0:
        raise InputError(f"the speed must be above 0, not {options.speed:g}")
    if source.is_live and options.speed not in (None, 1):
        raise InputError("a speed is for files; this source is live")
    if (options.world or options.board) and not source.calibration:
        what = "--world" if options.world else "a board"
        raise InputError(f"{what} is about poses, which need the camera's --calibration: see `activemem calibrate`")
    if options.board:
        options.board.check_for_poses()


def _paced(captures: Iterator[Capture], speed: float) -> Iterator[Capture]:
    """Holds each back until it is due."""
    due_s, before = 0.0, None
    for capture in captures:
        if before is None:
            due_s = time.monotonic()
        else:
            due_s += min(capture.time_s - before, _LONGEST_PAUSE_S if is_date(before) else math.inf) / speed
        time.sleep(max(due_s - time.monotonic(), 0))
        before = capture.time_s
        yield capture


def play(
    profile: Profile, source: str, stop: threading.Event, reading: dict[str, Any], playing: dict[str, Any]
) -> tuple[str, int]:
    """For `Memory.play`, on a thread. Gives the camera's name and the number of frames."""
    with Source(source, **reading) as opened, Player(opened, PlayOptions(**playing), profile) as player:
        for _ in player:
            if stop.is_set():
                break
    return player.name, player.frame_count
