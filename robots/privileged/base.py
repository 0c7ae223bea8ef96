"""The simulator interface for the tools that read ground-truth segmentation masks."""

from collections.abc import Mapping, Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from rpent_nb._util.arrays import Floats


class GroundTruthMasks(Protocol):
    """A simulator that can say which object each pixel shows."""

    @property
    def object_bodies(self) -> Mapping[str, Sequence[int]]:
        """The ids of the bodies of each object, and of each moving part of one, by name."""

    def segmentation(
        self, state: Floats, camera: str, size: int
    ) -> tuple[NDArray[np.int32], Floats]:
        """Return the id of the body that each pixel shows (or -1), and the depth image."""
