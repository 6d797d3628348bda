"""The maps that the cameras share, kept in step with the memory and so with other laptops."""

import logging
import time
from collections.abc import Collection, Iterator
from contextlib import suppress

from activemem import Conflict, InputError, Memory, NotFound, Placement, literal
from activemem_agents.pose import worlds
from activemem_agents.pose.adjustments import adjustment_of, largest_shift
from activemem_agents.pose.settings import AtlasSettings
from activemem_agents.pose.sightings import board_map
from activemem_agents.pose.stored_map import StoredMap
from activemem_schemas.kinds.landmarks import Board
from activemem_schemas.kinds.maps import WorldMap
from activemem_schemas.kinds.worlds import Adjustment
from activemem_vision.mapping.fixes import Fix
from activemem_vision.mapping.keyframes import scaling_by
from activemem_vision.mapping.map import Map

_log = logging.getLogger("activemem.pose")
_ATTEMPTS = 3
_DAY_S = 24 * 3600


class Atlas:
    """One caller at a time. After anything that may change a map, `commit` comes before the next `placement`."""

    def __init__(self, memory: Memory, settings: AtlasSettings) -> None:
        self._memory, self._settings = memory, settings
        self._all: list[StoredMap] = []
        self.is_loaded = False

    def __iter__(self) -> Iterator[StoredMap]:
        return iter(list(self._all))

    def of(self, map: Map) -> StoredMap | None:
        return next((each for each in self._all if each.map is map), None)

    def called(self, world: str) -> StoredMap | None:
        return next((each for each in self._all if each.map.name == world), None)

    async def load(self) -> None:
        """Called on first need, so that cameras which bring their own poses cost nothing."""
        for document in [] if self.is_loaded else await self._memory.find(WorldMap):
            await self.refresh(document.id)
            await self.follow(document.world)
        self.is_loaded = True

    def open_to(self, board: Board, world: str) -> list[Map]:
        """The maps in which a camera may find itself. `world` is the one that it was given, or else its desk's."""

        def is_open(each: StoredMap) -> bool:
            is_common = not (board.world or each.named)
            return (is_common or world in (each.named, each.map.name)) and each.board in (None, board.describe())

        return [each.map for each in self._all if is_open(each)]

    def of_board(self, board: Board, world: str) -> Map:
        """The map whose origin is the board. While another has that world's name, it waits to take that one in."""
        for each in self._all:
            if each.board == board.describe() and world in (each.named, each.map.name):
                return each.map
        if (posed := self.called(world)) and posed.scale == "poses":  # the user says that this is the same frame
            posed.map, posed.board, posed.scale, posed.saved_changes = board_map(world), board.describe(), "board", -1
            return posed.map
        name, named = ("", world) if self.called(world) else (world, board.world)
        self._all.append(StoredMap(board_map(name), named, board.describe(), "board"))
        return self._all[-1].map

    def take_in(self, maps: Collection[Map], board: Board) -> None:
        """Those that the camera's tracker has founded."""
        self._all += [StoredMap(each, board.world) for each in maps if not self.of(each)]

    async def placement(self, fix: Fix) -> Placement | None:
        """A map is stored before its first pose, as that settles its name."""
        if (stored := self.of(fix.map)) and not stored.is_published:
            await self._write(stored)
        if not (stored := self.of(fix.map)):
            return None
        pose = tuple(fix.world_from_camera.flat)
        return Placement(world=stored.map.name, world_from_camera=pose, map_revision=stored.map_revision)

    async def rescale(self, map: Map, factor: float) -> None:
        """By a length that the user has measured."""
        map.move(scaling_by(factor))
        map.is_metric = True
        if stored := self.of(map):
            stored.scale = "user"
            await self.commit()
        if not (stored := self.of(map)):
            raise InputError("another laptop has changed that map meanwhile: try again")
        if not stored.is_published:
            await self._write(stored)

    async def commit(self) -> None:
        """Has the positions in each world follow what its map has done."""
        for each in self:
            if not each.map.merged_into and (moves := each.map.take_moves()) and each.document:
                if not each.is_published:
                    await self._write(each, has_moved=True)
                elif largest_shift(moves) >= self._settings.least_shift_m:
                    await self._write(each, adjustment_of(each.map.name, moves), has_moved=True)
        for each in self:
            if into := each.map.merged_into:
                self._all.remove(each)
                while into.merged_into:  # its moves lead all the way
                    into = into.merged_into
                if each.document and (kept := self.of(into)):
                    await self._merge(each, kept)

    async def _merge(self, gone: StoredMap, kept: StoredMap) -> None:
        moves, name = gone.map.take_moves(), gone.map.name
        if kept.map.name and name != gone.named:
            former = gone.document
            if not kept.document:
                await self._write(kept)
        else:  # the name stays, as the other map has none yet, or the user gave this one
            former, kept.document, kept.map.name = kept.document, gone.document, name
            adjustment = adjustment_of(name, moves) if gone.is_published else None
            await self._write(kept, adjustment, has_moved=True)
            moves = []
        if former and kept in self._all:
            adjustment = adjustment_of(former.world, moves, into=kept.map.name) if former.scale else None
            await self._write(kept, adjustment, removing=former)
            await self.refresh(former.id)

    async def _write(
        self,
        stored: StoredMap,
        adjustment: Adjustment | None = None,
        *,
        has_moved: bool = False,
        removing: WorldMap | None = None,
    ) -> None:
        """A map that cannot be written is read again, as the stored one is what the positions agree with."""
        is_written = False
        try:
            for _ in range(_ATTEMPTS):
                stored.map.name = stored.map.name or await worlds.free_name(self._memory, stored.named)
                with suppress(Conflict, NotFound):
                    await stored.write(self._memory, adjustment, has_moved=has_moved, removing=removing)
                    is_written = True
                    return
                if not await self._reconcile(stored, has_moved):
                    return
        finally:
            if not is_written:
                self._all.remove(stored)
                self.is_loaded = False

    async def _reconcile(self, stored: StoredMap, has_moved: bool) -> bool:
        """With what another laptop has written meanwhile. Gives whether to write again."""
        ours, theirs = stored.document, await self._read(WorldMap.id_for(stored.map.name))
        if not ours and not (theirs and stored.board and theirs.board == stored.board):
            stored.map.name, stored.named = "", stored.named or (stored.map.name if stored.board else None)
            return True
        if not theirs or (ours and theirs.adjustments != ours.adjustments):
            return False
        if not has_moved:
            with suppress(InputError, NotFound):
                stored.absorb(await StoredMap.read(self._memory, theirs))
        stored.document = theirs
        return True

    async def _read(self, id: str) -> WorldMap | None:
        with suppress(NotFound):
            return await self._memory.get(id, WorldMap)
        return None

    async def refresh(self, id: str) -> None:
        """Takes over whatever has been done to that document."""
        ours = next((each for each in self._all if each.document and each.document.id == id), None)
        known, document = ours and ours.document, await self._read(id)
        if known and document and known.revision == document.revision:
            return
        theirs = None
        if document and id == WorldMap.id_for(document.world):
            try:
                theirs = await StoredMap.read(self._memory, document)
            except (InputError, NotFound) as error:
                _log.warning("cannot use the map of %s: %s; `activemem rm %s` removes it", document.world, error, id)
        if ours and theirs and known and document and known.adjustments == document.adjustments:
            ours.absorb(theirs)
        else:
            self._all = [each for each in (*self._all, theirs) if each and each is not ours]

    async def follow(self, world: str) -> None:
        """Moves a map with its world's positions, if somebody else has moved those.

        All that it has missed go into one write, whose revision is past them all.
        """
        await self.refresh(WorldMap.id_for(world))
        if not (stored := self.called(world)) or not stored.document:
            return
        missed = await self._memory.find(Adjustment, f"@world={literal(world)} and @m:revision > {stored.map_revision}")
        if any(each.into for each in missed):
            await self._drop(stored)
        elif missed:
            missed.sort(key=lambda each: each.revision or 0)
            for each in missed:
                stored.move_with(each)
            await self._write(stored, has_moved=True)
            stored.map_revision = missed[-1].revision or 0  # another may have come during the write

    async def save(self, *, at_once: bool = False) -> None:
        """The maps that have changed and are worth keeping. The larger one is, the longer it waits."""
        settings = self._settings
        for each in self:
            is_due = time.monotonic() - each.saved_at >= max(settings.save_s, each.size_bytes / settings.bytes_per_s)
            is_worth = each.document or len(each.map.keyframes) >= settings.least_keyframes
            if each.is_unsaved and is_worth and (is_due or at_once):
                await self._write(each)

    async def tidy(self, in_use: Collection[Map | None]) -> None:
        """Lets go of maps that never came to anything, and of those that are too many: first those of least worth."""
        settings, idle = self._settings, [each for each in self._all if each.map not in in_use]
        for each in idle:
            # Another laptop's camera may be in one that this copy has only read.
            is_left = each.idle_s > (_DAY_S if each.used_at is None else settings.linger_s)
            is_slight = len(each.map.keyframes) < settings.least_keyframes and not each.board
            if is_slight and (not each.document or (is_left and not await self._worth_of(each))):
                await self._drop(each)
        if (excess := len(self._all) - settings.most_maps) > 0:
            merits = {each: (await self._worth_of(each), -each.idle_s) for each in idle if each in self._all}
            for each in sorted(merits, key=merits.__getitem__)[:excess]:
                if merits[each][0]:
                    _log.warning("drops the map of %s, as it keeps %d at most", each.map.name, settings.most_maps)
                await self._drop(each)

    async def _worth_of(self, stored: StoredMap) -> int:
        return await worlds.worth_of(self._memory, stored.map.name) if stored.is_published else 0

    async def _drop(self, stored: StoredMap) -> None:
        self._all.remove(stored)
        await stored.remove(self._memory)
