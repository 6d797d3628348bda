"""What the right image's disparities, `opposite`, say of the left pixels (after Sun, Li, Kang and Shum)."""

import numpy as np

from activemem_vision.geometry import Array


def seen(opposite: Array) -> Array:
    """The left pixels that some right pixel shows."""
    targets: Array = np.arange(opposite.shape[1]) + np.rint(opposite).astype(int)
    inside = targets < opposite.shape[1]
    shown = np.zeros(opposite.shape, bool)
    shown[np.nonzero(inside)[0], targets[inside]] = True
    # A slanted surface skips single pixels without hiding any.
    beside = np.pad(shown, ((0, 0), (1, 1)))
    return np.asarray(shown | (beside[:, :-2] & beside[:, 2:]))


def excuse_hidden(volume: Array, opposite: Array) -> None:
    """Let an unseen pixel cost what a usual match does, at each disparity that would hide it.

    Otherwise its mismatch counts against the background beside it, and the foreground grows over both.
    """
    width = volume.shape[2]
    rows, columns = np.indices(opposite.shape)
    levels = np.rint(opposite).astype(int)
    usual = np.median(volume[levels, rows, np.minimum(columns + levels, width - 1)])
    unseen = ~seen(opposite)
    for level, layer in enumerate(volume):
        behind = np.pad(opposite[:, : width - level] > level + 1, ((0, 0), (level, 0)), constant_values=True)
        layer[unseen & behind] = usual
