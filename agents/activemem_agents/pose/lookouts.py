"""What one camera that has a pose sees of other worlds."""

import asyncio
import math
from collections import defaultdict
from dataclasses import replace
from functools import partial

import cv2
import numpy as np

from activemem import Frame, Memory, NotFound, Pose
from activemem_agents.pose.atlas import Atlas
from activemem_agents.pose.boards import BoardFinder
from activemem_agents.pose.desks import DeskIdentifier
from activemem_agents.pose.found_links import FoundLinks
from activemem_agents.pose.leaps import Leaps, is_near
from activemem_agents.pose.link_votes import Vote, Votes
from activemem_agents.pose.posed_maps import PosedMap
from activemem_agents.pose.settings import PoseSettings
from activemem_agents.pose.sightings import BoardSighting
from activemem_schemas.kinds.landmarks import Board
from activemem_vision.geometry import Array, invert, mapped
from activemem_vision.mapping.places import find_place
from activemem_vision.mapping.views import Control, Picture, View


class Lookout:
    """One camera, for as long as it stays in one world."""

    def __init__(self, name: str, world: str, memory: Memory, atlas: Atlas, settings: PoseSettings) -> None:
        self.name, self.world, self._memory, self._atlas, self._settings = name, world, memory, atlas, settings
        self.leaps = Leaps(settings.links)
        self.map = PosedMap(name, world, memory, atlas, self.leaps, settings)
        self.votes: defaultdict[str, Votes] = defaultdict(partial(Votes, settings.links))
        self._looked_from: Array | None = None
        self._looked_s = self._depth_s = -math.inf
        self._desk: DeskIdentifier | None = None
        self._world_from_board = np.eye(4)

    def is_due(self, frame: Frame | Pose, pose: Array) -> bool:
        """Only from a new viewpoint: a camera at rest costs nothing, and would only repeat its mistakes."""
        settings, has_depth = self._settings.links, isinstance(frame, Frame) and frame.depth
        self.leaps.add(frame.time_s, pose)
        self._depth_s = frame.time_s if has_depth else self._depth_s
        if self._looked_from is None:
            self._looked_from = pose
        awaits_depth = not has_depth and abs(frame.time_s - self._depth_s) < settings.interval_s
        is_soon = abs(frame.time_s - self._looked_s) < settings.interval_s
        if is_soon or awaits_depth or is_near(self._looked_from, pose, settings.step_m, settings.step_deg):
            return False
        self._looked_from, self._looked_s = pose, frame.time_s
        return True

    def by_places(self, picture: Picture, pose: Array, links: FoundLinks, *, sees_board: bool) -> dict[str, Vote]:
        """A found link is checked apart, so that its map cannot hide another. Who gives one camera two worlds says
        that they are two places, however alike they look. A board's desk is told more surely by what lies round it."""
        others = (each for each in self._atlas if each.is_published and each.camera != self.name)
        maps = [each.map for each in others if not (sees_board and each.board)]
        votes = {}
        for wanted in (links.may_join, links.own.__contains__):
            if place := find_place([each for each in maps if wanted(each.name)], picture, self._settings.mapping):
                votes[place[0].name] = Vote(pose, place[1].world_from_camera, place[1].distance)
        return votes

    async def by_board(self, view: View, pose: Array) -> tuple[View, dict[str, Vote]]:
        """Also gives the view without the board, whose print would make all desks look alike."""
        try:
            board = await self._memory.get(Board.id_for(self.name), Board)
        except NotFound:
            board = Board(camera=self.name)
        board.check_for_poses()
        if not (seen := await asyncio.to_thread(BoardSighting.find, BoardFinder(board), view, self._settings)):
            return view, {}
        vote = Vote(pose, seen.board_from_camera, float(np.linalg.norm(seen.board_from_camera[:3, 3])), "board")
        if not self._desk or vote.gap_m(self._world_from_board) > self._settings.links.drift_m:
            # All prints are alike. One that lies elsewhere is not presumed to be on the last desk.
            self._desk, self._world_from_board = (
                DeskIdentifier(self._memory, board),
                pose @ invert(seen.board_from_camera),
            )
        desk, top_view = self._desk, await asyncio.to_thread(seen.top_view, seen.board_from_camera, self._settings)
        if desk.is_sure:
            await desk.learn(lambda: top_view, view.time_s)
        elif not top_view.is_bare:
            await desk.settle(lambda: top_view, view.time_s)
        return _blanked(view, seen.control), {desk.world: vote} if desk.is_sure else {}


def _blanked(view: View, board: Control) -> View:
    pixel_from_board, _ = cv2.findHomography(board.points[:, :2], board.pixels)
    image, outline = view.image.copy(), mapped(pixel_from_board, board.outline[:, :2])
    cv2.fillConvexPoly(image, outline.clip(-1e5, 1e5).astype(np.int32), float(image.mean()))
    return replace(view, image=image)
