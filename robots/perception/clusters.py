"""Group points that are connected to each other."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from rpent_nb._util.arrays import Floats


def cluster_labels(points: Floats, link: float) -> NDArray[np.int32]:
    """Return a label for each point, shared by those in neighbouring cubes of `link` metres."""
    if not len(points):
        return np.empty(0, np.int32)
    cells = np.floor((points - points.min(axis=0)) / link).astype(int)
    filled = np.zeros(cells.max(axis=0) + 1, bool)
    filled[tuple(cells.T)] = True
    labels, _ = ndimage.label(filled, np.ones((3, 3, 3)))  # Cubes that share a corner are linked.
    return np.asarray(labels[tuple(cells.T)])
