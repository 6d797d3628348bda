"""A small rasteriser on OpenCV alone: textured rectangles and meshes, with a depth buffer."""

from dataclasses import dataclass

import cv2
import numpy as np

from activemem_vision.geometry import Array, invert, scaling, shift, transform
from activemem_vision.media.pixels import scaled

_NEAR_M = 0.03
_FAR_M = 1e3
_COPLANAR_M = 1e-3
"""What is drawn later wins within this distance, as paper does on a table."""
_SUBPIXEL_BITS = 4
_LIGHT = np.array([-0.35, -0.55, 0.76])

Region = tuple[slice, slice]


@dataclass(frozen=True)
class Panel:
    """A textured rectangle, from its top left `corner` along `across` and `down`. It is seen from the front only."""

    texture: Array
    corner: Array
    across: Array
    down: Array
    samples: int = 1
    """Along each side of a pixel. Fine print needs more than one."""


@dataclass(frozen=True)
class Mesh:
    """Triangles, with the place, normal and texture pixel of each one's three corners."""

    corners: Array
    normals: Array
    texels: Array
    texture: Array


class Framebuffer:
    """One camera's picture while it is drawn. `owner` holds the number of the mesh that each pixel shows."""

    def __init__(self, camera_matrix: Array, size: tuple[int, int], world_from_camera: Array) -> None:
        self._matrix = camera_matrix
        self._camera_from_world = invert(world_from_camera)
        self.image = np.full((size[1], size[0], 3), 196, np.uint8)
        self.depth = np.full((size[1], size[0]), _FAR_M, np.float32)
        self.owner = np.full((size[1], size[0]), -1, np.int16)

    def known_depth(self) -> Array:
        return np.where(self.depth < _FAR_M, self.depth, np.float32(0))

    def draw_panel(self, panel: Panel) -> None:
        if (placed := self._place(panel)) is None:
            return
        region, pixel_from_texel, outline, depth = placed
        height, width = depth.shape
        cover = np.zeros((height, width), np.uint8)
        cv2.fillConvexPoly(cover, _fixed_point(outline), 255, cv2.LINE_AA, _SUBPIXEL_BITS)
        cover[depth > self.depth[region] + _COPLANAR_M] = 0
        size = (width * panel.samples, height * panel.samples)
        fine_from_texel = scaling(panel.samples) @ pixel_from_texel
        colour = cv2.warpPerspective(panel.texture, fine_from_texel, size, borderMode=cv2.BORDER_REPLICATE)
        self._blend(region, scaled(colour, 1 / panel.samples), cover, depth)

    def draw_shadow(self, panel: Panel) -> None:
        """Darken the surface that `panel` lies on by its texture, which holds shares from 0 to 1."""
        if (placed := self._place(panel)) is None:
            return
        region, pixel_from_texel, _, depth = placed
        shade = cv2.warpPerspective(panel.texture, pixel_from_texel, depth.shape[::-1])
        shade[abs(depth - self.depth[region]) > 3 * _COPLANAR_M] = 0
        self.image[region] = self.image[region] * (1 - shade[..., None])

    def draw_mesh(self, mesh: Mesh, world_from_mesh: Array, number: int) -> float:
        """Returns how many pixels it would cover with nothing before it and no edge to the picture."""
        camera_from_mesh = self._camera_from_world @ world_from_mesh
        corners = transform(camera_from_mesh, mesh.corners)
        facing = np.einsum("ij,ij->i", mesh.normals.sum(1) @ camera_from_mesh[:3, :3].T, corners.mean(1)) < 0.01
        order = np.argsort(-np.linalg.norm(corners.mean(1), axis=1), kind="stable")
        order = order[(facing & (corners[..., 2].min(1) > _NEAR_M))[order]]
        lifted = corners[order] @ self._matrix.T
        solid = abs(np.linalg.det(lifted)) > 1e-6
        order, lifted = order[solid], lifted[solid]
        pixels = lifted[..., :2] / lifted[..., 2:]
        if not len(order) or (region := self._region(pixels.reshape(-1, 2))) is None:
            return 0.0
        light = (mesh.normals[order] @ world_from_mesh[:3, :3].T @ _LIGHT).clip(-0.3, 1) * 0.42 + 0.64
        values = np.dstack([mesh.texels[order], light, np.ones_like(light)])
        colour, cover, depth = _rasterise(
            lifted @ (scaling(2) @ _window_from_image(region)).T, values, mesh.texture, region
        )
        unhidden = int((cover > 127).sum())
        cover[depth > self.depth[region] + 4 * _COPLANAR_M] = 0
        self._blend(region, colour, cover, depth)
        self.owner[region][cover > 127] = number
        whole = np.prod(np.ptp(pixels.reshape(-1, 2), axis=0))
        return unhidden * max(float(whole) / cover.size, 1)

    def _place(self, panel: Panel) -> tuple[Region, Array, Array, Array] | None:
        """The part of the picture that a panel may cover; and there, its homography, outline and depth."""
        across, down = np.array([panel.across, panel.down]) @ self._camera_from_world[:3, :3].T
        corner = transform(self._camera_from_world, panel.corner)
        if np.cross(across, down) @ corner < 1e-9:
            return None
        outline = np.array([corner, corner + across, corner + across + down, corner + down]) @ self._matrix.T
        height, width = self.depth.shape
        for side, least in (((0, 0, 1), _NEAR_M), ((1, 0, 9), 0), ((0, 1, 9), 0)):
            outline = _clip(outline, np.array(side), least)
        outline = _clip(_clip(outline, np.array((-1, 0, width + 9)), 0), np.array((0, -1, height + 9)), 0)
        pixels = outline[:, :2] / outline[:, 2:]
        if len(pixels) < 3 or (region := self._region(pixels)) is None:
            return None
        step_x, step_y = across / panel.texture.shape[1], down / panel.texture.shape[0]
        first = corner + (step_x + step_y) / 2
        pixel_from_texel = _window_from_image(region) @ self._matrix @ np.column_stack([step_x, step_y, first])
        a, b, c = np.linalg.inv(pixel_from_texel)[2].astype(np.float32)
        rows, columns = (np.arange(each.stop - each.start, dtype=np.float32) for each in region)
        depth = 1 / np.maximum(a * columns + (b * rows + c)[:, None], np.float32(1 / _FAR_M))
        return region, pixel_from_texel, pixels - (region[1].start, region[0].start), depth

    def _region(self, pixels: Array) -> Region | None:
        size = self.depth.shape[::-1]
        left, top = (np.floor(pixels.min(0)) - 1).clip(0, size).astype(int)
        right, bottom = (np.ceil(pixels.max(0)) + 2).clip(0, size).astype(int)
        return (slice(top, bottom), slice(left, right)) if right > left and bottom > top else None

    def _blend(self, region: Region, colour: Array, cover: Array, depth: Array) -> None:
        share = cover * np.float32(1 / 255)
        self.image[region] = cv2.blendLinear(colour, self.image[region], share, 1 - share)
        np.copyto(self.depth[region], depth, where=cover > 127)


