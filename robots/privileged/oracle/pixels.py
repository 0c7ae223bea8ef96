"""Choose an image that shows a target, and draw a pixel from the inner part of its mask."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rpent_nb.env.oracle import OracleQuery
from rpent_nb.robots.perception.view import Pixels
from rpent_nb.robots.privileged.base import GroundTruthMasks
from rpent_nb.robots.privileged.oracle.targets import LabelledView, PixelTarget, edge_distance

_INNER_SHARE = 0.5  # Of the greatest distance from a mask's edge.
_LEAST_AREA_M2 = 1.5e-4  # Less than this is too little to point at.
_LEAST_INRADIUS_M = 0.003  # So is a strip that is less than twice this wide.
_ENOUGH_SHARE = 0.7  # A later image is preferred if it shows this much of what the best one does.
_MOST_EARLIER_IMAGES = 2
_NOW = -1


def inner_part(mask: Pixels) -> Pixels:
    """Return a mask's pixels that are at least half as far from its edge as the farthest one."""
    distance = edge_distance(mask)
    return mask & (distance >= _INNER_SHARE * distance.max())


def choose_pixel(
    query: OracleQuery, target: PixelTarget, is_unmoved: Callable[[Sequence[int], int], bool]
) -> dict[str, Any] | None:
    """Return the `point`, `camera` and `step` of a random pixel well inside a target.

    Each camera is tried in turn: now, or earlier if much more of the target showed then.
    The draw depends only on the seed and the number of calls.

    Args:
        query: The episode.
        target: What to point at.
        is_unmoved: Says whether some bodies are where they were after a number of calls.

    Returns:
        A pointing tool's arguments, without those that have their default. None if no camera
        shows the target.
    """
    episode = query.episode
    cameras = [name for name, spec in episode.spec.cameras.items() if spec.has_depth]
    earlier = [step for step in _distinct_steps(query) if is_unmoved(target.bodies, step)]
    if len(earlier) > _MOST_EARLIER_IMAGES:  # The earliest is kept: the arm starts out of the way.
        earlier = [*earlier[: _MOST_EARLIER_IMAGES - 1], earlier[-1]]
    steps = [_NOW, *earlier]
    for camera in cameras:
        if found := _best_mask(target, steps, functools.partial(_view, query, camera)):
            step, mask = found
            random = np.random.default_rng([query.seed, len(episode.branch)])
            arguments: dict[str, Any] = {
                "point": random.choice(np.argwhere(inner_part(mask))).tolist()
            }
            if camera != next(iter(episode.spec.cameras)):
                arguments["camera"] = camera
            if step != _NOW:
                arguments["step"] = step
            return arguments
    return None


def _distinct_steps(query: OracleQuery) -> list[int]:
    """Return the numbers of calls after which the next call moved something, latest first."""
    branch = query.episode.branch
    return [step for step in reversed(range(len(branch))) if branch[step].moved]


def _view(query: OracleQuery, camera: str, step: int) -> LabelledView:
    simulator: GroundTruthMasks = query.episode.simulator
    bodies, depth = simulator.segmentation(query.episode.state(step), camera, query.image_side)
    calibration = query.episode.images(step, query.image_side).calibration(camera)
    return LabelledView(bodies, depth, calibration)


def _best_mask(
    target: PixelTarget, steps: Sequence[int], view_at: Callable[[int], LabelledView]
) -> tuple[int, Pixels] | None:
    """Return the best of a target's masks that shows enough, and the first step that shows it."""
    views = [view_at(step) for step in steps]
    for masks in zip(*map(target.masks, views), strict=True):
        areas = [view.area(mask) for view, mask in zip(views, masks, strict=True)]
        enough = max(_LEAST_AREA_M2, _ENOUGH_SHARE * max(areas))
        for step, view, mask, area in zip(steps, views, masks, areas, strict=True):
            if area >= enough and view.inradius(mask) >= _LEAST_INRADIUS_M:
                return step, mask
    return None
