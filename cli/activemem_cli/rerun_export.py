"""Writes a memory's scene as a Rerun recording. Each world is a tree of its own, with a view of its own."""

import os
import shutil
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

import numpy as np
from scipy.spatial.transform import Rotation

from activemem import Blob, BlockingMemory, Camera, Document, InputError, Intrinsics, Mosaic, NotFound, Plane, Sighting
from activemem.pictures import decode_image
from activemem_cli.terminal import progress
from activemem_schemas.answers import AnchorState, EpisodeRecord, Location
from activemem_schemas.kinds.trajectories import Trajectory
from activemem_vision.geometry import Array, matrix_of, transform

# Writing a file starts none of Rerun's analytics, but the first variable would start its tracing. The second, if it
# is off for a user's own programs, would leave no file.
os.environ |= {"TELEMETRY_ENABLED": "false", "RERUN": "on"}
try:
    import rerun as rr
    import rerun.blueprint as rrb
except ModuleNotFoundError:
    raise InputError("--rerun needs Rerun's SDK: install the extra, as in `pip install '.[rerun]'`") from None

D = TypeVar("D", bound=Document)

_TIMELINE = "time"
_BREAK_S, _BREAK_M = 2.0, 0.3
"""No line joins two poses that are further apart than both: the way between them is not known."""
_COLOURS = (0xE69F00FF, 0x56B4E9FF, 0x2BC79AFF, 0xF0E442FF, 0xF26B3AFF, 0xCC79A7FF, 0xA6D854FF, 0xB39DFFFF)
_UP = (
    ("RIGHT_HAND_X_DOWN", "RIGHT_HAND_X_UP"),
    ("RIGHT_HAND_Y_DOWN", "RIGHT_HAND_Y_UP"),
    ("RIGHT_HAND_Z_DOWN", "RIGHT_HAND_Z_UP"),
)


@dataclass
class Written:
    counts: Counter[str] = field(default_factory=Counter)
    lost_pictures: int = 0


def export_recording(memory: BlockingMemory, file: Path) -> Written:
    """`file` is not touched until the recording is whole."""
    if file.is_dir() or not file.parent.is_dir():
        raise InputError(f"cannot write {file}: name a file in a folder that exists, such as memory.rrd")
    with TemporaryDirectory() as scratch:
        with rr.RecordingStream("activemem") as stream:
            stream.save(draft := Path(scratch) / "draft.rrd")
            written = _Recording(memory, stream).write()
        shutil.copyfile(draft, file)
    return written


