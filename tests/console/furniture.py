"""Documents as the agents would write them, so that views can be tested without waiting for vision."""

from datetime import UTC, datetime, timedelta

import numpy as np

from activemem import new_id
from activemem.pictures import encode_image
from activemem_schemas.kinds.anchors import Anchor, Episode, Sighting, Site
from activemem_schemas.kinds.cameras import Frame, Intrinsics, Placement
from activemem_schemas.kinds.objects import View
from activemem_schemas.kinds.planes import Mosaic, Plane
from activemem_schemas.kinds.scenes import (
    Bif,
    BifDefinition,
    BifNetwork,
    BifVariable,
    ContextModel,
    Expectation,
    Scene,
    SceneChance,
)

PICTURE = encode_image(np.full((240, 320, 3), 128, np.uint8))
BOX = (40, 60, 80, 60)
IDENTITY = tuple(np.eye(4).ravel())


def store(server, *documents):
    for blob in {blob for document in documents for blob in document.blobs()}:
        server.http.post("/v1/blobs", content=blob.data).raise_for_status()
    operations = [{"action": "insert", "id": each.id or new_id(), "xml": each.to_xml()} for each in documents]
    reply = server.http.post("/v1/transactions", json={"operations": operations})
    assert reply.is_success, reply.text


def stored(server, xpath):
    return [each["xml"] for each in server.http.get("/v1/documents", params={"xpath": xpath}).json()["documents"]]


def desk():
    """One square metre at 100 pixels a metre, so a pin's place in percent is its position in centimetres."""
    plane = Plane(id="desk", name="desk", camera="front", world="room", world_from_plane=IDENTITY)
    picture = encode_image(np.full((100, 100, 3), 90, np.uint8))
    scale = (100, 0, 0, 0, 100, 0, 0, 0, 1)
    return [plane, Mosaic(plane="desk", width=100, height=100, pixel_from_plane=scale, image=picture)]


def moved_object(label):
    """It appeared at x = 0.2 three hours ago, and moved to x = 0.8 one hour ago."""
    then, later = (datetime.now(UTC) - timedelta(hours=hours) for hours in (3, 1))
    first, second = (
        Site(camera="front", box=BOX, seen=time, world="room", position=(x, 0.5, 0), plane="desk")
        for time, x in ((then, 0.2), (later, 0.8))
    )
    view = View(id=new_id(), label=label, box=BOX, image=PICTURE)
    sighting = Sighting(
        id=new_id(), derived_from=(view.id,), label=label, camera="front", box=BOX, score=0.9, image=PICTURE
    )
    grounded = {"label": label, "derived_from": (sighting.id,)}
    place = second.model_dump(exclude={"seen"})
    anchor = Anchor(
        id=new_id(), time=later, state="present", reliability=0.9, last_seen=later, image=PICTURE, **place, **grounded
    )
    happened = {"anchor": anchor.id, "after": PICTURE, **grounded}
    appeared = Episode(time=then, type="appeared", destination=first, **happened)
    moved = Episode(time=later, type="moved", origin=first, destination=second, before=PICTURE, **happened)
    return [view, sighting, anchor, appeared, moved]


def frame(camera, *, grey=128, x=None):
    """With `x`, the camera stands there, one metre from the desk, and faces it."""
    picture = encode_image(np.full((240, 320, 3), grey, np.uint8))
    plain = Frame(id=new_id(), camera=camera, width=320, height=240, image=picture)
    if x is None:
        return plain
    pose = np.eye(4)
    pose[:3, 3] = (x, 0.5, -1)
    lens = Intrinsics(fx=300, fy=300, cx=160, cy=120)
    return plain.changed(intrinsics=lens, placement=Placement(world="room", world_from_camera=pose))


def network():
    variables = [
        BifVariable(NAME="Scene", OUTCOME=["desk", "computer"]),
        BifVariable(NAME="cup", OUTCOME=["absent", "present"]),
    ]
    tables = [
        BifDefinition(FOR="Scene", TABLE="0.482 0.518"),
        BifDefinition(FOR="cup", GIVEN=["Scene"], TABLE="0.264 0.736 0.517 0.483"),
    ]
    bif = Bif(NETWORK=BifNetwork(NAME="taught", VARIABLE=variables, DEFINITION=tables))
    return ContextModel(name="taught", examples=12, links=0, BIF=bif)


def office_with_a_stray(label):
    chances = [SceneChance(scene="office", probability=0.9), SceneChance(scene="kitchen", probability=0.1)]
    stray = Expectation(
        label=label, state="present", probability=0.2, odds_factor=0.2, out_of_place=True, usual_scene="kitchen"
    )
    return Scene(plane="desk", scene="office", probability=0.9, labelled="office", chances=chances, expected=[stray])
