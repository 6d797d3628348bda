"""Blanks one object in the pictures that stay."""

import asyncio
import hashlib
import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from io import BytesIO

import numpy as np
from lxml import etree

from activemem_schemas.kinds.candidates import Candidate
from activemem_schemas.kinds.exclusions import Exclusion
from activemem_schemas.kinds.planes import Mosaic
from activemem_schemas.names import M
from activemem_server.objects.erasing.candidates import CandidateSearch
from activemem_server.objects.erasing.depictions import Depiction, blob_of, depictions_in, time_of
from activemem_server.objects.erasing.geometry import Region
from activemem_server.objects.erasing.pixels import GREY, UNKNOWN, DecodedPicture, mask_of, share_covered
from activemem_server.objects.erasing.regions import RegionFinder
from activemem_server.objects.erasing.stays import ObjectHistory
from activemem_server.storage.blobs import BlobStore
from activemem_server.storage.erasure import STEP, Traces
from activemem_server.storage.fleeting import FleetingBuffer
from activemem_server.storage.journal import Journal, scan
from activemem_server.storage.parsing import parsed
from activemem_server.storage.records import Selection, label_key
from activemem_server.write.committer import CommitGroup, Committer
from activemem_server.write.repointing import repoint_stored

_MOST_DISPARITY = 0.25
"""Of a stereo pair, as a share of its width."""
_MOST_OF_A_CROP = 0.5
_RELOAD_S = 15
"""By then the mosaicing agent has heard of an erasure, and has read its mosaics again."""