class _Recording:
    def __init__(self, memory: BlockingMemory, stream: rr.RecordingStream) -> None:
        self._memory, self._stream, self._written = memory, stream, Written()
        self._paths: defaultdict[tuple[str, str], list[Array]] = defaultdict(list)
        """By world and camera: rows of `t x y z qx qy qz qw`."""
        self._colours: defaultdict[str, int] = defaultdict(cycle(_COLOURS).__next__)
        self._worlds: set[str] = set()
        self._flat_views: dict[str, str] = {}
        """The name of each 2D view, by its entity."""

    def write(self) -> Written:
        self._stream.set_log_time_enabled(False)
        self._stream.set_log_tick_enabled(False)
        self._pictures()
        self._cameras()
        self._planes()
        episodes = self._memory.episodes()
        self._episodes(episodes)
        self._anchors(self._memory.anchors(), episodes)
        self._stream.send_blueprint(self._layout())
        return self._written

    def _all(self, kind: type[D]) -> Iterator[D]:
        return (kind.from_xml(listed.xml) for listed in self._memory.find_xml(kind.xpath(), fleeting=False))

    def _entity(self, world: str | None, *parts: str) -> str:
        self._worlds |= set() if world is None else {world}
        root = ["unplaced"] if world is None else ["worlds", world]
        return rr.new_entity_path([part or "-" for part in (*root, *parts)])

    def _log(self, entity: str, time: datetime | None, *content: rr.AsComponents) -> None:
        """Without a time, it holds at all times."""
        if time:
            self._stream.set_time(_TIMELINE, timestamp=time)
        self._stream.log(entity, *content, static=time is None, strict=True)

    def _read(self, picture: Blob) -> bytes | None:
        try:
            return self._memory.read(picture)
        except NotFound:
            self._written.lost_pictures += 1
            return None

    def _pictures(self) -> None:
        """They are apart from the moving cameras, so that each stays where it was taken."""
        frames: defaultdict[tuple[str, datetime | None, Blob], list[Sighting]] = defaultdict(list)
        for sighting in self._all(Sighting):
            if sighting.image:
                frames[sighting.camera, sighting.time, sighting.image].append(sighting)
        for (camera, time, image), sightings in progress(frames.items(), "Fetching pictures"):
            if (data := self._read(image)) is None:
                continue
            shot = next((each for each in sightings if each.placement), sightings[0])
            lens = _pinhole(shot.intrinsics, shot.width, shot.height, 0.25)
            placement = shot.placement if lens and shot.placement and _is_rigid(matrix_of(shot.placement)) else None
            entity = self._entity(placement.world if placement else None, "pictures", camera)
            self._flat_views[entity] = f"{camera} in {placement.world}" if placement else camera
            if placement:
                pose = matrix_of(placement)
                self._log(entity, time, rr.Transform3D(translation=pose[:3, 3], mat3x3=pose[:3, :3]))
                row = np.hstack([shot.time_s, pose[:3, 3], Rotation.from_matrix(pose[:3, :3]).as_quat()])
                self._paths[placement.world, camera].append(row)
            boxes = rr.Boxes2D(
                array=[each.box for each in sightings],
                array_format=rr.Box2DFormat.XYWH,
                labels=[f"{each.label} (gone)" if each.empty else each.label for each in sightings],
                colors=[self._colours[each.label] for each in sightings],
            )
            self._log(entity, time, _image(data), *lens)
            self._log(f"{entity}/boxes", time, boxes)
            self._written.counts["pictures"] += 1

    def _cameras(self) -> None:
        for piece in self._all(Trajectory):
            self._paths[piece.world, piece.camera].extend(
                np.reshape(piece.poses, (-1, 8)) + piece.time_s * np.eye(8)[0]
            )
        cameras = {camera.name: camera for camera in self._all(Camera)}
        ups: defaultdict[str, Array] = defaultdict(lambda: np.zeros(3))
        for (world, name), rows in self._paths.items():
            if not rows:
                continue
            path, entity = np.array(sorted(rows, key=lambda row: row[0])), self._entity(world, "cameras", name)
            times_s, positions, turns = path[:, 0], path[:, 1:4], Rotation.from_quat(path[:, 4:])
            poses = rr.Transform3D.columns(translation=positions, quaternion=turns.as_quat())
            self._stream.send_columns(entity, [rr.TimeColumn(_TIMELINE, timestamp=times_s)], poses, strict=True)
            if (known := cameras.get(name)) and (lens := _pinhole(known.intrinsics, known.width, known.height, 0.1)):
                self._log(entity, datetime.fromtimestamp(times_s[0], UTC), *lens)
            breaks = (np.diff(times_s) > _BREAK_S) & (np.linalg.norm(np.diff(positions, axis=0), axis=1) > _BREAK_M)
            line = rr.LineStrips3D(np.split(positions, np.flatnonzero(breaks) + 1), colors=self._colours[name])
            self._log(self._entity(world, "trajectories", name), None, line)
            ups[world] += turns.apply([0, -1, 0]).sum(axis=0)
            self._written.counts["poses"] += len(path)
        for world, up in ups.items():  # nothing says which way is up, but cameras are mostly held upright
            axis = int(np.argmax(abs(up)))
            self._log(self._entity(world), None, getattr(rr.ViewCoordinates, _UP[axis][int(up[axis] > 0)]))

    def _planes(self) -> None:
        mosaics = {mosaic.plane: mosaic for mosaic in self._all(Mosaic)}
        for plane in self._all(Plane):
            mosaic = mosaics.get(plane.id)
            data = self._read(mosaic.image) if mosaic else None
            self._written.counts["planes"] += 1
            if plane.world is None or not plane.world_from_plane or len(plane.outline) < 6 or len(plane.outline) % 2:
                if data:
                    self._log(entity := self._entity(None, "planes", plane.id), None, _image(data))
                    self._flat_views[entity] = plane.name or f"mosaic of {plane.camera}"
                continue
            outline, entity = np.reshape(plane.outline, (-1, 2)), self._entity(plane.world, "planes", plane.id)
            corners = transform(np.reshape(plane.world_from_plane, (4, 4)), np.pad(outline, ((0, 0), (0, 1))))
            self._log(entity, None, rr.LineStrips3D([[*corners, corners[0]]], labels=plane.name, colors=0xBBBBBBFF))
            if mosaic and data:
                self._log(f"{entity}/mosaic", None, _textured(corners, outline, mosaic, data))

    def _episodes(self, episodes: Sequence[EpisodeRecord]) -> None:
        for episode in episodes:
            colour, start, end = self._colours[episode.label], episode.origin, episode.destination
            self._log("episodes", episode.time, rr.TextLog(episode.text, level=episode.type, color=colour))
            if start and end and start.position and end.position and start.world == end.world is not None:
                way = np.subtract(end.position, start.position)
                arrow = rr.Arrows3D(origins=[start.position], vectors=[way], colors=colour)
                self._log(self._entity(end.world, "moves", episode.label, episode.anchor), episode.time, arrow)
        self._written.counts["episodes"] = len(episodes)

    def _anchors(self, anchors: Sequence[AnchorState], episodes: Sequence[EpisodeRecord]) -> None:
        """Each is where its episodes put it, and from its last sighting on where it is now believed to be."""
        stays: defaultdict[str, list[tuple[datetime, Location | None]]] = defaultdict(list)
        labels = {episode.anchor: episode.label for episode in episodes} | {each.id: each.label for each in anchors}
        for episode in episodes:
            stays[episode.anchor].append((episode.time, episode.destination))
        for anchor in anchors:
            earlier = stays[anchor.id]
            since = max(earlier[-1][0], anchor.since, anchor.last_seen) if earlier else anchor.since
            earlier.append((since, anchor if anchor.state == "present" else None))
        for id, changes in stays.items():
            label, shown = labels[id], None
            for time, place in changes:
                placed = place if place and place.position and place.world is not None else None
                entity = placed and self._entity(placed.world, "anchors", label, id)
                if shown and shown != entity:
                    self._log(shown, time, rr.Clear(recursive=False))
                if placed and entity:
                    point = rr.Points3D(placed.position or (), radii=0.025, labels=label, colors=self._colours[label])
                    self._log(entity, time, point)
                shown = entity
        sentences = "\n".join(anchor.text for anchor in anchors)
        self._log("anchors", None, rr.TextDocument(sentences, media_type="text/plain"))
        self._written.counts["anchors"] = len(anchors)

    def _layout(self) -> rrb.Blueprint:
        shown = ["+ $origin/**", *(f"- {entity}/boxes" for entity in self._flat_views)]
        rooms = [
            rrb.Spatial3DView(origin=self._entity(each), contents=shown, name=each) for each in sorted(self._worlds)
        ]
        pictures = [rrb.Spatial2DView(origin=entity, name=name) for entity, name in self._flat_views.items()]
        texts = rrb.Horizontal(
            rrb.TextLogView(origin="episodes", name="Episodes"),
            rrb.TextDocumentView(origin="anchors", name="Objects, when exported"),
        )
        scenes = [rrb.Tabs(*views) for views in (rooms, pictures) if views]
        page = (
            rrb.Vertical(rrb.Horizontal(*scenes, column_shares=[2, 1][: len(scenes)]), texts, row_shares=[3, 1])
            if scenes
            else texts
        )
        panels = rrb.TimePanel(timeline=_TIMELINE, state="collapsed"), rrb.SelectionPanel(state="collapsed")
        return rrb.Blueprint(page, *panels, auto_views=False)


