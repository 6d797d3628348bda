import numpy as np

from activemem_vision.geometry import mapped, scaling
from activemem_vision.media.pixels import resized


def test_scaling_takes_a_point_to_where_resizing_puts_it():
    image = np.zeros((40, 80), np.float32)
    image[10:12, 20:24] = 1
    row, column = np.argwhere(resized(image, (20, 20)))[0]
    assert mapped(scaling(1 / 4, 1 / 2), np.array([21.5, 10.5])).tolist() == [column, row]