class Blanking:
    """Make it on a thread, while the object's documents are still there."""

    def __init__(
        self,
        journal: Journal,
        committer: Committer,
        blobs: BlobStore,
        fleeting: FleetingBuffer,
        label: str,
        traces: Traces,
    ) -> None:
        self._journal, self._committer, self._blobs, self._fleeting = journal, committer, blobs, fleeting
        self._label, self._leaving = label, traces.ids
        history, candidates = ObjectHistory(label), CandidateSearch(journal, blobs, label)
        for xml, current in journal.version_texts(traces.own):
            if (root := parsed(xml)) is not None:
                history.add(root, current)
                candidates.add(root, current)
        candidates.run(history.stays())
        for candidate in candidates.found.values():
            history.add_candidate(candidate)
        self.exclusion = candidates.exclusion()
        self.candidates = set(candidates.found)
        """The ids of those that are to be erased: they show the object, or too much of them would be blanked."""
        self._regions = RegionFinder(history, self._load)
        self._stand_ins = journal.stand_ins(label)
        self._clean = set(self._stand_ins.values())
        self._revision = traces.resumed
        self._ended_s = math.inf
        self.count = 0

    def end(self, now_s: float) -> None:
        """From here on it blanks only what agents had in their RAM: pictures that they store late."""
        self._ended_s, self._leaving = now_s, set()
        self.exclusion = Exclusion()
        self._regions.drop_pictures()

    async def catch_up(self) -> dict[str, str]:
        """Deals with the pictures of the documents written since the last call. Returns what stands for each."""
        revision, made = self._journal.revision, dict[str, str]()
        if revision == self._revision:
            return made
        hashes = iter(await asyncio.to_thread(self._journal.blobs_since, self._revision))
        while stand_ins := await asyncio.to_thread(self._paint_next, hashes):
            await self._repoint(stand_ins)
            made |= stand_ins
        self._revision = revision
        return made

    def note(self, stand_ins: dict[str, str]) -> None:
        """Blanking another object in a picture leaves this one blanked, or the two would take turns for ever."""
        self._clean.update(sha256 for original, sha256 in stand_ins.items() if original in self._clean)

    async def drop_frames(self) -> list[str]:
        """Of the fleeting documents that show it. Returns their ids."""

        def shows_it(xml: str) -> bool:
            root = parsed(xml)
            return root is not None and any(map(self._regions.in_picture, depictions_in(root)))

        held = [each.stored for each in self._fleeting.documents() if each.version.blobs]
        ids = await asyncio.to_thread(lambda: [stored.id for stored in held if shows_it(stored.xml)])
        self._fleeting.discard(ids)
        return ids

    async def _repoint(self, stand_ins: dict[str, str]) -> None:
        def step(ids: list[str], group: CommitGroup) -> int:
            group.editor.record_stand_ins(self._label, stand_ins)
            return repoint_stored(ids, stand_ins, group)

        def users() -> list[str]:
            return list({id for original in stand_ins for id in self._users(original)})

        ids, done = await asyncio.to_thread(users), 0
        while done < len(ids):
            done += await self._committer.submit(partial(step, ids[done : done + STEP]), slow=True)

    def _users(self, sha256: str) -> dict[str, etree._Element]:
        """By id, the documents that name a blob and are to stay."""
        staying = (each for each in scan(self._journal, Selection(blob=sha256)) if each.id not in self._leaving)
        roots = {each.id: root for each in staying if (root := parsed(each.xml)) is not None}
        return {id: root for id, root in roots.items() if label_key(root.get("label", "")) != self._label}

    def _load(self, sha256: str) -> DecodedPicture | None:
        data = self._fleeting.blob(sha256)
        with suppress(FileNotFoundError), BytesIO(data) if data else self._blobs.open(sha256) as file:
            return DecodedPicture.open(file)
        return None

    def _paint_next(self, hashes: Iterator[str]) -> dict[str, str]:
        """Stores the next picture that needs blanking, and its depth or weights. Returns what stands for each."""
        for sha256 in hashes:
            if sha256 in self._clean:
                continue
            roots = list(self._users(sha256).values())
            if self._ended_s < math.inf and not all("/" in root.get(M + "source", "") for root in roots):
                continue  # a person has stored it since
            if roots and (known := self._stand_ins.get(sha256)) and self._blobs.size(known):
                return {sha256: known}  # an earlier attempt did not reach all its users
            stand_ins = {}
            for original, data in self._paint(sha256, roots).items():
                if (stand_in := hashlib.sha256(data).hexdigest()) != original:
                    self._blobs.write(stand_in, data)
                    stand_ins[original] = stand_in
            if stand_ins:
                self.count += 1
                self._stand_ins |= stand_ins
                self._clean.update(stand_ins.values())
                return stand_ins
        return {}

    def _paint(self, sha256: str, roots: Sequence[etree._Element]) -> dict[str, bytes]:
        for root in roots:
            if root.tag == Mosaic.KIND and blob_of(root, "image") == sha256:
                stale = max(time_of(root), time_of(root, M + "stored") - _RELOAD_S) <= self._ended_s
                return self._paint_mosaic(sha256, root) if stale else {}
        found = (each for root in roots for each in depictions_in(root))
        depictions = [each for each in found if each.sha256 == sha256 and each.time_s <= self._ended_s]
        if crop := next((each for each in depictions if each.crop_box), None):
            return self._paint_crop(crop, {root.get(M + "id", "") for root in roots if root.tag == Candidate.KIND})
        return self._paint_picture(sha256, depictions)

    def _paint_crop(self, crop: Depiction, ids: set[str]) -> dict[str, bytes]:
        regions = [] if ids <= self.candidates else self._regions.in_picture(crop)
        if not (regions and crop.box and crop.crop_box and (picture := self._load(crop.sha256))):
            return {}
        size, (left, top, across, down) = picture.image.size, crop.crop_box
        offset, scale = np.array([left, top]), np.divide(size, (across, down))
        x, y, width, height = np.subtract(crop.box, (left, top, 0, 0)) * np.tile(scale, 2)
        box, anywhere = (x, y, width, height), any(each.core is None for each in regions)
        inside = [each.scaled(offset, scale) for each in regions]
        if share_covered(size, inside, box) > _MOST_OF_A_CROP or (anywhere and self._regions.could_lie_in(crop.box)):
            self.candidates |= ids
        elif mask := mask_of(size, inside, [box]):
            return {crop.sha256: picture.painted(mask, GREY)}
        return {}

    def _paint_picture(self, sha256: str, depictions: Sequence[Depiction]) -> dict[str, bytes]:
        def insight(depiction: Depiction) -> tuple[bool, ...]:
            return depiction.viewpoint is not None, depiction.camera is not None, not depiction.borrowed

        best = max(map(insight, depictions), default=None)
        regions = [r for each in depictions if insight(each) == best for r in self._regions.in_picture(each)]
        if not regions or not (picture := self._load(sha256)):
            return {}
        first_hand = [each for each in depictions if not each.borrowed] or depictions
        size = picture.image.size
        taught = [each.box for each in first_hand if each.box and each.camera is None]
        if not (mask := mask_of(size, regions, [each.box for each in first_hand if each.box], taught)):
            return {}
        painted = {sha256: picture.painted(mask, GREY)}
        for each in depictions:
            if each.depth and (depth := self._load(each.depth)):
                painted[each.depth] = depth.painted(mask, UNKNOWN)
            if each.right and (right := self._load(each.right)):
                shifts = np.linspace(0, _MOST_DISPARITY * size[0], 64)
                swept = [Region(region.margin - [shift, 0]) for region in regions for shift in shifts]
                painted[each.right] = right.painted(mask_of(size, swept) or mask, GREY)
        return painted

    def _paint_mosaic(self, sha256: str, mosaic: etree._Element) -> dict[str, bytes]:
        """The part becomes unknown, so the mosaicing agent fills it in when it next sees it."""
        plane = self._journal.get(mosaic.get("plane", ""))
        if not (picture := self._load(sha256)):
            return {}
        regions = self._regions.in_mosaic(mosaic, parsed(plane and plane.xml), picture)
        if not (mask := mask_of(picture.image.size, regions)):
            return {}
        painted = {sha256: picture.painted(mask, UNKNOWN)}
        if (name := blob_of(mosaic, "weights")) and (weights := self._load(name)):
            painted[name] = weights.painted(mask, UNKNOWN)
        return painted
