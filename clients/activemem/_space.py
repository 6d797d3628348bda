"""The client's questions of space."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from typing_extensions import TypedDict, Unpack

from activemem._calls import Calls, Time
from activemem_schemas.answers import SpaceAnswer
from activemem_schemas.errors import InputError
from activemem_schemas.kinds.cameras import Intrinsics
from activemem_schemas.times import local_zone

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


class Among(TypedDict, total=False):
    """Which things a question of space is about."""

    world: str | None
    """Of the point or pose, and of the answer. A point needs it if there are several."""
    at: Time | None
    untaught: bool | None
    """Whether untaught things count. By default they do where no taught one answers."""
    limit: int | None


class Space(Calls):
    """The part of `Memory` that asks what is near, and what is in view. Its `things` come nearest first.

    An origin is an object's name, a thing's id, or x, y, z in metres. A `kind` is a few words, as `where` takes them.
    """

    async def near(
        self,
        origin: "str | ArrayLike | None" = None,
        radius_m: float | None = None,
        *,
        camera: str | None = None,
        kind: str | None = None,
        **among: Unpack[Among],
    ) -> SpaceAnswer:
        """What is within the radius, by default 0.5 m, of the origin or of a camera."""
        return await self._in_space("near", among, radius_m=radius_m, camera=camera, kind=kind, **_from(origin))

    async def nearest(
        self,
        kind: str | None = None,
        to: "str | ArrayLike | None" = None,
        *,
        camera: str | None = None,
        radius_m: float | None = None,
        **among: Unpack[Among],
    ) -> SpaceAnswer:
        """The one, or the `limit`, nearest `to` an origin or to a camera."""
        return await self._in_space("nearest", among, radius_m=radius_m, camera=camera, kind=kind, **_from(to))

    async def visible(
        self,
        camera: str | None = None,
        *,
        world_from_camera: "ArrayLike | None" = None,
        intrinsics: "Intrinsics | ArrayLike | None" = None,
        size: Sequence[int] | None = None,
        fisheye: Sequence[float] | None = None,
        radius_m: float | None = None,
        kind: str | None = None,
        **among: Unpack[Among],
    ) -> SpaceAnswer:
        """What a camera should see, unless something is in the way. What is not given is the named camera's own.

        The pose is a 4x4 matrix, or `x y z qx qy qz qw`. `size` is the width and height that `intrinsics` are for.
        """
        from activemem._frames import intrinsics_of

        lens = None if intrinsics is None else intrinsics_of(intrinsics)
        values = None if lens is None else (lens.fx, lens.fy, lens.cx, lens.cy, *lens.distortion)
        given = {"pose": world_from_camera, "intrinsics": values, "size": size, "fisheye": fisheye}
        numbers = {name: spell_numbers(each) for name, each in given.items() if each is not None}
        return await self._in_space("visible", among, radius_m=radius_m, camera=camera, kind=kind, **numbers)

    async def _in_space(self, verb: str, among: Among, **parameters: object) -> SpaceAnswer:
        times = {"zone": local_zone()} | self._times(at=among.get("at"))
        return await self._get(SpaceAnswer, f"/v1/{verb}", **{**among, **parameters, **times})


def _from(origin: Any) -> dict[str, str]:
    if origin is None:
        return {}
    return {"object": origin} if isinstance(origin, str) else {"point": spell_numbers(origin)}


def spell_numbers(values: Any) -> str:
    """Row by row."""
    if isinstance(values, Iterable) and not isinstance(values, str):
        return ",".join(map(spell_numbers, values))
    try:
        return repr(float(values))
    except (TypeError, ValueError):
        raise InputError(f"{values!r} is not a number") from None
