"""Drawn materials and prints. Colours are BGR."""

import cv2
import numpy as np

from activemem_vision.geometry import Array

Colour = tuple[int, int, int]
WHITE: Colour = (244, 246, 247)
INK: Colour = (48, 42, 40)
_BRIGHT: tuple[Colour, ...] = ((96, 112, 214), (168, 140, 62), (104, 190, 232), (110, 84, 60), (128, 164, 122))
_WORDS = "order new lenses call the lab check robot arm meeting at ten draft plan print map fix cable send notes"


def plain(width: int, height: int, colour: Colour) -> Array:
    return np.full((height, width, 3), colour, np.uint8)


def write(image: Array, text: str, x: float, y: float, size: int, colour: Colour, weight: int = 700) -> None:
    """Text centred on `x`, standing on `y`."""
    face = cv2.FontFace("sans")
    width = cv2.getTextSize((0, 0), text, (0, 0), face, size, weight)[2]
    cv2.putText(image, text, (round(x - width / 2), round(y)), colour, face, size, weight)


def disc(image: Array, x: float, y: float, radius: float, colour: Colour) -> None:
    cv2.circle(image, (round(x), round(y)), round(radius), colour, -1, cv2.LINE_AA)


def _noise(random: np.random.Generator, width: int, height: int, cell_x: float, cell_y: float) -> Array:
    coarse = random.standard_normal((int(height / cell_y) + 2, int(width / cell_x) + 2), np.float32)
    return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)


def _tinted(shade: Array, colour: Colour) -> Array:
    return np.asarray(cv2.convertScaleAbs((1 + shade[..., None]) * np.array(colour, np.float32)))


def wood(random: np.random.Generator, width: int, height: int, colour: Colour) -> Array:
    rings = np.arange(height, dtype=np.float32)[:, None] / 5 + 2.6 * _noise(random, width, height, 260, 60)
    grain = 0.035 * np.sin(rings) + 0.03 * _noise(random, width, height, 36, 3)
    return _tinted(grain + 0.025 * _noise(random, width, height, 5, 3), colour)


def speckled(random: np.random.Generator, width: int, height: int, colour: Colour, strength: float) -> Array:
    return _tinted(strength * (_noise(random, width, height, 3, 3) + _noise(random, width, height, 9, 9) / 2), colour)


def note(random: np.random.Generator, width: int, height: int, title: str, colour: Colour = WHITE) -> Array:
    sheet = plain(width, height, colour)
    write(sheet, title, width / 2, 30, 24, INK)
    for y in range(58, height - 8, 22):
        words = random.choice(_WORDS.split(), max(width // 62, 1))
        write(sheet, " ".join(words), width / 2 + random.integers(-8, 8), y, 15, (110, 70, 56), 500)
    return np.asarray(cv2.GaussianBlur(sheet, (0, 0), 0.6))


def chart(random: np.random.Generator, width: int, height: int, title: str) -> Array:
    sheet = plain(width, height, WHITE)
    write(sheet, title, width / 2, 30, 22, INK)
    for x in range(18, width - 30, 24):
        colour = _BRIGHT[random.integers(len(_BRIGHT))]
        sheet[random.integers(48, height - 40) : height - 24, x : x + 16] = colour
        write(sheet, str(random.integers(10, 99)), x + 8, height - 9, 11, INK)
    return np.asarray(cv2.GaussianBlur(sheet, (0, 0), 0.6))


def skyline(random: np.random.Generator, width: int, height: int, title: str) -> Array:
    poster = plain(width, height, (214, 200, 176))
    for _ in range(width // 14):
        left, top, wide = random.integers(0, width - 20), random.integers(44, height - 40), random.integers(18, 44)
        poster[top:, left : left + wide] = np.array((128, 104, 88)) * random.uniform(0.5, 1.4)
        for _ in range(8):
            x, y = left + random.integers(2, wide - 6), random.integers(top + 3, height - 6)
            poster[y : y + 7, x : x + 5] = (170, 226, 244)
    write(poster, title, width / 2, 36, 26, INK)
    cv2.rectangle(poster, (0, 0), (width - 1, height - 1), WHITE, 14)
    return np.asarray(cv2.GaussianBlur(poster, (0, 0), 0.6))
