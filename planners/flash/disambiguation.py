"""Decide which of the places where a look fits is the plan's object."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rpent_nb.planners.flash.plan import Anchor, Point

Place = Mapping[str, Any]
"""One of `locate`'s: `xyz`, `turn` and `score`."""

_AS_GOOD = 0.85
"""A place whose score is below this share of the best one shows something else."""
_HEIGHT = 3.0
"""How much more a difference in height says about a relation than one in position."""


@dataclass(frozen=True)
class Pose:
    """Where an anchor is now, and how far it has turned since it was recorded."""

    position: Point
    turn: float = 0.0

    def point(self, offset: Sequence[float]) -> list[float]:
        """The world point for an offset that was recorded."""
        (x, y, z), (dx, dy, dz) = self.position, offset
        cos, sin = math.cos(self.turn), math.sin(self.turn)
        return [round(v, 4) for v in (x + cos * dx - sin * dy, y + sin * dx + cos * dy, z + dz)]


def likely(places: Sequence[Place]) -> list[Place]:
    """Those that fit about as well as the best."""
    best = max((place["score"] for place in places), default=0)
    return [place for place in places if place["score"] >= _AS_GOOD * best]


def nearest(places: Sequence[Place], point: Sequence[float]) -> Place | None:
    """Of the likely places, the one closest to a point."""
    return min(likely(places), key=lambda place: math.dist(place["xyz"], point), default=None)


def related(
    anchor: Anchor, places: Sequence[Place], then: Sequence[float], now: Sequence[float]
) -> Place | None:
    """The place that stands to a landmark as the anchor did, and not as one of its rivals did.

    Args:
        anchor: It has a relation.
        places: Where its look fits.
        then: Where the landmark was when the plan was recorded.
        now: Where it is.
    """

    def mismatch(place: Place, recorded: Sequence[float]) -> float:
        old, new = np.subtract(recorded, then), np.subtract(place["xyz"], now)
        distance = abs(math.hypot(*old[:2]) - math.hypot(*new[:2]))
        return distance + math.dist(old[:2], new[:2]) + _HEIGHT * abs(old[2] - new[2])

    def is_user_defined(place: Place) -> bool:
        return all(mismatch(place, anchor.position) < mismatch(place, rival) for rival in rivals)

    rivals = anchor.relation.rivals if anchor.relation else []
    # With all of them in plain sight, one must be the anchor. Otherwise it may be the hidden one.
    sure = likely(places) if len(likely(places)) > len(rivals) else []
    choices = [place for place in places if is_user_defined(place)] or sure
    return min(likely(choices), key=lambda place: mismatch(place, anchor.position), default=None)
