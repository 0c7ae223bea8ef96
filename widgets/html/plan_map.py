"""Lay a Flash plan out on a map, as seen from in front of the robot: +x down, +y to the right."""

import math
from string import ascii_lowercase, ascii_uppercase
from typing import Any

import numpy as np

from rpent_nb.session.flash_plans import PlanSummary

_SIDE_PX = 280  # As wide as `.rpent-plan svg` in view.css.
_MARGIN_PX = 36  # Room for the labels.
_LEAST_SPAN_M = 0.3  # A smaller plan is not magnified any further.
_SAME_SPOT_PX = 14  # Steps this close share a label.


def layout(plan: PlanSummary) -> dict[str, Any]:
    """Return the values for `plan.html`: the plan's anchors and steps, with their pixels."""
    known = np.array([item.xy for item in (*plan.anchors, *plan.steps) if item.xy] or [(0, 0)])
    middle = (known.min(axis=0) + known.max(axis=0)) / 2
    scale = (_SIDE_PX - 2 * _MARGIN_PX) / max(np.ptp(known, axis=0).max(), _LEAST_SPAN_M)

    def pixel(xy: tuple[float, float]) -> tuple[int, int]:
        down, right = _SIDE_PX / 2 + scale * (xy - middle)
        return round(right), round(down)

    stops = {n: pixel(step.xy) for n, step in enumerate(plan.steps, 1) if step.xy}
    labels: dict[tuple[int, int], list[int]] = {}
    for n, stop in stops.items():
        spot = next((other for other in labels if math.dist(other, stop) < _SAME_SPOT_PX), stop)
        labels.setdefault(spot, []).append(n)
    lettered = zip(ascii_uppercase + ascii_lowercase, plan.anchors, strict=False)
    anchors = [(letter, anchor, pixel(anchor.xy)) for letter, anchor in lettered if anchor.xy]
    marks = {"anchors": anchors, "stops": stops.values(), "labels": labels}
    return {"plan": plan, "side": _SIDE_PX, **marks}