def _rasterise(lifted: Array, values: Array, texture: Array, region: Region) -> tuple[Array, Array, Array]:
    """Colour, cover and depth of triangles given from far to near, drawn at twice the size and then shrunk."""
    height, width = (2 * (each.stop - each.start) for each in region)
    which = np.full((height, width), -1, np.int32)
    for number, triangle in enumerate(_fixed_point(lifted[..., :2] / lifted[..., 2:])):
        cv2.fillConvexPoly(which, triangle, number, cv2.LINE_8, _SUBPIXEL_BITS)
    # Over a triangle, a value divided by depth is linear in the pixel's coordinates.
    slopes = np.linalg.solve(lifted, values).astype(np.float32)
    inside = which >= 0
    rows, columns = (each.astype(np.float32)[:, None] for each in np.nonzero(inside))
    chosen = slopes[which[inside]]
    over_depth = chosen[:, 0] * columns + chosen[:, 1] * rows + chosen[:, 2]
    # A pixel just outside a triangle that is seen edge on would get a wild depth.
    over_depth[:, 3] = over_depth[:, 3].clip(1 / lifted[..., 2].max(), 1 / lifted[..., 2].min())
    over_depth[:, :3] /= over_depth[:, 3:]
    fields = np.zeros((height, width, 4), np.float32)
    fields[inside] = over_depth
    u, v, light, nearness = cv2.split(fields)
    colour = cv2.remap(texture, u, v, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    share = scaled(inside.astype(np.float32), 0.5)
    lit = scaled(colour * light.clip(0, 1.1)[..., None], 0.5) / np.maximum(share, 0.25)[..., None]
    depth = np.where(share > 0, share / np.maximum(scaled(nearness, 0.5), 1e-6), _FAR_M)
    return cv2.convertScaleAbs(lit), (share * 255).astype(np.uint8), depth.astype(np.float32)


def _clip(polygon: Array, side: Array, least: float) -> Array:
    """The part of a convex polygon where `point @ side >= least`."""
    margins = polygon @ side - least
    if (margins >= 0).all():
        return polygon
    kept = []
    for index, (point, margin) in enumerate(zip(polygon, margins, strict=True)):
        before, margin_before = polygon[index - 1], margins[index - 1]
        if (margin >= 0) != (margin_before >= 0):
            kept.append(before + (point - before) * margin_before / (margin_before - margin))
        if margin >= 0:
            kept.append(point)
    return np.array(kept).reshape(-1, 3)


def _fixed_point(pixels: Array) -> Array:
    return np.asarray(np.rint(pixels * 2**_SUBPIXEL_BITS), np.int32)


def _window_from_image(region: Region) -> Array:
    return shift(-region[1].start, -region[0].start)
