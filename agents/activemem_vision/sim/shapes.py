"""The things that can stand on the desk. Each rests on z = 0, around the z axis, with its front toward -y."""

from collections.abc import Callable, Sequence
from functools import cache

import cv2
import numpy as np

from activemem_schemas.errors import InputError
from activemem_vision.geometry import Array
from activemem_vision.sim.raster import Mesh
from activemem_vision.sim.textures import INK, WHITE, Colour, disc, plain, speckled, write

_Surface = Array
"""A grid of points, each with its place, normal and texture pixel: (rows, columns, 8)."""


def _mesh(texture: Array, *surfaces: _Surface) -> Mesh:
    triangles = []
    for grid in surfaces:
        a, b, c, d = grid[:-1, :-1], grid[:-1, 1:], grid[1:, 1:], grid[1:, :-1]
        triangles += [np.stack(corners, axis=2).reshape(-1, 3, 8) for corners in ((a, b, c), (a, c, d))]
    joined = np.concatenate(triangles)
    return Mesh(joined[..., :3], joined[..., 3:6], joined[..., 6:], cv2.GaussianBlur(texture, (0, 0), 0.6))


def _turned(profile_mm: Sequence[tuple[float, float]] | Array, rows: tuple[int, int], width: int) -> _Surface:
    """A profile of (radius, height), from the top down, turned about z and wrapped in some rows of a texture."""
    profile = np.array(profile_mm, float) / 1000
    length = np.concatenate([[0], np.linalg.norm(np.diff(profile, axis=0), axis=1).cumsum()])
    tangent = np.gradient(profile, axis=0)
    tangent /= np.linalg.norm(tangent, axis=1, keepdims=True)
    share = np.linspace(0, 1, 25)
    x, y = -np.sin(2 * np.pi * share), np.cos(2 * np.pi * share)
    radius, height, outward, upward = profile[:, :1], profile[:, 1:], -tangent[:, 1:], tangent[:, :1]
    row = rows[0] + (rows[1] - rows[0]) * length[:, None] / length[-1]
    fields = (radius * x, radius * y, height, outward * x, outward * y, upward, share * (width - 1), row)
    return np.stack(np.broadcast_arrays(*fields), axis=-1)


def _block(size_mm: tuple[int, int, int], front: Array, side: Array, top: Array) -> Mesh:
    x, y, z = np.diag(size_mm) / 1000
    faces = [(front, x, -z, -y), (front, -x, -z, y), (side, y, -z, x), (side, -y, -z, -x), (top, x, -y, z)]
    widest = max(face[0].shape[1] for face in faces)
    strips, surfaces, row = [], [], 0
    for picture, across, down, out in faces:
        height, width = picture.shape[:2]
        strips.append(cv2.copyMakeBorder(picture, 4, 4, 0, widest - width, cv2.BORDER_REPLICATE))
        normal = out / np.linalg.norm(out)
        grid = [
            [[*((z + out) / 2 + (u - 0.5) * across + (v - 0.5) * down), *normal, u * width, row + 4 + v * height]]
            for v in (0, 1)
            for u in (0, 1)
        ]
        surfaces.append(np.reshape(grid, (2, 2, 8)))
        row += height + 8
    return _mesh(np.vstack(strips), *surfaces)


def _mug() -> Mesh:
    glaze = plain(280, 160, (44, 48, 206))
    for row, y in enumerate(range(16, 100, 23)):
        for x in range(14 * (row % 2), 281, 28):
            disc(glaze, x, y, 6, WHITE)
    glaze[110:135], glaze[135:] = WHITE, (28, 46, 78)
    along, around = np.meshgrid(np.linspace(-1.65, 1.65, 9), np.linspace(0, 2 * np.pi, 7), indexing="ij")
    radial = np.stack([np.cos(along), 0 * along, np.sin(along)], axis=-1)
    normals = radial * np.cos(around)[..., None] + np.sin(around)[..., None] * np.array([0, 1, 0])
    places = np.array([0.046, 0, 0.052]) + 0.028 * radial + 0.007 * normals
    return _mesh(
        glaze,
        _turned([(45, 100), (45, 75), (45, 50), (44, 25), (42, 8), (36, 0)], (0, 104), 280),
        _turned([(40, 84), (41, 100), (45, 100)], (116, 128), 280),
        _turned([(0, 84), (40, 84)], (142, 155), 280),
        np.dstack([places, normals, np.full((9, 7, 2), (4, 104))]),
    )


def _can() -> Mesh:
    paint = plain(220, 170, (60, 158, 44))
    wave = np.column_stack([np.arange(220), 104 + 7 * np.sin(np.arange(220) * np.pi / 27.5)]).astype(np.int32)
    cv2.polylines(paint, [wave], False, WHITE, 6, cv2.LINE_AA)
    for x in (0, 110, 220):
        disc(paint, x, 70, 21, (70, 232, 226))
        for angle in np.arange(6) * np.pi / 3:
            cv2.line(paint, (x, 70), (int(x + 19 * np.cos(angle)), int(70 + 19 * np.sin(angle))), WHITE, 2, cv2.LINE_AA)
        write(paint, "LIME", x, 42, 26, WHITE, 800)
    paint[:11], paint[124:] = (205, 203, 200), (205, 203, 200)
    paint[146:158, 98:122] = INK
    wall = [(29, 128), (35, 116), (35, 108), (35, 60), (35, 14), (35, 7), (29, 0)]
    return _mesh(paint, _turned(wall, (0, 130), 220), _turned([(0, 127), (29, 128)], (136, 166), 220))


