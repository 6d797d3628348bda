"""An erased object is blanked in the pictures that stay."""

import random
from datetime import UTC, datetime, timedelta
from io import BytesIO

import numpy as np
import pytest
from lxml import etree
from PIL import Image

from activemem_schemas.element import Blob
from activemem_schemas.kinds.anchors import Anchor, Episode, Sighting, Site, Waypoint, Withdrawal
from activemem_schemas.kinds.cameras import Intrinsics, Placement
from activemem_schemas.kinds.light_fields import GridSample, LightField
from activemem_schemas.kinds.objects import Correction, View
from activemem_schemas.kinds.planes import Mosaic, Plane
from activemem_schemas.kinds.withheld import WithheldView
from activemem_schemas.names import M
from activemem_server.storage import erasure
from activemem_server.storage.integrity import check
from activemem_server.storage.sql.database import TABLES

START = datetime(2020, 1, 1, tzinfo=UTC)
LEFT, RIGHT, PEN = (40, 100, 40, 40), (200, 100, 40, 40), (130, 30, 30, 30)
LENS = Intrinsics(fx=200, fy=200, cx=160, cy=120)
AGENT = {"ActiveMem-Agent": "anchoring"}


def at(seconds):
    return START + timedelta(seconds=seconds)


def scene(number, view=0):
    """Each `view` has its own pattern, without grey or black. `number` makes a frame of it unique."""
    blocks = np.random.default_rng(view).choice([40, 220], (24, 32, 1)).astype(np.uint8)
    pixels = blocks.repeat(10, 0).repeat(10, 1).repeat(3, 2)
    pixels[0, 0, 0] = number
    return pixels


def encoded(pixels, format="PNG", **options):
    Image.fromarray(pixels).save(file := BytesIO(), format, **options)
    return file.getvalue()


def within(pixels, box):
    x, y, width, height = box
    return pixels[y : y + height, x : x + width]


def blank(pixels, box, level=128):
    return bool((abs(within(pixels, box).astype(int) - level) < 10).all())


def intact(pixels, box):
    return not np.isin(within(pixels, box), (0, 128)).any()


def standing(x, world="room"):
    pose = np.eye(4)
    pose[0, 3] = x
    return {"intrinsics": LENS, "placement": Placement(world=world, world_from_camera=pose)}


class Room:
    def __init__(self, site):
        self.site, self._numbers = site, iter(range(1, 120))

    async def blob(self, pixels=None, view=0):
        pixels = scene(next(self._numbers), view) if pixels is None else pixels
        return Blob(sha256=await self.site.upload(encoded(pixels)))

    async def add(self, document, **headers):
        await self.site.insert(document.to_xml(), **headers)
        return document

    async def sight(self, id, seconds, box=PEN, label="pen", view=0, headers=None, **more):
        more = {"camera": "desk", "image": await self.blob(view=view)} | more
        sighting = Sighting(id=id, time=at(seconds), label=label, anchor=label, box=box, score=1, **more)
        return await self.add(sighting, **headers or {})

    async def root(self, id):
        return etree.fromstring((await self.site.http.get(f"/v1/documents/{id}")).raise_for_status().content)

    async def pixels(self, id, path="image"):
        reply = await self.site.http.get("/v1/blobs/" + (await self.root(id)).find(path).get(M + "blob"))
        return np.array(Image.open(BytesIO(reply.raise_for_status().content)))

    async def forget(self, label="cup"):
        return (await self.site.http.delete(f"/v1/objects/{label}")).raise_for_status().json()

    def on_disk(self, blob):
        return self.site.services.blobs.path(blob.sha256).exists()


@pytest.fixture
def room(site, without_index):
    return Room(site)


