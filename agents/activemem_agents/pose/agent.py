"""Answers calibrated frames that have no pose of their own with a `pose`. Keeps the maps and the cameras' paths."""

import asyncio
import time
from dataclasses import dataclass, field, replace

import numpy as np

from activemem import Agent, Event, Frame, Imu, InputError, Pose, Tuning, every, on
from activemem_agents.pose import lengths
from activemem_agents.pose.atlas import Atlas
from activemem_agents.pose.backlog import Backlog
from activemem_agents.pose.cameras import FollowedCamera
from activemem_agents.pose.linking import LinkFinder
from activemem_agents.pose.redundant import RedundantFrames
from activemem_agents.pose.rest import Repeats
from activemem_agents.pose.settings import PoseSettings
from activemem_agents.pose.trajectories import TrajectoryRecorder
from activemem_schemas.kinds.landmarks import Board, Surroundings
from activemem_schemas.kinds.maps import ScaleAnswer, ScaleRequest, WorldMap
from activemem_schemas.kinds.trajectories import Trajectory
from activemem_schemas.kinds.worlds import Adjustment
from activemem_vision.mapping import HAS_GTSAM
from activemem_vision.mapping.fixes import Fix
from activemem_vision.mapping.views import View

_MOST_CAMERAS = 32


@dataclass
class _Feed:
    camera: FollowedCamera
    backlog: Backlog
    repeats: Repeats
    is_located: bool = False
    has_imu: bool = False
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    answered_at: float = field(default_factory=time.monotonic)
    news: dict[str, str | None] = field(default_factory=dict)
    """What was last logged, by its subject."""


