"""Answers each calibrated frame that has no pose of its own with a `pose`. Keeps the landmarks and cameras' paths."""

import asyncio
import math
from dataclasses import dataclass
from functools import partial

from activemem import (
    Agent,
    Blob,
    Event,
    Frame,
    InputError,
    NotFound,
    Placement,
    Pose,
    Tuning,
    every,
    literal,
    on,
    stable_id,
)
from activemem_agents.pose.desks import DeskIdentifier
from activemem_agents.pose.locator import Locator, PoseFix
from activemem_agents.pose.settings import PoseSettings
from activemem_agents.pose.trajectories import TrajectoryRecorder
from activemem_schemas.kinds.landmarks import Board, Landmark, Surroundings
from activemem_schemas.kinds.trajectories import Trajectory

_MOST_CAMERAS = 32
_SAVE_EVERY_S = 3.0
_SAVE_SHARE = 0.25
"""The landmarks are stored again once this share of them has changed."""


@dataclass
class _Camera:
    board: Board
    world: str
    locator: Locator
    desk: DeskIdentifier | None
    """None if the user has named the world."""
    saw_board: bool = False
    news: str = ""
    saved_s: float = -math.inf
    saved_changes: int = 0

    @property
    def landmark_id(self) -> str:
        return stable_id("landmark", self.board.camera, self.world, self.board.describe())

    @property
    def unsaved(self) -> int:
        """What was learned at a desk that may be another one does not count."""
        return 0 if self.desk and self.desk.in_doubt else self.locator.landmarks.changes - self.saved_changes


class PoseAgent(Agent):
    name = "pose"
    provides = (Pose, Landmark, Surroundings, Trajectory)

    def __init__(self, settings: Tuning[PoseSettings | None] = None) -> None:
        self.settings = settings or PoseSettings()

    async def start(self) -> None:
        self._cameras: dict[str, _Camera] = {}
        """The one that was heard from last comes last."""
        self._trajectories = TrajectoryRecorder(self.settings.trajectories)

    async def stop(self) -> None:
        await self.save_trajectories()
        for camera in self._cameras.values():
            await self._save(camera)

    @on("/frame[placement or @last='true'] | /pose[placement]", actions=["insert"])
    async def trace(self, event: Event) -> None:
        placed: Frame | Pose = event.document
        if placed.placement:
            self._trajectories.add(placed.camera, placed.time_s, placed.placement)
        if self._trajectories.is_full or (isinstance(placed, Frame) and placed.last):
            await self.save_trajectories()

    @every(10)
    async def save_trajectories(self) -> None:
        for trajectory in self._trajectories.take():
            await self.memory.insert(trajectory)

    @on("/board | /landmark")
    async def reconsider(self, event: Event) -> None:
        for name, camera in list(self._cameras.items()):
            if event.action == "remove" and event.id == camera.landmark_id:
                del self._cameras[name]
            elif event.id == Board.id_for(name):
                await self._save(self._cameras.pop(name))

    @on("/frame[intrinsics and not(placement)]", latest=True)
    async def locate(self, event: Event) -> None:
        frame = event.read(Frame)
        pose = Pose(camera=frame.camera, frame=frame.id, time=frame.time, state="lost")
        try:
            camera, fix = await self._fix(await self._camera(frame.camera), frame)
            if fix:
                placement = Placement(world=camera.world, world_from_camera=tuple(fix.world_from_camera.flat))
                pose = pose.changed(state="tracked", placement=placement, basis=fix.basis, error_m=fix.error_m)
        finally:
            await self.memory.insert(pose)  # other agents wait for it
        self._log_state(camera, fix)
        is_due = abs(frame.time_s - camera.saved_s) > _SAVE_EVERY_S
        if is_due and camera.unsaved > max(_SAVE_SHARE * len(camera.locator.landmarks), 30):
            camera.saved_s = frame.time_s
            await self._save(camera)

    async def _fix(self, camera: _Camera, frame: Frame) -> tuple[_Camera, PoseFix | None]:
        """If the frame shows another desk, the camera starts again in that world."""
        if not frame.intrinsics or not camera.locator.wants(frame.time_s):
            return camera, None
        image, depth = await self.frames.image(frame), await self.frames.depth(frame)
        if image is None:
            return camera, None
        fix = await asyncio.to_thread(camera.locator.update, image, frame.intrinsics, frame.time_s, depth)
        unbroken, camera.saw_board = camera.saw_board and camera.locator.followed, bool(fix and fix.basis == "board")
        if not (fix and (desk := camera.desk)):
            return camera, fix
        make_view = partial(camera.locator.top_view, image, frame.intrinsics, fix)
        if (camera.saw_board or desk.in_doubt) and not await desk.settle(make_view, frame.time_s, unbroken=unbroken):
            return camera, None
        if desk.world != camera.world:
            camera = self._cameras[frame.camera] = await self._in_world(camera.board, desk.world, desk)
            fix = await asyncio.to_thread(camera.locator.update, image, frame.intrinsics, frame.time_s, depth)
        return camera, fix

    async def _camera(self, name: str) -> _Camera:
        self._cameras[name] = self._cameras.pop(name) if name in self._cameras else await self._recall(name)
        if len(self._cameras) > _MOST_CAMERAS:
            await self._save(self._cameras.pop(next(iter(self._cameras))))
        return self._cameras[name]

    async def _recall(self, name: str) -> _Camera:
        try:
            board = await self.memory.get(Board.id_for(name), Board)
        except NotFound:
            board = Board(camera=name)
        board.check_for_poses()
        if board.world:
            return await self._in_world(board, board.world, None)
        desk = DeskIdentifier(self.memory, board)
        await desk.recall()
        return await self._in_world(board, desk.world, desk)

    async def _in_world(self, board: Board, world: str, desk: DeskIdentifier | None) -> _Camera:
        """A camera starts from its own landmarks, or else from those of another in its world."""
        known = await self.memory.find(Landmark, f"@world={literal(world)} and @board={literal(board.describe())}")
        if stored := max(known, key=lambda each: (each.camera == board.camera, each.count, each.camera), default=None):
            try:
                points = await self.memory.read(stored.points)
                return _Camera(board, world, Locator(board, points, self.settings), desk)
            except (InputError, NotFound) as error:
                self.log.warning("learns the landmarks for %s afresh: %s", board.camera, error)
        return _Camera(board, world, Locator(board, settings=self.settings), desk)

    async def _save(self, camera: _Camera) -> None:
        landmarks = camera.locator.landmarks
        if camera.unsaved:
            await self.memory.put(
                Landmark(
                    id=camera.landmark_id,
                    camera=camera.board.camera,
                    world=camera.world,
                    board=camera.board.describe(),
                    count=len(landmarks),
                    points=Blob.of(landmarks.to_bytes()),
                )
            )
            camera.saved_changes = landmarks.changes

    def _log_state(self, camera: _Camera, fix: PoseFix | None) -> None:
        if fix is None and camera.desk and camera.desk.in_doubt:
            news = "has no pose until it can tell which desk this is: show it what lies round the board"
        elif fix is None:
            news = f"has no pose: show it the {camera.board.describe()}"
        elif camera.locator.board_has_moved:
            news = f"sees that the board was moved, and goes by landmarks; `activemem rm {camera.landmark_id}` resets"
        else:
            news = f"has a pose in the world {camera.world}"
        if news != camera.news:
            self.log.info("the camera %s %s", camera.board.camera, news)
            camera.news = news