async def test_a_shared_frame_is_blanked_for_every_kind_and_keeps_its_metadata(room, site):
    cup = await room.sight("cup", 0, LEFT, "cup")
    depth = await room.blob(np.full((120, 160), 1500, np.uint16))
    beside = (82, 100, 30, 30)
    await room.add(View(id="view", label="pen", box=beside, image=cup.image, depth=depth, ttl_s=9999), **AGENT)
    await site.insert(f"<album @M m:id='own' m:from='view'><page><x m:blob='{cup.image.sha256}'/></page></album>")
    before, journal = await room.root("view"), site.services.journal
    due_s = datetime.fromisoformat(before.get(M + "stored")).timestamp() + 9999
    stream = await site.subscribe(xpath="/view")
    assert (await room.forget())["blanked"] == 1

    pixels = await room.pixels("view")
    assert blank(pixels, LEFT) and intact(pixels, beside) and intact(pixels, RIGHT)
    assert (await room.pixels("own", "page/x") == pixels).all()
    depths = await room.pixels("view", "depth")
    assert (depths[60, 30], depths[60, 110]) == (0, 1500)
    assert not room.on_disk(cup.image) and not room.on_disk(depth)
    after = await room.root("view")
    assert {name for name in before.keys() if before.get(name) != after.get(name)} == {M + "revision"}  # noqa: SIM118
    assert [len(journal.expired(due_s + off_s, 9)) for off_s in (-0.001, 0.001)] == [0, 1]
    assert journal.derived_from("view") == ["own"]
    assert (await stream.next())["action"] == "replace"
    assert check(site.data, journal=site.journal).faults == []


async def test_a_fixed_camera_is_blanked_only_where_and_while_it_stayed(room):
    def site(box, seconds):
        return Site(camera="desk", framing="f", box=box, seen=at(seconds))

    of_cup = {"label": "cup", "anchor": "cup"}
    await room.add(Episode(type="appeared", time=at(0), destination=site(LEFT, 0), **of_cup))
    await room.add(Episode(type="moved", time=at(101), origin=site(LEFT, 100), destination=site(RIGHT, 101), **of_cup))
    await room.add(Episode(type="removed", time=at(200), origin=site(RIGHT, 190), **of_cup))
    for seconds in (-5000, 50, 150, 200):
        await room.sight(f"at{seconds}", seconds, framing="f")
    await room.sight("elsewhere", 50, camera="hall", framing="f")
    lone = Site(camera="desk", framing="f", box=PEN, seen=at(60))
    await room.add(
        Episode(id="lone", type="appeared", label="pen", anchor="pen", destination=lone, after=await room.blob())
    )
    assert (await room.forget())["blanked"] == 3
    for id, path, gone in [("at50", "image", LEFT), ("at150", "image", RIGHT), ("lone", "after", LEFT)]:
        pixels = await room.pixels(id, path)
        assert blank(pixels, gone) and intact(pixels, LEFT if gone is RIGHT else RIGHT)


async def test_posed_pictures_and_mosaics_are_blanked_where_its_position_falls(room):
    place = {"world": "room", "position": (0, 0, 2), "size_m": 0.2, "camera": "head", "box": LEFT}
    await room.add(Anchor(label="cup", state="present", reliability=1, time=at(0), last_seen=at(9), **place))
    await room.sight("aside", 5000, **standing(1))
    await room.sight("other-world", 5, **standing(1, "office"))
    await room.add(View(id="view", time=at(5), label="pen", box=PEN, image=await room.blob(), **standing(-1)))
    for id, height_m in [("table", 2.1), ("floor", 3)]:
        pose = np.eye(4)
        pose[2, 3] = height_m
        await room.add(Plane(id=id, camera="head", world="room", world_from_plane=pose))
        weights = await room.blob(np.full((60, 80), 200 + len(id) + int(height_m), np.uint8))
        size = {"width": 320, "height": 240, "pixel_from_plane": (100, 0, 100, 0, 100, 120, 0, 0, 1)}
        await room.add(Mosaic(id=f"of-{id}", plane=id, image=await room.blob(), weights=weights, **size))
    assert (await room.forget())["blanked"] == 3
    for id, x in [("aside", 60), ("view", 260)]:
        pixels = await room.pixels(id)
        assert blank(pixels, (x - 10, 110, 20, 20)) and intact(pixels, (150, 110, 20, 20))
    pixels, weights = await room.pixels("of-table"), await room.pixels("of-table", "weights")
    assert blank(pixels, (90, 110, 20, 20), 0) and intact(pixels, RIGHT)
    assert weights[30, 25] == 0 < weights[30, 55]


async def test_a_moving_camera_is_followed_by_its_pixels_or_else_keeps_only_the_others_box(room):
    await room.sight("cup", 0, LEFT, "cup", framing="a")
    await room.sight("panned", 1, framing="b", image=await room.blob(np.roll(scene(0), 60, 1)))
    await room.sight("turned", 2, framing="c", view=1)
    await room.sight("long-after", 5000, framing="d", view=2)
    await room.add(View(id="same-scene", label="pen", box=PEN, image=await room.blob(scene(0)[::-1, ::-1])))
    assert (await room.forget())["blanked"] == 3
    panned = await room.pixels("panned")
    assert blank(panned, (100, 100, 40, 40)) and intact(panned, RIGHT)
    turned, upside_down = await room.pixels("turned"), await room.pixels("same-scene")
    assert blank(turned, LEFT) and blank(turned, RIGHT) and intact(turned, PEN)
    assert blank(upside_down, (240, 100, 40, 40)) and intact(upside_down, LEFT)