class PoseAgent(Agent):
    name = "pose"
    provides = (Pose, WorldMap, Surroundings, Trajectory, ScaleAnswer)

    def __init__(self, settings: Tuning[PoseSettings | None] = None) -> None:
        self.settings = settings or PoseSettings()

    async def start(self) -> None:
        self._feeds: dict[str, _Feed] = {}
        """The one that was heard from last comes last."""
        self._still: dict[str, tuple[RedundantFrames, asyncio.Task[None]]] = {}
        """The cameras that have stood still, likewise."""
        self._atlas = Atlas(self.memory, self.settings.atlas)
        self._mapping = asyncio.Lock()
        """Held by whoever reads or changes a map."""
        self._trajectories = TrajectoryRecorder(self.settings.trajectories)
        self._links = LinkFinder(self.memory, self.frames, self._atlas, self._mapping, self.settings)
        await self.frames.adjustments.take()
        if not HAS_GTSAM:
            self.log.warning("GTSAM is not installed, so maps get no bundle adjustment and close no loops")

    async def stop(self) -> None:
        await self.save_trajectories()
        async with self._mapping:
            self._feeds.clear()
            await self._atlas.save(at_once=True)

    @on(
        "/frame[placement or @last='true'][not(@redundant='true')] | /pose[placement] | /adjustment", actions=["insert"]
    )
    async def trace(self, event: Event) -> None:
        placed: Frame | Pose | Adjustment = event.document
        for warp in await self.frames.adjustments.take(*([] if isinstance(placed, Adjustment) else [placed.placement])):
            self._trajectories.move(warp)
        if not isinstance(placed, Adjustment) and placed.placement:
            placement = self.frames.adjustments.current(placed.placement, placed.time_s)
            self._trajectories.add(placed.camera, placed.time_s, placement)
        if self._trajectories.is_full or (isinstance(placed, Frame) and placed.last):
            await self.save_trajectories()

    @on("/frame[intrinsics and placement][not(@redundant='true')] | /pose[placement]", latest=True)
    async def find_links(self, event: Event) -> None:
        await self._links.see(event.document)

    @every(10)
    async def save_trajectories(self) -> None:
        for trajectory in self._trajectories.take():
            await self.memory.insert(trajectory)

    # One subscription, so that a frame comes after its camera's options and its inertial samples.
    @on("/frame[intrinsics and not(placement)][not(@redundant='true')] | /imu | /board")
    async def receive(self, event: Event) -> None:
        if event.kind not in (Frame.KIND, Imu.KIND):
            self._feeds = {name: feed for name, feed in self._feeds.items() if event.id != Board.id_for(name)}
        elif event.action == "insert" and isinstance(imu := event.document, Imu):
            mount = None if imu.camera_from_imu is None else np.reshape(imu.camera_from_imu, (4, 4))
            feed = await self._feed(imu.camera)
            feed.has_imu = True
            feed.camera.locator.inertial.add(np.array(imu.samples()), mount, imu.noise)
        elif event.action == "insert":
            await self._queue(event.read(Frame))

    async def _queue(self, frame: Frame) -> None:
        try:
            feed = await self._feed(frame.camera)
        except InputError:
            await self.memory.insert(_lost(frame))
            raise
        feed.backlog.add(frame)
        self.background(self._answer_next(feed))

    async def _feed(self, name: str) -> _Feed:
        if not (feed := self._feeds.pop(name, None)):
            camera = await FollowedCamera.recall(name, self.memory, self._atlas, self.settings)
            feed = _Feed(camera, Backlog(self.settings.backlog), Repeats(self.settings))
        self._feeds[name] = feed
        if len(self._feeds) > _MOST_CAMERAS:
            del self._feeds[next(iter(self._feeds))]
        return feed

    async def _answer_next(self, feed: _Feed) -> None:
        """Once for each frame. Cameras take turns, and the calls that come after a skip find nothing to do."""
        async with feed.turn, self._mapping:
            if feed.backlog:
                await self._answer(feed, feed.backlog.take(self.memory.now()))

    async def _answer(self, feed: _Feed, frame: Frame) -> None:
        pose = _lost(frame)
        try:
            # An inertial sensor's errors are learned all the time, and would build up over a long step.
            if feed.repeats.is_repeat(frame) and not (feed.camera.is_in_doubt or feed.has_imu):
                fix = feed.camera.locator.stay(frame.time_s) if feed.is_located else None
            else:
                fix = await self._locate(feed.camera, frame)
                feed.is_located = fix is not None
            feed.answered_at = time.monotonic()
            if fix and fix.map.is_metric and (placement := await self._atlas.placement(fix)):
                pose = pose.changed(state="tracked", placement=placement, basis=fix.basis, error_m=fix.error)
            elif fix or feed.camera.is_in_doubt:
                pose = pose.changed(lacks="scale" if fix and not fix.map.is_metric else "world")
        finally:
            await self._keep_for_repeats(frame, pose)
            await self.memory.insert(pose)  # other agents wait for it
        trouble = feed.camera.locator.inertial.problem
        for subject, news in (("pose", feed.camera.news(fix)), ("imu", trouble and f"goes without its IMU: {trouble}")):
            if news and news != feed.news.get(subject):
                self.log.info("the camera %s %s", frame.camera, news)
            feed.news[subject] = news
        if frame.last:
            await self._atlas.save(at_once=True)

    async def _keep_for_repeats(self, frame: Frame, pose: Pose) -> None:
        still = self._still.pop(frame.camera, None)
        if frame.same_as and (not still or still[1].done()):
            redundant = RedundantFrames(self.memory, self.settings, frame, pose)
            still = redundant, self.background(redundant.answer(), counts_as_lag=False)
        if still:
            self._still[frame.camera], still[0].last = still, (frame, pose)
            if len(self._still) > _MOST_CAMERAS:
                self._still.pop(next(iter(self._still)))[1].cancel()
            await still[0].is_listening.wait()  # the publisher may send the next as soon as it has this pose

    async def _locate(self, camera: FollowedCamera, frame: Frame) -> Fix | None:
        await self._atlas.load()
        if (image := await self.frames.grey(frame)) is None or not frame.intrinsics:
            return None
        view = View(frame.time_s, image, frame.intrinsics)
        fix = None if camera.is_in_doubt else camera.locator.at_rest(view, has_depth=bool(frame.depth))
        return fix or await camera.see(replace(view, depth_m=await self.frames.depth(frame)))

    @on("/map | /adjustment")
    async def follow_others(self, event: Event) -> None:
        """Other laptops add to the maps, and users remove them or move their worlds."""
        async with self._mapping:
            if not self._atlas.is_loaded:
                return
            for feed in self._feeds.values():
                feed.repeats.forget()
            if event.kind != Adjustment.KIND:
                await self._atlas.refresh(event.id)
            elif event.action == "insert":
                await self._atlas.follow(event.read(Adjustment).world)

    @every(5)
    async def keep_maps(self) -> None:
        async with self._mapping:
            since = time.monotonic() - self.settings.atlas.linger_s
            running = [feed.camera for feed in self._feeds.values() if feed.answered_at >= since]
            await self._atlas.tidy([camera.locator.tracker.map for camera in running])
            await self._atlas.save()

    @on("/scale-request", actions=["insert"])
    async def scale(self, event: Event) -> None:
        self.background(self._scale(event.read(ScaleRequest)))

    async def _scale(self, request: ScaleRequest) -> None:
        answer = ScaleAnswer(request=request.id, error="the pose agent failed to scale the world; see its log")
        try:
            async with self._mapping:
                await self._atlas.load()
                map, length = await lengths.measure(self.memory, request.between, self._atlas, self.settings.mapping)
                factor = request.length_m / length
                answer = ScaleAnswer(request=request.id, factor=factor if map.is_metric else None)
                await self._atlas.rescale(map, factor)
                answer = answer.changed(world=map.name)
        except InputError as error:
            answer = ScaleAnswer(request=request.id, refused=str(error))
        finally:
            await self.memory.insert(answer)


def _lost(frame: Frame) -> Pose:
    return Pose(camera=frame.camera, frame=frame.id, time=frame.time, state="lost")
