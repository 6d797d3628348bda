"""Light fields in the memory's pictorial layer. A label has one; storing another replaces it."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path

import cv2
import numpy as np

from activemem import Blob, BlockingMemory, InputError, Placement, View, literal
from activemem_schemas.kinds.light_fields import GridSample, LightField, PosedSample
from activemem_schemas.names import normal_label
from activemem_vision.geometry import matrix_of
from activemem_vision.lightfield.grid import Cell
from activemem_vision.lightfield.posed import PosedField, PosedView
from activemem_vision.lightfield.turntable import turntable_view
from activemem_vision.media.images import read_image


def store_grid(memory: BlockingMemory, label: str, files: Mapping[Cell, Path]) -> LightField:
    cells = [
        GridSample(row=row, column=column, image=Blob.of(cv2.imencode(".png", read_image(path))[1].tobytes()))
        for (row, column), path in sorted(files.items())
    ]
    return _store(memory, LightField(label=label, cell=cells))


def store_taught(memory: BlockingMemory, label: str) -> LightField:
    """From the label's views that have a pose, in the world that most of them share."""
    views = memory.find(View, f"@label={literal(normal_label(label))}")
    samples = {view.id: sample for view in views if (sample := _posed(memory, view))}
    worlds = Counter(sample.placement.world for sample in samples.values()).most_common(1)
    ids = [id for id, sample in samples.items() if sample.placement.world == worlds[0][0]]
    if len(ids) < 2:
        raise InputError(
            f"{label} has {len(ids)} views with a pose: teach it from a camera that has one, or with --turntable"
        )
    field = load_posed(memory, LightField(label=label, posed=[samples[id] for id in ids]))
    ids = [ids[index] for index in _order_round(field)]
    return _store(memory, LightField(label=label, posed=[samples[id] for id in ids], derived_from=tuple(ids)))


def _posed(memory: BlockingMemory, view: View) -> PosedSample | None:
    if view.box and view.intrinsics and view.placement:
        return PosedSample(box=view.box, image=view.image, intrinsics=view.intrinsics, placement=view.placement)
    if view.viewpoint is None:
        return None
    assumed = turntable_view(memory.read_image(view.image), *view.viewpoint, view.box)
    placement = Placement(world="turntable", world_from_camera=tuple(assumed.world_from_camera.ravel().tolist()))
    return PosedSample(box=assumed.box, image=view.image, intrinsics=assumed.intrinsics, placement=placement)


def _order_round(field: PosedField) -> list[int]:
    """From left to right round the object, starting after the widest gap, or on an even ring with the first view."""
    right, _, forward = field.views[0].world_from_camera[:3, :3].T
    bearings = np.array([view.world_from_camera[:3, 3] for view in field.views]) - field.focus
    # The plane of the cameras' path, if there are enough to span one.
    axes = np.linalg.svd(bearings - bearings.mean(axis=0))[2][:2] if len(bearings) > 2 else np.array([right, forward])
    x, y = axes @ bearings.T
    angles = np.arctan2(y, x)
    order = np.argsort(angles)
    gaps = np.diff(angles[order], append=angles[order[0]] + 2 * np.pi)
    order = np.roll(order, -1 - gaps.argmax())
    if (bearings[order[1]] - bearings[order[0]]) @ field.views[order[0]].world_from_camera[:3, 0] < 0:
        order = order[::-1]
    if gaps.max() - gaps.min() < 1e-3:
        order = np.roll(order, -order.argmin())
    return [int(index) for index in order]


def _store(memory: BlockingMemory, field: LightField) -> LightField:
    earlier = memory.find(LightField, f"@label={literal(field.label)}", order="newest", limit=1)
    if earlier:
        memory.replace(field, id=earlier[0].id)
    else:
        memory.insert(field)
    return field


def find_field(memory: BlockingMemory, label: str) -> LightField:
    found = memory.find(LightField, f"@label={literal(normal_label(label))}", order="newest", limit=1)
    if not found or not (found[0].cell or found[0].posed):
        raise InputError(f"there is no light field {label!r}: make one with `activemem lightfield build`")
    if found[0].derived_from:
        views = memory.find(View, f"@label={literal(found[0].label)}")
        if not {view.id for view in views}.issuperset(found[0].derived_from):
            raise InputError(f"views of {label!r} have been dropped: build its light field again")
    return found[0]


def load_posed(memory: BlockingMemory, field: LightField) -> PosedField:
    if not field.posed:
        raise InputError(f"the light field {field.label!r} is a grid, whose views have no poses")
    return PosedField(
        [
            PosedView(memory.read_image(each.image), each.intrinsics, matrix_of(each.placement), each.box)
            for each in field.posed
        ]
    )
