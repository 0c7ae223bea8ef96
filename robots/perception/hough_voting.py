"""First guesses at where a remembered object stands: pairs of like points vote for a pose."""

import numpy as np
from numpy.typing import NDArray

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.perception.point_cloud import PointCloud

_TURNS = np.linspace(-np.pi, np.pi, 16, endpoint=False)
_VOTERS = 64
_SAME_WAY, _SAME_HUE, _SAME_LIGHT = 0.88, 0.3, 1.0
_LEAST_CELL = 0.02
_PEAKS_PER_TURN = 12
_TURNS_PER_PLACE = 2
_MIDDLE = 2**13  # Keeps the numbers of cells positive.


def tones(colours: Floats) -> Floats:
    """Colours as a brightness and two hues, in logarithms, so that lighting is a mere shift."""
    mix = [[1 / 3, 0.707, 0.408], [1 / 3, -0.707, 0.408], [1 / 3, 0, -0.816]]
    return np.log(colours + 20) @ np.array(mix)


def _flat(vectors: Floats) -> NDArray[np.complex128]:
    return vectors[:, 0] + 1j * vectors[:, 1]


def pose_hypotheses(look: PointCloud, scene: PointCloud, most: int) -> Floats:
    """The poses with the most votes, as rows of x, y, z and turn. `scene` should be sparse."""
    voters = look[look.normals[:, 2] > -0.5][:_VOTERS]
    own, seen = tones(voters.colours).T[..., None], tones(scene.colours).T[:, None]
    alike = (
        (abs(voters.normals[:, 2:] - scene.normals[:, 2]) < 0.35)
        & (abs(own[0] - seen[0]) < _SAME_LIGHT)
        & ((own[1] - seen[1]) ** 2 + (own[2] - seen[2]) ** 2 < _SAME_HUE**2)
    )
    who, where = np.nonzero(alike)
    cell = max(_LEAST_CELL, np.ptp(look.points, axis=0).max(initial=0) / 9)
    # In the plane, a turn is a product of complex numbers.
    own, seen = voters.normals[who], scene.normals[where]
    level, upright = _flat(own) * _flat(seen).conj(), own[:, 2] * seen[:, 2]
    arms, spots = _flat(voters.points)[who] / cell, _flat(scene.points)[where] / cell
    heights = scene.points[where, 2] - voters.points[who, 2]
    stubs = (np.floor(heights / cell).astype(np.int64) + _MIDDLE) << 8 | who
    peaks = []
    for turn in _TURNS:
        spin = np.exp(1j * turn)
        agree = np.flatnonzero((level * spin).real + upright > _SAME_WAY)
        places = spots[agree] - arms[agree] * spin + _MIDDLE * (1 + 1j)
        keys = places.real.astype(np.int64) << 40 | places.imag.astype(np.int64) << 24
        # Each voter counts once in a cell, however many points of a plain surface it is like.
        ballots = np.sort(keys | stubs[agree])
        ballots = ballots[np.diff(ballots, prepend=-1) > 0] >> 8
        starts = np.flatnonzero(np.diff(ballots, prepend=-1))
        votes = np.diff(starts, append=len(ballots))
        best = np.argsort(-votes, kind="stable")[:_PEAKS_PER_TURN]
        cells = ballots[starts[best], None] >> np.array([32, 16, 0]) & 0xFFFF
        centres = (cells - _MIDDLE + 0.5) * cell
        peaks += np.column_stack([votes[best], centres, np.full(len(best), turn)]).tolist()
    kept = np.empty((0, 4))
    for _, *pose in sorted(peaks, reverse=True):
        near = kept[np.linalg.norm(kept[:, :3] - pose[:3], axis=1) < 1.5 * cell]
        if len(near) < _TURNS_PER_PLACE and (np.cos(near[:, 3] - pose[3]) < 0.8).all():
            kept = np.vstack([kept, pose])
        if len(kept) == most:
            break
    return kept
