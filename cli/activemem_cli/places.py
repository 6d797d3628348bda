"""How people refer to sub-scenes."""

from activemem import Anchor, BlockingMemory, InputError, Plane, literal
from activemem_schemas.names import normal_label

PLACE_HELP = "A sub-scene: its name, its id, or an object that lies on it."


def short_ids(planes: list[Plane]) -> dict[str, str]:
    """The ends of the ids, as long as it takes to tell them apart."""
    length = next(n for n in range(6, 130) if len({plane.id[-n:] for plane in planes}) == len(planes))
    return {plane.id: plane.id[-length:] for plane in planes}


def find_place(memory: BlockingMemory, text: str) -> Plane:
    planes, label = memory.find(Plane), normal_label(text)
    short = short_ids(planes)
    found = [plane for plane in planes if label == plane.name or text.strip() in (plane.id, short[plane.id])]
    if not found:
        under = {a.plane for a in memory.find(Anchor, f"@label={literal(label)} and @state='present'")}
        found = [plane for plane in planes if plane.id in under]
    if not found:
        raise InputError(f"no sub-scene is called {text!r}, or has such an object on it: see `activemem place list`")
    if len(found) > 1:
        raise InputError(
            f"{text!r} could mean {' or '.join(short[plane.id] for plane in found)}: give one of these ids"
        )
    return found[0]


def spell_place(planes: list[Plane], plane: str | None, camera: str | None) -> str:
    if plane is None:
        return f"the view of {camera}"
    name = next((each.name for each in planes if each.id == plane), None)
    return name or f"sub-scene {short_ids(planes).get(plane, plane)}"
