"""The HTTP calls that ask what is near, what is nearest, and what a camera should see."""

import re
from dataclasses import replace
from typing import Annotated

from fastapi import APIRouter, Depends, Query

from activemem_schemas.answers import SpaceAnswer
from activemem_schemas.fields import Label
from activemem_schemas.kinds.cameras import Intrinsics
from activemem_schemas.problems import Refusal
from activemem_server.api.questions import InSpace
from activemem_server.api.times import At, CallersClock
from activemem_server.objects.space.origins import Viewpoint
from activemem_server.objects.space.poses import given_pose
from activemem_server.objects.space.questions import SpaceQuestion
from activemem_vision.arrays import Array
from activemem_vision.geometry.calibration import Lens

router = APIRouter(prefix="/v1", tags=["questions"])
POSE_FORM = "`x,y,z,qx,qy,qz,qw`, or the 4x4 by rows"
_LARGEST = 1e9
_Name = Annotated[str | None, Query(max_length=200)]


def _numbers(name: str, text: str, form: str, *counts: int) -> tuple[float, ...]:
    try:
        numbers = tuple(map(float, re.split(r"[,;x\s]+", text.strip("()[] \t"))))
    except ValueError:
        numbers = ()
    if len(numbers) not in counts or not all(abs(each) < _LARGEST for each in numbers):
        raise Refusal("bad-request", f"{name}: it is {form}, not {text[:100]!r}")
    return numbers


def parse_pose(text: str) -> Array:
    return given_pose(_numbers("pose", text, "x,y,z,qx,qy,qz,qw, or the 16 numbers of a matrix", 7, 16))


async def _question(
    at: At,
    camera: _Name = None,
    world: Annotated[str | None, Query(max_length=200, description="Of the point or pose, and of the answer.")] = None,
    radius_m: Annotated[float | None, Query(gt=0, lt=_LARGEST, description="Between centres, in metres.")] = None,
    kind: Annotated[Label | None, Query(description="Only what these words name, or search finds for them.")] = None,
    untaught: Annotated[bool | None, Query(description="By default, they count where no taught one answers.")] = None,
    limit: Annotated[int | None, Query(ge=1, le=1000)] = None,
) -> SpaceQuestion:
    return SpaceQuestion("near", None, None, Viewpoint(camera), world, radius_m, kind, untaught, at, limit)


_Question = Annotated[SpaceQuestion, Depends(_question)]


async def _from_somewhere(
    asked: _Question,
    object: Annotated[str | None, Query(max_length=200, description="A name, or a thing's id.")] = None,
    point: Annotated[str | None, Query(description="`x,y,z` in metres.")] = None,
) -> SpaceQuestion:
    if sum(each is not None for each in (object, point, asked.camera.name)) > 1:
        raise Refusal("bad-request", "ask from one place: give only one of object, point and camera")
    if point is None:
        return replace(asked, object=object)
    x, y, z = _numbers("point", point, "x,y,z in metres", 3)
    return replace(asked, point=(x, y, z))


_FromSomewhere = Annotated[SpaceQuestion, Depends(_from_somewhere)]


@router.get("/near")
async def near(space: InSpace, asked: _FromSomewhere, clock: CallersClock) -> SpaceAnswer:
    """What is within `radius_m`, by default 0.5, of an object, a point or a camera."""
    return await space.answer(asked, clock)


@router.get("/nearest")
async def nearest(space: InSpace, asked: _FromSomewhere, clock: CallersClock) -> SpaceAnswer:
    """The thing, or the `limit` things, nearest to an object, a point or a camera."""
    return await space.answer(replace(asked, intent="nearest"), clock)


@router.get("/visible")
async def visible(
    space: InSpace,
    asked: _Question,
    clock: CallersClock,
    pose: Annotated[str | None, Query(description=f"Camera to world: {POSE_FORM}.")] = None,
    intrinsics: Annotated[str | None, Query(description="`fx,fy,cx,cy`, then any of OpenCV's distortion.")] = None,
    fisheye: Annotated[str | None, Query(description="`k1,k2,k3,k4` of the equidistant model.")] = None,
    size: Annotated[str | None, Query(description="`width,height` in pixels.")] = None,
) -> SpaceAnswer:
    """What has its centre in a camera's picture. What is not given is taken from the named `camera`."""
    camera = asked.camera
    if pose:
        camera = replace(camera, world_from_camera=parse_pose(pose))
    if intrinsics and size:
        width, height = _numbers("size", size, "width,height in pixels", 2)
        if min(width, height) < 1 or width % 1 or height % 1:
            raise Refusal("bad-request", "size: the width and the height are whole numbers above 0")
        camera = replace(camera, lens=_lens(intrinsics, fisheye), size=(int(width), int(height)))
    elif intrinsics or fisheye or size:
        raise Refusal("bad-request", "a lens needs both intrinsics and the size that they were made for")
    return await space.answer(replace(asked, intent="visible", camera=camera), clock)


def _lens(intrinsics: str, fisheye: str | None) -> Lens:
    form, counts = ("fx,fy,cx,cy for a fisheye", [4]) if fisheye else ("fx,fy,cx,cy and any distortion", range(4, 19))
    fx, fy, cx, cy, *distortion = _numbers("intrinsics", intrinsics, form, *counts)
    if min(fx, fy) <= 0:
        raise Refusal("bad-request", "intrinsics: fx and fy are above 0")
    pinhole = Intrinsics(fx=fx, fy=fy, cx=cx, cy=cy, distortion=tuple(distortion))
    return Lens.alone(pinhole, _numbers("fisheye", fisheye, "k1,k2,k3,k4", 4) if fisheye else ())
