"""What linking and unlinking write. Both block, so call them on a thread. Either may be repeated without harm."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from activemem_schemas.document import Document
from activemem_schemas.kinds.worlds import Link, Separation
from activemem_schemas.lengths import spell_length
from activemem_schemas.links import Links, link_id
from activemem_schemas.names import stable_id
from activemem_schemas.problems import Refusal
from activemem_schemas.worlds import Relinked
from activemem_server.objects.space.world_wording import link_record
from activemem_server.objects.space.worlds import Worlds
from activemem_server.write.transactions import RawOperation
from activemem_vision.arrays import Array
from activemem_vision.geometry import angle_deg

_AGREEING_M, _AGREEING_DEG = 0.02, 1.0
"""Up to these, two chains say the same: typed numbers are rounded."""


class Plan(NamedTuple):
    operations: list[RawOperation]
    answer: Relinked


def link(worlds: Worlds, world: str, other: str, world_from_other: Array) -> Plan:
    """It replaces the pair's own link, and any found one with which it would close a ring."""
    pair = _Pair(worlds, world, other)
    for name in (pair.world, pair.other):
        worlds.must_have_metres(name)
    new = Link(id=link_id(world, other), world=pair.world, other=pair.other, world_from_other=world_from_other)
    given = [each for each in pair.other_links if each.basis in ("merge", "user")]
    _must_agree(Links(given), pair, world_from_other)
    ring = Links(pair.other_links).chain(pair.world, pair.other)
    used = Links([*pair.other_links, new]).used
    removed = pair.links + [each for each in ring if each not in given and each not in used]
    stored = link_record(new)
    text = "\n".join([f"Linked: {stored.text}.", *(f"It replaces: {link_record(each).text}." for each in removed)])
    answer = Relinked(link=stored, removed=list(map(link_record, removed)), text=text)
    return Plan(_exchange([*removed, *pair.separations], [new]), answer)


def unlink(worlds: Worlds, world: str, other: str, *, find_again: bool) -> Plan:
    pair = _Pair(worlds, world, other)
    chain = Links(pair.other_links).chain(pair.world, pair.other)
    if chain and not pair.links:
        raise Refusal("invalid", f"{pair} have no link of their own; unlink a pair of their chain: {_spelt(chain)}")
    text = f"{pair} are no longer linked." if pair.links else f"{pair} were not linked."
    if chain:
        text = f"The link of {pair} is removed, but a chain still links them: {_spelt(chain)}."
    text += " A link between them may be found again." if find_again else " No link between them will be found."
    id = stable_id("separation", *sorted((pair.world, pair.other)))
    kept_apart = [] if find_again else [Separation(id=id, world=pair.world, other=pair.other)]
    answer = Relinked(removed=list(map(link_record, pair.links)), text=text)
    return Plan(_exchange([*pair.links, *pair.separations], kept_apart), answer)


class _Pair:
    """Two different worlds, and what is stored about them under any of their names."""

    def __init__(self, worlds: Worlds, world: str, other: str) -> None:
        self.world, self.other, current = world, other, worlds.present.links.current
        ends = {current(world), current(other)}
        if len(ends) == 1:
            merged = f": {world!r} and {other!r} have been merged" if world != other else ""
            raise Refusal("invalid", f"name two different worlds{merged}")

        def is_own(document: Link | Separation) -> bool:
            return {current(document.world), current(document.other)} == ends

        links = list(worlds.present.all(Link))
        self.links, self.other_links = list(filter(is_own, links)), [each for each in links if not is_own(each)]
        self.separations = list(filter(is_own, worlds.present.all(Separation)))

    def __str__(self) -> str:
        return f"{self.world!r} and {self.other!r}"


def _must_agree(links: Links, pair: _Pair, world_from_other: Array) -> None:
    if (known := links.transform(pair.world, pair.other)) is None:
        return
    gap_m = float(np.linalg.norm(known[:3, 3] - world_from_other[:3, 3]))
    gap_deg = angle_deg(known, world_from_other)
    if gap_m > _AGREEING_M or gap_deg > _AGREEING_DEG:
        raise Refusal(
            "invalid",
            f"{pair} are linked already, by {_spelt(links.chain(pair.world, pair.other))}, and this link differs from "
            f"that chain by {spell_length(gap_m)} and {gap_deg:.1f} degrees; unlink one of its pairs first",
        )


def _spelt(chain: list[Link]) -> str:
    return ", ".join(f"{each.world!r} with {each.other!r}" for each in chain)


def _exchange(old: Sequence[Document], new: Sequence[Document]) -> list[RawOperation]:
    """Each old one is changed only if it is still as it was read."""
    revisions = {each.id: each.revision for each in old}
    operations = []
    for each in new:
        revision = revisions.pop(each.id, None)
        operations.append(RawOperation("replace" if revision else "insert", each.id, each.to_xml(), None, revision))
    return [RawOperation("remove", id, if_revision=revision) for id, revision in revisions.items()] + operations