async def test_a_picture_that_has_only_the_colours_of_its_scene_stays_whole(room):
    await room.sight("cup", 0, LEFT, "cup", framing="a")
    elsewhere = scene(0, 3)
    elsewhere[40:200, 100:260] = scene(0)[200:40:-1, 260:100:-1]  # a thing that was carried there
    await room.add(View(label="tray", box=(100, 40, 160, 160), image=await room.blob(elsewhere)))
    await room.add(View(label="pen", box=PEN, image=await room.blob(view=4)))
    await room.add(LightField(label="pen", cell=[GridSample(row=0, column=0, image=await room.blob(view=5))]))
    assert (await room.forget())["blanked"] == 0


async def test_a_view_without_a_box_is_blanked_in_a_copy_of_its_picture_but_not_in_a_look_alike(room):
    await room.add(View(label="cup", box=LEFT, image=await room.blob()))
    similar = scene(0)
    similar[100:110, 40:70] = 260 - similar[100:110, 40:70].astype(int)
    await room.add(View(id="similar", label="mug", image=await room.blob(similar)))
    await room.add(View(id="copy", label="desk", image=await room.blob()))
    await room.forget()
    assert intact(await room.pixels("similar"), LEFT) and blank(await room.pixels("copy"), LEFT)


async def test_a_view_keeps_its_object_where_that_lay_on_it_or_took_its_place(room):
    book = await room.add(View(label="cup", box=(100, 10, 100, 100), image=await room.blob(view=1)))
    await room.add(View(id="on-it", label="pen", box=PEN, image=book.image))
    place = {"world": "room", "position": (0, 0, 2), "size_m": 0.2, "camera": "head", "box": LEFT}
    await room.add(Anchor(label="cup", state="present", reliability=1, time=at(0), last_seen=at(9), **place))
    middle, small = (145, 105, 30, 30), (155, 115, 10, 10)
    for id, box in [("instead", middle), ("tray", (100, 60, 120, 120))]:
        await room.add(View(id=id, time=at(99), label=id, box=box, image=await room.blob(), **standing(0)))
    await room.forget()
    pixels = await room.pixels("on-it")
    assert intact(pixels, PEN) and blank(pixels, (100, 70, 100, 40))
    assert intact(await room.pixels("instead"), middle) and blank(await room.pixels("tray"), small)


async def withdraw(room, label, box, actual=None):
    """A correction takes back a stay from 100 s to 110 s, as the anchoring agent would."""
    seen = await room.sight("wrong", 100, box, label, framing="f")
    await room.add(
        Correction(id="no", label=label, anchor=label, actual=actual, box=box, image=await room.blob(view=1))
    )
    site = Site(camera="desk", framing="f", box=box)
    told = {"stay": "s", "episode": "e", "reliability": 1, "site": site}
    points = [
        Waypoint(role="seen", time=at(50), sighting="before", image=await room.blob(), **told),
        Waypoint(role="arrived", time=at(100), sighting="wrong", image=seen.image, **told),
    ]
    span = {"since": at(100), "until": at(110), "waypoints": points}
    await room.add(Withdrawal(id="stay", derived_from=("no",), label=label, anchor=label, **span))
    return seen


async def test_the_place_of_a_withdrawn_stay_is_not_blanked(room):
    await room.sight("cup", 0, LEFT, "cup", framing="f")
    mistake = await withdraw(room, "cup", RIGHT)
    await room.add(WithheldView(label="cup", correction="no", box=RIGHT, image=mistake.image))
    await room.sight("same-frame", 100, framing="f", image=mistake.image)
    await room.sight("later", 105, framing="f")
    await room.forget()
    for id in ("same-frame", "later"):
        pixels = await room.pixels(id)
        assert blank(pixels, LEFT) and intact(pixels, RIGHT)


async def test_the_pictures_of_another_objects_withdrawn_stay_are_blanked_like_its_sightings(room):
    await room.sight("cup", 0, LEFT, "cup", framing="f")
    await withdraw(room, "pen", PEN)
    (await room.site.http.delete("/v1/documents/wrong")).raise_for_status()
    await room.add(Sighting(time=at(20), label="cup", anchor="2", camera="desk", framing="f", box=RIGHT, score=1))
    await room.forget()
    pixels = await room.pixels("stay", "waypoints/image")
    assert blank(pixels, LEFT) and blank(pixels, RIGHT) and intact(pixels, PEN)


