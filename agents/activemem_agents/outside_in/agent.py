"""Writes the pose of each device for each stereo frame, and of the cameras that devices carry."""

import asyncio
from typing import Literal

import numpy as np

from activemem import Agent, Event, Frame, Pose, Tuning, on
from activemem_agents.outside_in.frames import STEREO, model_of, pair_of
from activemem_agents.outside_in.settings import OutsideInSettings
from activemem_agents.outside_in.tracker import DeviceTracker
from activemem_schemas.kinds.cameras import Placement
from activemem_schemas.kinds.devices import Device, DevicePose, Mount

_LONGEST_PREDICTION_S = 0.1
"""A camera gets no pose from a device that was seen longer before or after its frame."""


class OutsideIn(Agent):
    name = "outside-in"
    provides = (DevicePose, Pose)

    def __init__(self, settings: Tuning[OutsideInSettings | None] = None) -> None:
        self.settings = settings or OutsideInSettings()

    async def start(self) -> None:
        self._devices: dict[str, Device] = {}
        self._trackers: dict[str, DeviceTracker] = {}
        self._reported: dict[str, set[str]] = {}

    @on("/device", snapshot=True)
    async def learn(self, event: Event) -> None:
        if event.action != "synced":
            self._devices.pop(event.id, None)
            if not event.gone:
                self._devices[event.id] = event.read(Device)
        self.provide_only_for(Pose, [device.mount.camera for device in self._devices.values() if device.mount])

    @on(f"/frame[{STEREO}]", latest=True)
    async def track(self, event: Event) -> None:
        if not self._devices:
            return
        frame = event.read(Frame)
        left, right = await asyncio.gather(self.frames.grey(frame.image), self.frames.grey(frame.right))
        if left is None or right is None:
            return
        tracker = self._trackers.get(frame.camera)
        if tracker is None or tracker.pair != pair_of(frame):
            tracker = self._trackers[frame.camera] = DeviceTracker(pair_of(frame), {}, self.settings)
        tracker.models = {device.name: model_of(device) for device in self._devices.values()}
        estimates = await asyncio.to_thread(tracker.update, frame.time_s, left, right)
        async with self.memory.transaction() as transaction:
            for name in sorted({*estimates, *self._reported.get(frame.camera, ())}):
                pose = DevicePose(time=frame.time, device=name, camera=frame.camera, state="lost")
                if found := estimates.get(name):
                    pose = pose.changed(**vars(found))
                transaction.insert(pose)
        self._reported[frame.camera] = set(estimates)

    @on("/frame[intrinsics and not(placement)]", latest=True)
    async def supply_pose(self, event: Event) -> None:
        frame = event.read(Frame)
        mounts = [(device.name, device.mount) for device in self._devices.values() if device.mount]
        placements = [self._place(name, mount, frame.time_s) for name, mount in mounts if mount.camera == frame.camera]
        if placements:  # other agents wait for an answer, even if it is `lost`
            placement = next(filter(None, placements), None)
            state: Literal["tracked", "lost"] = "tracked" if placement else "lost"
            await self.memory.insert(
                Pose(time=frame.time, camera=frame.camera, frame=frame.id, state=state, placement=placement)
            )

    def _place(self, device: str, mount: Mount, time_s: float) -> Placement | None:
        motion = self._trackers[mount.rig].motion_of(device) if mount.rig in self._trackers else None
        if not motion or abs(time_s - motion.time_s) > _LONGEST_PREDICTION_S:
            return None
        rig, camera = np.reshape([mount.world_from_rig, mount.device_from_camera], (2, 4, 4))
        return Placement(world=mount.world, world_from_camera=rig @ motion.at(time_s) @ camera)
