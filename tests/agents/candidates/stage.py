"""The rendered desk with proposals that are made from its true boxes, so that no network runs."""

import numpy as np

from activemem import Placement
from activemem_agents.candidates.arrivals import Arrivals
from activemem_agents.candidates.inventory import Inventory
from activemem_agents.candidates.ledger import Ledger
from activemem_agents.candidates.selection import select
from activemem_agents.candidates.settings import CandidateSettings
from activemem_agents.candidates.things import Thing
from activemem_schemas.descriptors import Descriptors
from activemem_vision.arrays import unit
from activemem_vision.places.measurements import Viewpoint
from activemem_vision.recognition.proposal_table import RatedProposal
from activemem_vision.sim import INTRINSICS, SIZE, Desk, looking_at

DESK, AHEAD = Desk(), looking_at(0.3, 0.2)
START_S = 1.7e9


def looks(name):
    """Any two have a similarity of about 0.75, as different things on one table do."""
    common, own = (np.random.default_rng(list(each.encode())).normal(size=512) for each in ("thing", name))
    return unit((3**0.5 * common + own).astype(np.float32))


def proposal(name, box, thing=-1.0, person=-6.0, table=-6.0, clothing=-6.0):
    return RatedProposal(
        tuple(map(float, box)), thing, person, table, table, clothing, Descriptors(looks(name), 0, 1, thing)
    )


class Stage:
    """Does what the agent does, with a dict for the memory."""

    def __init__(self, **settings):
        self.settings, self.time_s = CandidateSettings(**settings), START_S
        self.stored, self.writes, self._renderings = {}, 0, {}
        self.restart()

    def restart(self):
        self._inventory, self._ledger = Inventory(self.settings, "test"), Ledger(self.settings)
        self._arrivals = Arrivals()
        for document in self.stored.values():
            self._inventory.add(thing := Thing.of(document))
            self._ledger.stored(document, 1, thing, self.time_s)

    def render(self, items, pose=AHEAD):
        if (key := (*items, pose.tobytes())) not in self._renderings:
            self._renderings[key] = DESK.render(items, pose)
        return self._renderings[key]

    def show(
        self,
        *items,
        frames=4,
        step_s=0.5,
        pose=AHEAD,
        gives="",
        camera="eye",
        others=(),
        taught=(),
        light=1,
        thing=-1.0,
        last=False,
    ):
        """`gives` has "pose" or "depth" or both."""
        seen = self.render(items, pose)
        visible = (each for each in items if seen.visible[each.key] > 0.5 and light == 1)
        proposals = [*(proposal(each.shape, seen.boxes[each.key], thing) for each in visible), *others]
        geometry = (INTRINSICS, Placement(world="desk", world_from_camera=pose)) if "pose" in gives else ()
        image, depth = (seen.image * light).astype(np.uint8), seen.depth if "depth" in gives else None
        for _ in range(frames):
            self.time_s += step_s
            viewpoint = Viewpoint(camera, self.time_s, *SIZE, *geometry)
            selection = select(proposals, SIZE, self.settings, self._arrivals.among(proposals, image, self.time_s))
            changes = self._inventory.see(
                viewpoint, image, depth, selection, [seen.boxes[each] for each in taught], last=last
            )
            self._ledger.note(changes, camera, self.time_s, self.time_s)
            self.write()

    def write(self, everything=False):
        for id in self._ledger.to_remove(self.time_s):
            self._inventory.pass_over(self._ledger.entries[id].thing)
            self._ledger.discard(id)
            self.stored.pop(id, None)
        for entry in self._ledger.to_write(self.time_s, everything=everything):
            self.stored[entry.thing.id], self.writes = entry.thing.document(), self.writes + 1
            self._ledger.stored(self.stored[entry.thing.id], 1, entry.thing, entry.seen_at_s)
        return list(self.stored.values())

    def candidates(self, name):
        alike = (
            e for e in self.write(everything=True) if Descriptors.unpack(e.descriptors).embedding @ looks(name) > 0.99
        )
        return sorted(alike, key=lambda each: each.time)