async def test_what_shows_it_under_a_name_that_was_corrected_goes_too(room, site):
    await room.sight("before", 50, framing="f")
    mistake = await withdraw(room, "pen", LEFT, actual="cup")
    withheld = await room.add(WithheldView(label="pen", correction="no", box=LEFT, image=await room.blob(view=2)))
    await room.sight("mug", 105, RIGHT, "mug", framing="f")
    await room.forget()
    assert await site.ids() == ["before", "mug"] and blank(await room.pixels("mug"), LEFT)
    assert not room.on_disk(mistake.image) and not room.on_disk(withheld.image)


async def test_what_was_mistaken_for_it_stays_whole(room):
    mistake = await room.sight("mistake", 0, PEN, "cup")
    await room.add(Correction(label="cup", actual="pen", box=PEN, image=mistake.image))
    await room.add(View(id="view", label="pen", box=PEN, image=mistake.image))
    assert (await room.forget())["blanked"] == 0


async def test_a_turned_jpeg_is_blanked_upright_and_loses_its_metadata(room, site):
    exif = Image.Exif()
    exif[0x0112], exif[0x010E] = 6, "a caption"
    image = Blob(sha256=await site.upload(encoded(np.rot90(scene(0)), "JPEG", exif=exif, quality=95)))
    await room.add(View(label="cup", box=LEFT, image=image))
    await room.add(View(id="view", label="pen", box=PEN, image=image))
    await room.forget()
    pixels = await room.pixels("view")
    assert pixels.shape == (240, 320, 3) and blank(pixels, LEFT) and intact(pixels, RIGHT)
    assert not any(b"a caption" in path.read_bytes() for path in (site.data / "blobs").glob("*/*"))


async def test_pictures_that_no_current_document_names_leave_the_disk(room, site):
    await room.sight("cup", 0, LEFT, "cup", framing="f")
    superseded, loose = await room.sight("old", 1, framing="f"), await room.blob()
    await site.http.delete("/v1/documents/old")
    other = Blob(sha256=await site.upload(b"no picture"))
    await room.forget()
    assert [room.on_disk(each) for each in (superseded.image, loose, other)] == [False, False, True]


async def test_what_agents_store_late_is_blanked_and_two_erasures_do_not_take_turns(room, site):
    await room.sight("cup", 0, LEFT, "cup", framing="f")
    await room.sight("mug", 0, RIGHT, "mug", framing="f")
    await room.forget()
    await room.forget("mug")
    late = await room.sight("late", 1, framing="f", headers=AGENT)
    await room.sight("next-year", 4e9, framing="f", headers=AGENT)
    await site.services.eraser.watch()
    revision = site.services.journal.revision
    await site.services.eraser.watch()
    pixels = await room.pixels("late")
    assert blank(pixels, LEFT) and blank(pixels, RIGHT) and not room.on_disk(late.image)
    assert site.services.journal.revision == revision and intact(await room.pixels("next-year"), LEFT)


async def test_an_agent_cannot_store_the_original_again_until_a_person_teaches_the_object(room, site):
    original = await room.blob(scene(0))
    await room.sight("cup", 0, LEFT, "cup", image=original)
    await room.sight("pen", 0, image=original)
    await room.forget()
    await site.start()
    await room.sight("again", 0, image=await room.blob(scene(0)), headers=AGENT)
    assert blank(await room.pixels("again"), LEFT) and not room.on_disk(original)
    await room.add(View(id="taught", label="cup", box=LEFT, image=await room.blob(scene(0))))
    await room.sight("anew", 0, LEFT, "cup", image=original, headers=AGENT)
    assert intact(await room.pixels("taught"), LEFT) and intact(await room.pixels("anew"), LEFT)


async def test_an_object_that_is_taught_again_shows_in_a_frame_that_another_had_left_first(room, site):
    original = await room.blob(scene(0))
    for label, box in [("cup", LEFT), ("mug", RIGHT), ("pen", PEN)]:
        await room.sight(label, 0, box, label, image=original)
    await room.forget()
    await room.forget("mug")
    await room.add(View(label="mug", box=RIGHT, image=await room.blob(view=1)))
    await room.sight("anew", 0, RIGHT, "mug", image=await room.blob(scene(0)), headers=AGENT)
    await site.services.eraser.watch()
    pixels = await room.pixels("anew")
    assert intact(pixels, RIGHT) and blank(pixels, LEFT)


