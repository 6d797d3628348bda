"""Times, evidence and pictures for the terminal. The sentences of an answer come from the server."""

import io
import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from activemem import BlockingMemory, InputError
from activemem_schemas.answers import Neighbour, Picture, Provenance, WhereAnswer

if TYPE_CHECKING:
    from PIL import Image

TIME_HELP = "As in '10m ago', 'yesterday', 'this morning', '14:30' or '2025-03-01 14:30'."
_MARK = (255, 214, 0)


def parse_numbers(option: str, text: str) -> list[float]:
    try:
        return list(map(float, re.split(r"[,;\s]+", text.strip("()[] \t"))))
    except ValueError:
        raise InputError(f"{option} takes numbers with commas between them, not {text!r}") from None


def spell_time(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M:%S}"


def spell_labels(neighbours: Sequence[Neighbour]) -> str:
    return ", ".join(each.label for each in neighbours[:2])


def spell_meant(named: WhereAnswer | None) -> list[str]:
    """The line of its text that says which objects the words were taken for, if there is one."""
    return named.text.splitlines()[:1] if named and named.known and named.meant != [named.label] else []


def spell_provenance(provenance: Provenance) -> Iterator[str]:
    by_id, told = {each.id: each for each in provenance.documents}, set()
    waiting = [(provenance.id, 1)]
    while waiting:
        id, depth = waiting.pop()
        if (source := by_id.get(id)) and id not in told:
            told.add(id)
            yield f"{'  ' * depth}{source.kind} {id}, {spell_time(source.time)}, by {source.source}"
            waiting += [(each, depth + 1) for each in reversed(source.derived_from)]
        elif id in provenance.missing:
            yield f"{'  ' * depth}{id}, since removed"


def marked(data: bytes, box: Sequence[float] | None, longest_side_px: int | None = None) -> "Image.Image":
    """A stored picture with its box drawn, scaled down if it is larger. Of a crop's frame, only the crop."""
    from PIL import Image, ImageDraw

    from activemem_schemas.crops import trimmed

    image = Image.open(io.BytesIO(data)).convert("RGB")
    if box:
        image, box = trimmed(image, box)
    full_width = image.width
    if longest_side_px:
        image.thumbnail((longest_side_px, longest_side_px))
    if box:
        x, y, width, height = (each * image.width / full_width for each in box)
        ImageDraw.Draw(image).rectangle((x - 3, y - 3, x + width + 3, y + height + 3), outline=_MARK, width=3)
    return image


def save_pictures(memory: BlockingMemory, pictures: Sequence[Picture | None], path: Path) -> None:
    """Side by side, each with its box drawn."""
    from PIL import Image

    if path.suffix.lower() not in (".png", ".jpg", ".jpeg", ".webp"):
        raise InputError(f"{path} must end in .png, .jpg or .webp, which says how to save the picture")
    images = [marked(memory.read(picture.sha256), picture.box) for picture in filter(None, pictures)]
    if not images:
        raise InputError("there is no picture to save: the detector's frame was not in the memory")
    sheet, left = Image.new("RGB", (sum(each.width for each in images), max(each.height for each in images))), 0
    for image in images:
        sheet.paste(image, (left, 0))
        left += image.width
    sheet.save(path, quality=92)
