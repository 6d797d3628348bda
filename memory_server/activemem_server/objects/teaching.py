"""Adds, lists and drops the views and corrections that objects are learned from."""

import asyncio
from collections.abc import Collection, Sequence
from datetime import UTC, datetime
from typing import TypeVar

from activemem_schemas.answers import WhereAnswer
from activemem_schemas.dependence import going_with, taught_by
from activemem_schemas.element import Blob
from activemem_schemas.kinds.objects import Correction, View
from activemem_schemas.problems import Refusal
from activemem_schemas.teaching import NewViews, Taught, ViewRecord, Views
from activemem_server.objects.learning import Learning
from activemem_server.objects.present import Present
from activemem_server.objects.recalling import Recalling
from activemem_server.storage.journal import Journal
from activemem_server.write.transactions import RawOperation, Write

M = TypeVar("M", View, Correction)


class Teaching:
    """With `wait`, a call returns once the models have followed it."""

    def __init__(self, journal: Journal, learning: Learning, recalling: Recalling) -> None:
        self._journal, self._learning, self._recalling = journal, learning, recalling
        self._adding = asyncio.Lock()
        """Held from looking for a picture among the views until it is stored, so that it is stored once."""

    async def _all(self, kind: type[M], label: str) -> list[M]:
        return await asyncio.to_thread(lambda: list(Present(self._journal, ()).all(kind, label)))

    async def _material(self, label: str) -> tuple[list[View], list[Correction]]:
        return await self._all(View, label), await self._all(Correction, label)

    async def teach(self, write: Write, asked: NewViews, *, wait: bool) -> Taught:
        views = {}
        for number, picture in enumerate(asked.pictures):
            viewpoint = None if asked.turntable is None else (360 * number / len(asked.pictures), asked.turntable)
            view = View(label=asked.label, image=Blob(sha256=picture.sha256), box=picture.box, viewpoint=viewpoint)
            views[_shown(view)] = view
        async with self._adding:
            known = await self._all(View, asked.label)
            ids = {_shown(view): view.id for view in known if view.origin == "user" and _shown(view) in views}
            new = [RawOperation("insert", xml=view.to_xml()) for shown, view in views.items() if shown not in ids]
            written = await write(*new) if new else []
        taught = sorted({*ids.values(), *(each.id for each in written)})
        recalled = None
        if wait:
            await self._learning.learned(taught)
            recalled = await self._recalling.recalled(taught)
        while stored := self._journal.get(taught[0]):  # it may be renamed, even between these two reads
            label = View.from_xml(stored.xml).label
            if label in self._journal.erasures_under_way():
                break
            if id := self._journal.object_ids(label).get(label):
                return Taught(object=id, label=label, views=taught, recalled=recalled)
            if stored == self._journal.get(taught[0]):
                break
        raise Refusal("missing-source", f"{asked.label!r} was being forgotten while it was being taught")

    async def correct(self, write: Write, correction: Correction, *, wait: bool) -> ViewRecord:
        """Saying the same twice stores it once."""
        if correction.actual == correction.label:
            raise Refusal("invalid", f"it cannot both be and not be {correction.label!r}; to add a view, teach it")
        async with self._adding:
            views, earlier = await self._material(correction.label)
            if not (views or correction.anchor):  # a user's own agent may anchor what nobody taught
                raise await self._untaught(correction.label)
            id = next((each.id for each in earlier if _said(each) == _said(correction)), None)
            if id is None:
                id = (await write(RawOperation("insert", xml=correction.to_xml())))[0].id
        return await self.noted(id, wait=wait)

    async def noted(self, id: str, *, wait: bool) -> ViewRecord:
        """A correction that has been stored."""

        def read() -> Correction:
            if (stored := self._journal.get(id)) is None:
                raise Refusal("missing-source", "that correction has been undone or forgotten already")
            return Correction.from_xml(stored.xml)

        correction = read()
        if wait and await self._all(View, correction.label):
            await self._learning.learned([id], [taught_by(id)] if correction.actual else [])
            if correction.actual:
                await self._recalling.recalled([taught_by(id)])
        return _record(read())

    async def undo(self, write: Write, label: str, *, wait: bool) -> Views:
        corrections = await self._all(Correction, label)
        if not (corrections or await write.earlier()):
            raise Refusal("not-found", f"{label!r} has no correction to undo")
        return await self.drop(write, label, [each.id for each in corrections[-1:]], wait=wait)

    async def views(self, label: str, without: Collection[str] = ()) -> Views:
        """As they would be after dropping these views and corrections."""
        views, corrections = await self._material(label)
        material: list[View | Correction] = [*views, *corrections]
        if not material:
            raise await self._untaught(label)
        if unknown := set(without) - {each.id for each in material}:
            raise Refusal("not-found", f"{label!r} has no view or correction {min(unknown)}; list its views")
        for actual in sorted({each.actual for each in corrections if each.id in without and each.actual} - {label}):
            views += await self._all(View, actual)
        going = [*(each for each in material if each.id in without), *going_with(without, views)] if without else []
        left = (each for each in material if each not in going)
        return Views(label=label, views=list(map(_record, left)), dropped=list(map(_record, going)))

    async def drop(self, write: Write, label: str, ids: Sequence[str], *, wait: bool) -> Views:
        """The learning agent removes the rest of what goes, which is its own."""
        if gone := [each.id for each in await write.earlier()]:  # nothing is left to describe them by
            views, corrections = await self._material(label)
            after = Views(label=label, views=[*map(_record, views), *map(_record, corrections)])
        else:
            after = await self.views(label, ids)
            await write(*(RawOperation("remove", id) for id in dict.fromkeys(ids)))
        if wait:
            await self._learning.unlearned(gone or [each.id for each in after.dropped])
        return after

    async def _untaught(self, label: str) -> Refusal:
        near = await asyncio.to_thread(Present(self._journal, ()).suggestions, label)
        guess = next((f"; did you mean {each!r}?" for each in near if each != label), "")
        return Refusal("not-found", f"nothing has been taught as {label!r}{guess}")


