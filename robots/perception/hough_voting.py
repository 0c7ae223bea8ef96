"""Hough voting for pose hypotheses: each pair of similar template and scene points casts a vote."""

import numpy as np
from numpy.typing import NDArray

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.perception.point_cloud import PointCloud

_YAWS_RAD = np.linspace(-np.pi, np.pi, 16, endpoint=False)
_MAX_VOTERS = 64  # The most template points that vote.
_MIN_NORMAL_COS = 0.88  # The least cosine between the normals of a pair that votes.
_MAX_HUE_DIFFERENCE = 0.3  # In the units of `log_colours`.
_MAX_BRIGHTNESS_DIFFERENCE = 1.0  # In the units of `log_colours`.
_MIN_CELL_M = 0.02  # The smallest side of an accumulator cell.
_PEAKS_PER_YAW = 12
_YAWS_PER_POSITION = 2
_CELL_OFFSET = 2**13  # Keeps cell indices positive, so that they can be packed into one integer.


def log_colours(colours: Floats) -> Floats:
    """Convert RGB to log brightness and two log hues, so that a change of lighting is a shift."""
    mix = [[1 / 3, 0.707, 0.408], [1 / 3, -0.707, 0.408], [1 / 3, 0, -0.816]]
    return np.log(colours + 20) @ np.array(mix)


def _xy_as_complex(vectors: Floats) -> NDArray[np.complex128]:
    return vectors[:, 0] + 1j * vectors[:, 1]


def pose_hypotheses(template: PointCloud, scene: PointCloud, max_count: int) -> Floats:
    """Return the poses of a template that get the most votes, best first.

    Args:
        template: The object's points, relative to its origin.
        scene: The observed points. They should be sparse, since each is compared with every voter.
        max_count: The most hypotheses to return.

    Returns:
        Rows of x, y, z and yaw. Shape (n, 4).
    """
    voters = template[template.normals[:, 2] > -0.5][:_MAX_VOTERS]
    expected = log_colours(voters.colours).T[..., None]
    observed = log_colours(scene.colours).T[:, None]
    alike = (
        (abs(voters.normals[:, 2:] - scene.normals[:, 2]) < 0.35)
        & (abs(expected[0] - observed[0]) < _MAX_BRIGHTNESS_DIFFERENCE)
        & (
            (expected[1] - observed[1]) ** 2 + (expected[2] - observed[2]) ** 2
            < _MAX_HUE_DIFFERENCE**2
        )
    )
    voter_ids, scene_ids = np.nonzero(alike)
    cell = max(_MIN_CELL_M, np.ptp(template.points, axis=0).max(initial=0) / 9)
    # In the plane, a rotation is a product of complex numbers.
    expected, observed = voters.normals[voter_ids], scene.normals[scene_ids]
    horizontal = _xy_as_complex(expected) * _xy_as_complex(observed).conj()
    vertical = expected[:, 2] * observed[:, 2]
    voter_xy = _xy_as_complex(voters.points)[voter_ids] / cell
    scene_xy = _xy_as_complex(scene.points)[scene_ids] / cell
    heights = scene.points[scene_ids, 2] - voters.points[voter_ids, 2]
    low_bits = (np.floor(heights / cell).astype(np.int64) + _CELL_OFFSET) << 8 | voter_ids
    peaks = []
    for yaw in _YAWS_RAD:
        rotation = np.exp(1j * yaw)
        agree = np.flatnonzero((horizontal * rotation).real + vertical > _MIN_NORMAL_COS)
        origins = scene_xy[agree] - voter_xy[agree] * rotation + _CELL_OFFSET * (1 + 1j)
        keys = origins.real.astype(np.int64) << 40 | origins.imag.astype(np.int64) << 24
        # Each voter counts once in a cell, however many points of a uniform surface it matches.
        ballots = np.sort(keys | low_bits[agree])
        ballots = ballots[np.diff(ballots, prepend=-1) > 0] >> 8
        starts = np.flatnonzero(np.diff(ballots, prepend=-1))
        votes = np.diff(starts, append=len(ballots))
        best = np.argsort(-votes, kind="stable")[:_PEAKS_PER_YAW]
        cells = ballots[starts[best], None] >> np.array([32, 16, 0]) & 0xFFFF
        centres = (cells - _CELL_OFFSET + 0.5) * cell
        peaks += np.column_stack([votes[best], centres, np.full(len(best), yaw)]).tolist()
    kept = np.empty((0, 4))
    for _, *pose in sorted(peaks, reverse=True):
        near = kept[np.linalg.norm(kept[:, :3] - pose[:3], axis=1) < 1.5 * cell]
        if len(near) < _YAWS_PER_POSITION and (np.cos(near[:, 3] - pose[3]) < 0.8).all():
            kept = np.vstack([kept, pose])
        if len(kept) == max_count:
            break
    return kept