def _bottle() -> Mesh:
    wrap = plain(220, 230, (214, 140, 40))
    wrap[:36], wrap[110:186] = (30, 130, 250), WHITE
    for x in (0, 110, 220):
        cv2.fillConvexPoly(wrap, np.array([(x - 30, 180), (x - 4, 144), (x + 26, 180)]), (170, 90, 20), cv2.LINE_AA)
        write(wrap, "AQUA", x, 138, 23, (170, 90, 20), 800)
    wall = [(0, 195), (15, 195), (16, 190), (16, 172), (15, 166), (28, 148), (35, 128), (35, 70), (35, 10), (31, 0)]
    return _mesh(wrap, _turned(wall, (0, 229), 220))


def _ball() -> Mesh:
    skin = speckled(np.random.default_rng(0), 320, 160, (28, 118, 236), 0.03)
    for x in range(0, 321, 80):
        cv2.line(skin, (x, 0), (x, 160), INK, 3)
    cv2.line(skin, (0, 80), (320, 80), INK, 3)
    for x in (80, 240):
        cv2.circle(skin, (x, 80), 50, INK, 3, cv2.LINE_AA)
    angle = np.linspace(0, np.pi, 13)
    return _mesh(skin, _turned(np.column_stack([np.sin(angle), 1 + np.cos(angle)]) * 52, (0, 159), 320))


def _puzzle() -> Mesh:
    colours: list[Colour] = [WHITE, (40, 40, 214), (200, 96, 20), (30, 140, 250), (70, 176, 30), (40, 222, 244)]
    random = np.random.default_rng(5)
    faces = [plain(94, 94, (20, 20, 20)) for _ in range(3)]
    for face in faces:
        for row, column in np.ndindex(3, 3):
            face[4 + 30 * row : 30 + 30 * row, 4 + 30 * column : 30 + 30 * column] = colours[random.integers(6)]
    return _block((80, 80, 80), *faces)


def _tea_box() -> Mesh:
    faces = [plain(width, height, (56, 214, 250)) for width, height in ((130, 100), (80, 100), (130, 80))]
    for face in faces:
        height, width = face.shape[:2]
        face[:7], face[-7:] = INK, INK
        write(face, "TEA", width / 2, 42, 34, INK, 800)
        for lean in (-1, 1):
            leaf = (width // 2 + 14 * lean, (height + 38) // 2)
            cv2.ellipse(face, leaf, (17, 7), -35 * lean, 0, 360, (40, 96, 30), -1, cv2.LINE_AA)
    return _block((130, 80, 100), *faces)


def _book() -> Mesh:
    cover, pages = plain(130, 180, (128, 42, 88)), plain(130, 30, (214, 230, 236))
    for x, y in np.random.default_rng(2).integers((4, 56), (126, 176), (26, 2)):
        disc(cover, x, y, 1, WHITE)
    disc(cover, 65, 114, 30, (190, 170, 246))
    cv2.ellipse(cover, (65, 114), (54, 11), -20, -50, 230, (200, 240, 250), 4, cv2.LINE_AA)
    write(cover, "SATURN", 65, 40, 26, WHITE, 800)
    pages[::4] = (176, 192, 200)
    pages[:3], pages[-3:] = cover[0, 0], cover[0, 0]
    return _block((130, 180, 30), pages, pages, cover)


def _carton() -> Mesh:
    random = np.random.default_rng(3)
    front, side, top = (speckled(random, w, h, (104, 142, 176), 0.03) for w, h in ((260, 260), (70, 260), (260, 70)))
    front[:70, 112:148], top[:, 112:148] = (140, 182, 208), (140, 182, 208)
    write(front, "FRAGILE", 130, 150, 40, (50, 60, 90))
    write(front, "this side up", 130, 186, 22, (50, 60, 90), 500)
    return _block((260, 70, 260), front, side, top)


_MAKERS: dict[str, Callable[[], Mesh]] = {
    "mug": _mug,
    "tea box": _tea_box,
    "can": _can,
    "ball": _ball,
    "book": _book,
    "puzzle": _puzzle,
    "bottle": _bottle,
}
OBJECTS = tuple(_MAKERS)
OCCLUDER = "carton"
"""26 cm wide and high, and 7 cm deep: it hides any of the others that stands close behind it."""


@cache
def mesh_of(shape: str) -> Mesh:
    if shape != OCCLUDER and shape not in _MAKERS:
        raise InputError(f"the rendered desk has no {shape!r}; it has {', '.join(OBJECTS)} and a {OCCLUDER}")
    return _MAKERS.get(shape, _carton)()
