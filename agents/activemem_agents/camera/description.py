"""What `activemem inspect` says of a source."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from activemem_agents.camera.footage.stamps import is_date
from activemem_agents.camera.source import Source
from activemem_schemas.names import printable

_FOR_ONE_LENS = "the printed board (`activemem marker`), a length (`activemem world scale`) or --poses"


@dataclass(frozen=True)
class Description:
    source: str
    kind: str
    camera: str
    width: int
    height: int
    fps: float
    frames: int | None
    live: bool
    start: str | None
    """The date of the first frame, if the source has one."""
    intrinsics: dict[str, Any] | None
    stereo: bool
    baseline_m: float | None
    depth: bool
    world: str | None
    imu: bool
    details: dict[str, str]
    missing: list[str]
    """Of "calibration", "poses" and "depth", which bear on positions."""
    warnings: list[str]

    @classmethod
    def of(cls, source: Source) -> "Description":
        found, calibration = source.contents, source.calibration
        right = calibration.right if calibration and found.is_pair else None
        is_dated = not found.is_live and is_date(found.start_s)
        has = {"calibration": calibration, "poses": found.world, "depth": found.has_depth or right}
        return cls(
            source.shown,
            found.kind,
            found.name,
            *found.size,
            fps=round(found.fps, 6),
            frames=found.frame_count or None,
            live=found.is_live,
            start=datetime.fromtimestamp(found.start_s).astimezone().isoformat() if is_dated else None,
            intrinsics=calibration.left.intrinsics.model_dump(mode="json") if calibration else None,
            stereo=found.is_pair,
            baseline_m=right.offset_m - calibration.left.offset_m if calibration and right else None,
            depth=found.has_depth,
            world=found.world,
            imu=found.imu is not None,
            details={subject: printable(text) for subject, text in found.details.items()},
            missing=[name for name, value in has.items() if not value],
            warnings=[printable(each) for each in found.warnings],
        )

    def lines(self) -> Iterator[tuple[str, str]]:
        """Each has a subject and a text."""
        lens = self.intrinsics and "fx {fx:.1f}, fy {fy:.1f}, cx {cx:.1f}, cy {cy:.1f}".format(**self.intrinsics)
        amount = f"{self.frames or 'an unknown number of'} {'pairs' if self.stereo else 'frames'}"
        stereo = self.baseline_m and not self.depth and f"by stereo matching, baseline {self.baseline_m * 1000:.1f} mm"
        summaries = {
            "camera": self.camera,
            "pictures": f"{'live' if self.live else amount}, {self.width}x{self.height}, {self.fps:.3g} a second",
            "dated": self._dating(),
            "calibration": lens,
            "depth": stereo,
            "poses": None,
            "imu": None,
        }
        for subject in summaries | self.details:
            parts = (summaries.get(subject), self.details.get(subject))
            yield subject, "; ".join(str(each) for each in parts if each) or "none"
        yield "positions", self._positions()
        for warning in self.warnings:
            yield "note", warning

    def _dating(self) -> str:
        if self.start:
            return f"from {datetime.fromisoformat(self.start):%Y-%m-%d %H:%M:%S %z}, unless --start gives another time"
        return "as they arrive" if self.live else "from when it is played, unless --start gives another time"

    def _positions(self) -> str:
        if "calibration" in self.missing:
            has_scale = self.world or self.depth or self.stereo
            also = "" if has_scale else f"; and then {_FOR_ONE_LENS}"
            return f"none: they need --calibration (see `activemem calibrate`){also}"
        if self.world:
            where = f"in metres, in the world {self.world}"
        elif "depth" not in self.missing:
            where = "in metres, in a world that the pose agent maps"
        elif self.imu:
            where = f"in metres once it has moved enough for its IMU to give a scale; or else with {_FOR_ONE_LENS}"
        else:
            where = f"one lens has no scale, so only with {_FOR_ONE_LENS}"
        return where + ("; without depth, an object must be seen from two sides" if "depth" in self.missing else "")