def correction_of_stay(answer: WhereAnswer, anchor: str | None) -> Correction:
    """That the thing in this answer is not the object."""
    label, stays = answer.label, [each for each in answer.anchors if anchor in (None, each.id)]
    if not stays:
        which = (f" {anchor}" if anchor else "") + (" at that time" if answer.at else "")
        guess = f" Did you mean {answer.suggestions[0]!r}?" if answer.suggestions else ""
        raise Refusal("not-found", f"{label!r} has no anchor{which}; give a picture of the mistaken thing.{guess}")
    if len(stays) > 1:
        choices = (
            f"{each.id} ({each.state}, at {each.box[0]:.0f},{each.box[1]:.0f} in {each.camera})" for each in stays
        )
        raise Refusal("invalid", f"{label!r} has several anchors; choose the anchor from {', '.join(choices)}")
    (stay,) = stays
    if stay.picture is None:
        raise Refusal("not-found", f"no picture of that {label!r} was kept; give one of the mistaken thing")
    return Correction(
        label=label, anchor=stay.id, at=stay.since, image=Blob(sha256=stay.picture.sha256), box=stay.picture.box
    )


def _shown(view: View) -> object:
    return view.image.sha256, view.box, view.viewpoint


def _said(correction: Correction) -> object:
    return correction.image.sha256, correction.box, correction.anchor, correction.at, correction.actual


def _record(material: View | Correction) -> ViewRecord:
    return ViewRecord(
        id=material.id,
        label=material.label,
        origin=material.origin if isinstance(material, View) else "correction",
        time=material.time or datetime.now(UTC),
        sha256=material.image.sha256,
        box=material.box,
        actual=material.actual if isinstance(material, Correction) else None,
    )