async def test_an_agents_write_goes_through_after_the_blanked_picture_has_been_collected(room, site):
    original = await room.blob(scene(0))
    await room.sight("cup", 0, LEFT, "cup", image=original)
    await room.sight("pen", 0, image=original)
    await room.forget()
    (await site.http.delete("/v1/documents/pen")).raise_for_status()
    await site.services.forgetter.collect_pictures(float("inf"))
    await room.sight("again", 0, image=await room.blob(scene(0)), headers=AGENT)
    await site.services.eraser.watch()
    assert blank(await room.pixels("again"), LEFT) and not room.on_disk(original)


@pytest.mark.parametrize("steps", range(1, 13))
async def test_an_erasure_that_stops_at_any_step_is_finished_after_a_restart(room, site, monkeypatch, steps):
    first = await room.sight("first", 0, LEFT, "zebra", framing="f")
    await site.insert("<note @M m:id='note' m:from='first'>secret</note>")
    await site.insert("<note @M m:id='deeper' m:from='note'>secret</note>")
    pictures = [(await room.sight(f"pen{n}", n, framing="f")).image for n in range(2)]
    await site.insert(f"<album @M m:id='album'><x m:blob='{pictures[0].sha256}'/></album>")
    submit, left = site.services.committer.submit, iter(range(steps))

    def dying(work, **options):
        if next(left, None) is None:
            raise OSError("the server died")
        return submit(work, **options)

    monkeypatch.setattr(site.services.eraser, "_submit", dying)
    monkeypatch.setattr(erasure, "STEP", 1)
    monkeypatch.setattr("activemem_server.objects.erasing.blanking.STEP", 1)
    monkeypatch.setattr(site.services.committer, "submit", dying)
    assert (await site.http.delete("/v1/objects/zebra")).status_code == 503
    await site.start()
    await site.services.eraser.finish()
    assert await site.ids() == ["pen0", "pen1", "album"]
    for id, path in [("pen0", "image"), ("pen1", "image"), ("album", "x")]:
        assert blank(await room.pixels(id, path), LEFT)
    assert not any(map(room.on_disk, [first.image, *pictures]))
    with site.services.journal.reading() as database:
        left = repr([database.rows(f"SELECT * FROM {table}") for table in TABLES]).encode()
    await site.running.aclose()
    if not site.journal:
        left += (site.data / "journal.sqlite").read_bytes()
    assert not any(word in left for word in (b"zebra", b"secret"))


@pytest.mark.parametrize("seed", [0, 3, 25])
async def test_no_odd_number_or_picture_stops_an_erasure(room, site, seed):
    chance, whole = random.Random(seed), encoded(scene(0), "JPEG")
    files = [whole, whole[:20], whole[:200], whole[:2000], encoded(scene(0))[:40], b"no picture"]
    files += [encoded(np.full((9, 9), 7, kind)) for kind in (np.uint16, bool)]
    files += [encoded(np.full((9, 9, 4), 7, np.uint8)), encoded(np.ones((9, 9), np.float32), "TIFF")]
    hashes = [await site.upload(each) for each in files]

    def numbers(count):
        return " ".join(chance.choice(["0", "1", "-3", "50", "50", "1e-300", "1e8", "1e300"]) for _ in range(count))

    def thing(label):
        pose = chance.choice([numbers(16), "1 0 0 0 0 1 0 0 0 0 1 0 0 0 0 1"])
        geometry = (
            f"<intrinsics fx='{numbers(1)}' fy='50' cx='{numbers(1)}' cy='1' distortion='{numbers(5)}'/>"
            f"<placement world='{chance.choice('uw')}' world-from-camera='{pose}'/>"
        )
        return (
            f"<thing @M label='{label}' anchor='{chance.randrange(9)}' camera='c' box='{numbers(4)}' world='w' "
            f"position='{numbers(3)}' size-m='{numbers(1)}'>{chance.choice([geometry, geometry, ''])}"
            + "".join(f"<{name} m:blob='{chance.choice(hashes)}'/>" for name in ("image", "depth", "right"))
            + "</thing>"
        )

    (await site.transact(*(thing(label) for label in ("cup", "pen") for _ in range(40)))).raise_for_status()
    assert (await room.forget())["documents"] == {"thing": 40}
