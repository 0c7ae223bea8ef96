"""Tools that locate objects with the simulator's own masks: `--perception sim`."""

import re

import numpy as np

from rpent_nb.errors import pluralize
from rpent_nb.robots.perception.shape import SurfaceStats, measure
from rpent_nb.robots.perception.view import CameraView, Pixels
from rpent_nb.robots.privileged.base import GroundTruthMasks
from rpent_nb.robots.tools.base import CameraName, Pair, Step
from rpent_nb.robots.tools.rpent_arguments import blank_prompt_as_none
from rpent_nb.robots.tools.segmentation_base import (
    MinScore,
    Prompt,
    Segment,
    SegmentationToolBase,
    box_of,
)
from rpent_nb.tools.definition import Number, ToolOutput, tool_method

_MIN_PIXELS = 4  # An object that covers fewer pixels counts as not visible.
_STOP_WORDS = {"a", "an", "of", "the"}
_PART_NAMES = {"drawer": "cabinet", "knob": "button", "door": "microdoorroot"}
"""Everyday words for parts, mapped to the words in the scenes' body names."""


class NamedSegment(Segment):
    """The output of the ground-truth `segment`: a segment, its name, and the other matches."""

    name: str
    also_matching: list[str] | None = None

    def summary_line(self) -> str:
        return f"found {self.name}"


class NameNotFound(ToolOutput):
    """The output of the ground-truth `segment` when nothing matches: the visible names."""

    found: bool = False
    visible: list[str]

    def summary_line(self) -> str:
        return "not found"


class Sighting(ToolOutput):
    """One visible object or part: its name, the centre of its top, and its pixel box."""

    name: str
    top_center: list[Number]
    box: list[int]


class Sightings(ToolOutput):
    """The output of the ground-truth `list_objects`."""

    objects: list[Sighting]

    def summary_line(self) -> str:
        return pluralize(len(self.objects), "object")


def _keywords(text: str) -> set[str]:
    words = {word.removesuffix("s") for word in re.findall(r"[^\W_]+", text.lower())}
    return {_PART_NAMES.get(word, word) for word in words - _STOP_WORDS if word}


def match(prompt: str, name: str) -> float:
    """Score how well a prompt matches an object's name, from 0 to 1, by their shared words.

    A prompt that is a full name, such as `bowl_1`, matches only that name.
    """
    if re.fullmatch(r"\w+_\d+\w*", prompt.strip()):
        return float(prompt.strip().lower() == name)
    prompt_words, name_words = _keywords(prompt), _keywords(name)
    if not any(word.isdigit() for word in prompt_words):
        name_words = {word for word in name_words if not word.isdigit()}
    shared = prompt_words & name_words
    if all(word.isdigit() for word in shared):
        return 0.0
    return 2 * len(shared) / (len(prompt_words) + len(name_words))


class GroundTruthSegmentationTools(SegmentationToolBase):
    """Segmentation with ground-truth masks and names. Positions still come from depth."""

    @tool_method(privileged=True, translate=blank_prompt_as_none)
    def segment(
        self,
        prompt: Prompt | None = None,
        point: Pair | None = None,
        camera: CameraName = "agentview",
        step: Step = -1,
        min_score: MinScore = 0.2,
    ) -> NamedSegment | NameNotFound:
        """Find one object, by name or by a pixel on it, and measure its visible part.

        You get its bounds, and the centre, size and heading of its highest 1.5 cm. Check the name
        in the result: only names are matched, not places or looks.

        Args:
            prompt: A few words, such as "black bowl", or an object's full name.
            point: The row and column of a pixel on the object.
            camera: The image to search.
            step: Use the image from after this many calls; -1 is now.
            min_score: The weakest match to accept.
        """
        self.check_query(camera, prompt, point)
        masks, view = self._masks(step, camera)
        scores = {
            name: float(mask[point[0], point[1]]) if point else match(prompt or "", name)
            for name, mask in masks.items()
        }
        # Ties go to the smallest mask for a pixel (a part), and the largest for a prompt.
        ranked = sorted(
            (name for name, score in scores.items() if score > 0 and score >= min_score),
            key=lambda name: (-scores[name], masks[name].sum() * (1 if point else -1)),
        )
        if not ranked:
            return NameNotFound(visible=list(masks))
        name, mask = ranked[0], masks[ranked[0]]
        return NamedSegment(
            name=name,
            score=scores[name],
            box=box_of(mask),
            also_matching=ranked[1:] or None,
            **dict(_measure(view, mask)),
        )

    @tool_method(privileged=True)
    def list_objects(self, camera: CameraName = "agentview", step: Step = -1) -> Sightings:
        """Name every visible object and movable part, with the centre of its top and its pixel box.

        Args:
            camera: The image to search.
            step: Use the image from after this many calls; -1 is now.
        """
        masks, view = self._masks(step, camera)
        return Sightings(
            objects=[
                Sighting(name=name, top_center=_measure(view, mask).top_center, box=box_of(mask))
                for name, mask in masks.items()
            ]
        )

    def _masks(self, step: int, camera: str) -> tuple[dict[str, Pixels], CameraView]:
        simulator: GroundTruthMasks = self.simulator
        images = self.images(step)
        bodies, depth = simulator.segmentation(self.state(step), camera, images.size)
        masks = {
            name: np.isin(bodies, body_ids) for name, body_ids in simulator.object_bodies.items()
        }
        depth = images.as_sensed(depth, camera)
        view = CameraView(None, depth, images.calibration(camera), self.selected_arm.spec.surface_z)
        return {name: mask for name, mask in masks.items() if mask.sum() >= _MIN_PIXELS}, view


def _measure(view: CameraView, mask: Pixels) -> SurfaceStats:
    rows, cols = np.nonzero(mask)
    return measure(view.camera.back_project(rows, cols, view.depth))
