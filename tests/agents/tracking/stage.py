"""Small synthetic videos whose truth is known."""

import cv2
import numpy as np


def texture(seed, width, height, grain=8):
    coarse = np.random.default_rng(seed).integers(0, 256, (height // grain + 1, width // grain + 1, 3), np.uint8)
    return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)


WALL = texture(1, 900, 240, 12) // 2 + 60
THING = texture(2, 64, 64)
OTHER = texture(3, 64, 64)


def scene(*placed, pan=0):
    """320x240. Each of `placed` is a picture and its box on the wall; `pan` moves the camera to the right."""
    wall = WALL.copy()
    for picture, (x, y, width, height) in placed:
        wall[y : y + height, x : x + width] = cv2.resize(picture, (width, height), interpolation=cv2.INTER_AREA)
    return wall[:, pan : pan + 320].copy()


def write_video(path, images):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), 10, images[0].shape[1::-1])
    for image in images:
        writer.write(image)
    writer.release()
    return path
