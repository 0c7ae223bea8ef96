"""Lay a plan out on a map, with the axes of the `agentview` image: +x down and +y to the right."""

import math
from string import ascii_lowercase, ascii_uppercase
from typing import Any

import numpy as np

from rpent_nb.session.flash_plans import PlanSummary

_SIDE, _MARGIN, _LEAST_SPAN = 280, 36, 0.3
_SAME_SPOT = 14


def layout(plan: PlanSummary) -> dict[str, Any]:
    """The values of `plan.html`."""
    known = np.array([mark.xy for mark in (*plan.anchors, *plan.steps) if mark.xy] or [(0, 0)])
    middle = (known.min(axis=0) + known.max(axis=0)) / 2
    scale = (_SIDE - 2 * _MARGIN) / max(np.ptp(known, axis=0).max(), _LEAST_SPAN)

    def pixel(xy: tuple[float, float]) -> tuple[int, int]:
        down, right = _SIDE / 2 + scale * (xy - middle)
        return round(right), round(down)

    stops = {n: pixel(step.xy) for n, step in enumerate(plan.steps, 1) if step.xy}
    labels: dict[tuple[int, int], list[int]] = {}
    for n, stop in stops.items():
        spot = next((other for other in labels if math.dist(other, stop) < _SAME_SPOT), stop)
        labels.setdefault(spot, []).append(n)
    lettered = zip(ascii_uppercase + ascii_lowercase, plan.anchors, strict=False)
    anchors = [(letter, anchor, pixel(anchor.xy)) for letter, anchor in lettered if anchor.xy]
    marks = {"anchors": anchors, "stops": stops.values(), "labels": labels}
    return {"plan": plan, "side": _SIDE, **marks}
