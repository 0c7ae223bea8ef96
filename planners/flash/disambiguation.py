"""Choose which of a template's matches is the plan's object, when several look alike."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rpent_nb.planners.flash.plan import Anchor, Point

Candidate = Mapping[str, Any]
"""One match from the `locate` tool: `xyz` (metres), `turn` (radians) and `score` (0 to 1)."""

_MIN_SCORE_SHARE = 0.85
"""A match whose score is below this share of the best score is taken for another object."""
_HEIGHT_WEIGHT = 3.0
"""The weight of a difference in height against a horizontal one, in comparing relations."""


@dataclass(frozen=True)
class AnchorPose:
    """An anchor's pose in the current layout.

    Attributes:
        position: The middle of its top in the world frame, in metres.
        rotation: How far it has rotated about z since the plan was recorded, in radians.
    """

    position: Point
    rotation: float = 0.0

    def point(self, offset: Sequence[float]) -> list[float]:
        """Return the world point for a recorded offset from the anchor, rounded to 0.1 mm."""
        x, y, z = self.position
        dx, dy, dz = offset
        cos, sin = math.cos(self.rotation), math.sin(self.rotation)
        return [round(v, 4) for v in (x + cos * dx - sin * dy, y + sin * dx + cos * dy, z + dz)]


def best_scoring(candidates: Sequence[Candidate]) -> list[Candidate]:
    """Return the candidates that score about as well as the best one."""
    best = max((candidate["score"] for candidate in candidates), default=0)
    return [candidate for candidate in candidates if candidate["score"] >= _MIN_SCORE_SHARE * best]


def nearest(candidates: Sequence[Candidate], point: Sequence[float]) -> Candidate | None:
    """Return the best-scoring candidate that is closest to a point, or None if there is none."""
    return min(
        best_scoring(candidates),
        key=lambda candidate: math.dist(candidate["xyz"], point),
        default=None,
    )


def match_by_relation(
    anchor: Anchor,
    candidates: Sequence[Candidate],
    landmark_then: Sequence[float],
    landmark_now: Sequence[float],
) -> Candidate | None:
    """Return the candidate that lies relative to a landmark as the anchor did when recorded.

    Args:
        anchor: An anchor that has a `relation`.
        candidates: The matches of its template.
        landmark_then: The landmark's position when the plan was recorded.
        landmark_now: Its position now.

    Returns:
        The candidate, or None if each lies as one of the anchor's rivals did, and the anchor itself
        may be hidden.
    """

    def mismatch(candidate: Candidate, recorded: Sequence[float]) -> float:
        old, new = np.subtract(recorded, landmark_then), np.subtract(candidate["xyz"], landmark_now)
        distance = abs(math.hypot(*old[:2]) - math.hypot(*new[:2]))
        return distance + math.dist(old[:2], new[:2]) + _HEIGHT_WEIGHT * abs(old[2] - new[2])

    def fits_anchor_best(candidate: Candidate) -> bool:
        return all(
            mismatch(candidate, anchor.position) < mismatch(candidate, rival) for rival in rivals
        )

    rivals = anchor.relation.rivals if anchor.relation else []
    # If all the lookalikes are in view, one must be the anchor. Otherwise it may be hidden.
    fallback = best_scoring(candidates) if len(best_scoring(candidates)) > len(rivals) else []
    choices = [candidate for candidate in candidates if fits_anchor_best(candidate)] or fallback
    return min(
        best_scoring(choices),
        key=lambda candidate: mismatch(candidate, anchor.position),
        default=None,
    )
