"""Tools that locate objects with the simulator's own masks: `--perception sim`."""

import re
from collections.abc import Iterator
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from rpent_nb.errors import ToolError
from rpent_nb.robots.arm_tools import CameraName, Pair, Step
from rpent_nb.robots.shape import Shape, measure
from rpent_nb.robots.view_tools import LookingTools
from rpent_nb.tools import Number, Reply, tool

_MIN_PIXELS = 4
_FILLERS = {"a", "an", "of", "the"}
_PART_NAMES = {"drawer": "cabinet", "knob": "button", "door": "microdoorroot"}


class Segment(Shape):
    """An object that was found. `box` is its first row, first column, last row and last column."""

    found: bool = True
    name: str
    score: Number
    box: list[int]
    also_matching: list[str] | None = None


class NotFound(Reply):
    found: bool = False
    visible: list[str]


class Sighting(Reply):
    name: str
    top_center: list[Number]
    box: list[int]


class Sightings(Reply):
    objects: list[Sighting]


def _words(text: str) -> set[str]:
    words = {word.removesuffix("s") for word in re.findall(r"[^\W_]+", text.lower())}
    return {_PART_NAMES.get(word, word) for word in words - _FILLERS if word}


def match(prompt: str, name: str) -> float:
    """How well a phrase names an object, from 0 to 1. A full name matches only itself."""
    if re.fullmatch(r"\w+_\d+\w*", prompt.strip()):
        return float(prompt.strip().lower() == name)
    asked, own = _words(prompt), _words(name)
    if not any(word.isdigit() for word in asked):
        own = {word for word in own if not word.isdigit()}
    shared = asked & own
    if all(word.isdigit() for word in shared):
        return 0.0
    return 2 * len(shared) / (len(asked) + len(own))


class MaskTools(LookingTools):
    """Positions still come from depth; only the masks and the names are ground truth."""

    @tool(privileged=True)
    def segment(
        self,
        prompt: Annotated[str, Field(min_length=1, max_length=200)] | None = None,
        point: Pair | None = None,
        camera: CameraName = "agentview",
        step: Step = -1,
        min_score: Annotated[float, Field(ge=0, le=1)] = 0.2,
    ) -> Segment | NotFound:
        """Find one object, by name or by a pixel on it, and measure its visible part.

        You get its bounds, and the centre, size and heading of its highest 1.5 cm. Check the name
        in the result: only names are matched, not places or looks.

        Args:
            prompt: A few words, such as "black bowl", or a full name from list_objects.
            point: The row and column of a pixel on the object.
            camera: The image to search.
            step: Use the image from after this many calls; -1 is now.
            min_score: The weakest match to accept.
        """
        if (prompt is None) == (point is None):
            raise ToolError("segment takes either prompt or point.")
        if point:
            self.check_pixels(row=point[0], col=point[1])
        masks = dict(self._masks(step, camera))
        scores = {
            name: float(mask[point[0], point[1]]) if point else match(prompt or "", name)
            for name, mask in masks.items()
        }
        # Of equal matches the smallest wins for a pixel (a part), the largest for a phrase.
        ranked = sorted(
            (name for name, score in scores.items() if score > 0 and score >= min_score),
            key=lambda name: (-scores[name], masks[name].sum() * (1 if point else -1)),
        )
        if not ranked:
            return NotFound(visible=list(masks))
        name, mask = ranked[0], masks[ranked[0]]
        shape = measure(self.points_at(step, camera, *np.nonzero(mask)))
        return Segment(
            name=name,
            score=scores[name],
            box=_box(mask),
            also_matching=ranked[1:] or None,
            **dict(shape),
        )

    @tool(privileged=True)
    def list_objects(self, camera: CameraName = "agentview", step: Step = -1) -> Sightings:
        """Name every visible object and movable part, with the centre of its top and its pixel box.

        Args:
            camera: The image to search.
            step: Use the image from after this many calls; -1 is now.
        """
        points = self.world_points(step, camera)
        return Sightings(
            objects=[
                Sighting(name=name, top_center=measure(points[mask]).top_center, box=_box(mask))
                for name, mask in self._masks(step, camera)
            ]
        )

    def _masks(self, step: int, camera: str) -> Iterator[tuple[str, NDArray[np.bool_]]]:
        bodies, _ = self.simulator.bodies(self.state(step), camera, self.context.options.image_side)
        for name, own in self.simulator.scene.objects.items():
            mask = np.isin(bodies, own)
            if mask.sum() >= _MIN_PIXELS:
                yield name, mask


def _box(mask: NDArray[np.bool_]) -> list[int]:
    rows, cols = np.nonzero(mask)
    return [int(rows.min()), int(cols.min()), int(rows.max()), int(cols.max())]
