"""Where and when all candidates are, as arrays in RAM: parsing them for each question would take seconds."""

import asyncio
import math
import threading
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

import numpy as np

from activemem_schemas.document import DocumentError
from activemem_schemas.kinds.candidates import Candidate
from activemem_schemas.kinds.worlds import Adjustment
from activemem_server.events.event import Event
from activemem_server.events.filters.candidate import start_tag
from activemem_server.storage.journal import Journal
from activemem_server.storage.parsing import parse_stored
from activemem_server.storage.records import Selection, Stored
from activemem_vision.arrays import Array
from activemem_vision.geometry import transform

_ROW = np.dtype([("position", float, 3), ("world", np.int32), ("first_s", float), ("gone_s", float)])
_FREE, _NO_WORLD = -2, -1
_PAGE = 1000


class Located(NamedTuple):
    """The candidates that are in some worlds at one moment, and how many are in others or have no position."""

    ids: Array
    positions: Array
    world_numbers: Array
    elsewhere: int
    unplaced: int
    other_worlds: list[str]


class CandidateTable:
    """Await `catch_up` on the event loop, and then ask on a thread."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._scanned_to: int | None = 0
        """The first revision of the last one read at the start, or None once all have been."""
        self._changed: set[str] = set()
        self._adjusted = False
        self._catching_up, self._lock = asyncio.Lock(), threading.Lock()
        self._rows, self._ids = np.zeros(0, _ROW), np.zeros(0, object)
        self._row_of: dict[str, int] = {}
        self._free: list[int] = []
        self._worlds: dict[str, int] = {}
        self._absences: dict[str, list[tuple[float, float]]] = {}
        """For those that have been away and come back: from when to when."""

    def hear(self, event: Event) -> None:
        if event.kind == Candidate.KIND or event.id in self._row_of:
            self._changed.add(event.id)
        elif event.kind == Adjustment.KIND and event.action == "insert":  # it may move too many to be heard of singly
            self._adjusted = True

    async def catch_up(self) -> None:
        """Callers wait on the loop: on threads, a few of them would take all that uploads need too."""
        async with self._catching_up:
            while self._scanned_to is not None or self._adjusted:
                if self._adjusted:
                    self._scanned_to, self._adjusted = 0, False
                await asyncio.to_thread(self._scan_page)
            changed, self._changed = self._changed, set()
            try:
                if changed:
                    await asyncio.to_thread(self._read_again, changed)
            except BaseException:
                self._changed |= changed
                raise

    def worlds(self) -> set[str]:
        with self._lock:
            return {name for name, number in self._worlds.items() if (self._rows["world"] == number).any()}

    def located(self, worlds: Mapping[str, Array], at: datetime | None) -> Located:
        """Each of the `worlds` comes with the motion that its positions are to be given after."""
        with self._lock:
            rows, at_s = self._rows, at.timestamp() if at else np.finfo(float).max
            present = (rows["world"] != _FREE) & (rows["first_s"] <= at_s) & (at_s < rows["gone_s"])
            if at:
                away = (id for id, spans in self._absences.items() if any(a <= at_s < b for a, b in spans))
                present[[self._row_of[id] for id in away]] = False
            numbers = {self._worlds[name]: motion for name, motion in worlds.items() if name in self._worlds}
            here = present & np.isin(rows["world"], list(numbers))
            positions, their_worlds = rows["position"][here], rows["world"][here]
            for number, motion in numbers.items():
                positions[their_worlds == number] = transform(motion, positions[their_worlds == number])
            others = rows["world"][present & ~here]
            names = [name for name, number in self._worlds.items() if number in others]
            unplaced = int((present & (rows["world"] == _NO_WORLD)).sum())
            return Located(self._ids[here], positions, their_worlds, len(others) - unplaced, unplaced, names)

    def _scan_page(self) -> None:
        with self._lock:
            if self._scanned_to is not None:
                page = self._journal.select(Selection(frozenset({Candidate.KIND})), _PAGE, self._scanned_to)
                self._read(page)
                self._scanned_to = page[-1].first_revision if page else None

    def _read_again(self, ids: set[str]) -> None:
        with self._lock:
            for id in ids:
                self._drop(id)
            self._read(filter(None, map(self._journal.get, ids)))

    def _drop(self, id: str) -> None:
        if (row := self._row_of.pop(id, None)) is not None:
            self._free.append(row)
            self._rows[row], self._ids[row] = (0, _FREE, 0, 0), None
            self._absences.pop(id, None)

    def _read(self, documents: Iterable[Stored]) -> None:
        """One that its XSD lets through but that means nothing is passed over."""
        for stored in documents:
            if stored.kind == Candidate.KIND:
                with suppress(DocumentError, ValueError):
                    self._add(stored)

    def _add(self, stored: Stored) -> None:
        self._drop(stored.id)  # the scan meets an id twice if it is removed and inserted again meanwhile
        root = parse_stored(start_tag(stored.xml))
        position, world = tuple(map(float, root.get("position", "").split())), root.get("world")
        number = _NO_WORLD
        if world and len(position) == 3 and math.isfinite(sum(position)):
            number = self._worlds.setdefault(world, len(self._worlds))
        first_s, gone_s = _seconds(stored.time), _seconds(gone) if (gone := root.get("gone")) else math.inf
        if root.get("returned"):
            self._absences[stored.id] = _absences(Candidate.from_xml(stored.xml))
        if not self._free:
            self._grow()
        row = self._row_of[stored.id] = self._free.pop()
        self._rows[row] = 0 if number == _NO_WORLD else position, number, first_s, gone_s
        self._ids[row] = stored.id

    def _grow(self) -> None:
        size, more = len(self._rows), np.zeros(max(len(self._rows) // 2, 256), _ROW)
        more["world"] = _FREE
        self._rows, self._ids = np.concatenate([self._rows, more]), np.append(self._ids, [None] * len(more))
        self._free = list(reversed(range(size, len(self._rows))))


def _seconds(time: str) -> float:
    return datetime.fromisoformat(time.strip()).timestamp()


def _absences(candidate: Candidate) -> list[tuple[float, float]]:
    """The time before the first stay that it still knows of counts as one."""
    starts = [since for since, _, _ in candidate.stays]
    ends_s = [-math.inf, *(stay.gone.timestamp() for stay in candidate.earlier)]
    return [(end_s, start.timestamp()) for end_s, start in zip(ends_s, starts, strict=True)]