def _is_rigid(motion: Array) -> bool:
    return bool(abs(np.linalg.det(motion[:3, :3]) - 1) < 0.1)


def _image(data: bytes) -> rr.AsComponents:
    for magic, media_type in ((b"\xff\xd8", "image/jpeg"), (b"\x89PNG", "image/png")):
        if data.startswith(magic):
            return rr.EncodedImage(contents=data, media_type=media_type)
    return rr.Image(decode_image(data), "BGR")


def _pinhole(lens: Intrinsics | None, width: int | None, height: int | None, depth_m: float) -> list[rr.Pinhole]:
    """Rerun counts from a pixel's corner, and OpenCV from its centre."""
    if not (lens and width and height):
        return []
    matrix = np.array([[lens.fx, 0, lens.cx + 0.5], [0, lens.fy, lens.cy + 0.5], [0, 0, 1]])
    return [rr.Pinhole(image_from_camera=matrix, resolution=[width, height], image_plane_distance=depth_m)]


def _textured(corners: Array, outline: Array, mosaic: Mosaic, data: bytes) -> rr.Mesh3D:
    """A fan of triangles, as outlines are convex."""
    pixels = np.pad(outline, ((0, 0), (0, 1)), constant_values=1) @ np.reshape(mosaic.pixel_from_plane, (3, 3)).T
    return rr.Mesh3D(
        vertex_positions=corners,
        triangle_indices=[(0, number, number + 1) for number in range(1, len(corners) - 1)],
        vertex_texcoords=(pixels[:, :2] / pixels[:, 2:] + 0.5) / (mosaic.width, mosaic.height),
        albedo_texture=np.ascontiguousarray(decode_image(data)[..., ::-1]),
    )
