"""Keep track of where a plan's anchors are, through `locate`."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rpent_nb.planners.flash.disambiguation import Place, Pose, likely, nearest, related
from rpent_nb.planners.flash.plan import Anchor
from rpent_nb.planners.flash.tool_client import ToolClient

_CORRECTION = 0.03
"""A close look that disagrees by more than this is of something else."""


class Tracker:
    """What the cameras have said so far.

    Attributes:
        poses: Those of the anchors that have been found.
        missing: For each of the others, why not.
    """

    def __init__(self, anchors: Mapping[str, Anchor], call: ToolClient) -> None:
        self._anchors, self._call = anchors, call
        self._places: dict[str, Place] = {}
        self._rivals: dict[str, list[Place]] = {}
        self.poses: dict[str, Pose] = {}
        self.missing = dict.fromkeys(anchors, "")

    def find(self, names: Iterable[str]) -> None:
        """Look for anchors that are yet to be found."""
        places = self._locate({name: [*self._anchors[name].position, 0] for name in names})
        for name in sorted(places, key=lambda name: self._anchors[name].relation is not None):
            anchor, why = self._anchors[name], "nothing in view looks like it"
            if (relation := anchor.relation) is None or not places[name]:
                place = nearest(places[name], anchor.position)
            elif relation.to is None:
                place = related(anchor, places[name], (0, 0, 0), (0, 0, 0))
                why = "what looks like it stands where another of its kind did"
            elif relation.to in self.poses:
                then, now = self._anchors[relation.to].position, self.poses[relation.to].position
                place = related(anchor, places[name], then, now)
                why = f"nothing that looks like it is {relation.kind} {relation.to}"
            else:
                place, why = None, f"it is the one {relation.kind} {relation.to}, which is missing"
            if place is None:
                self.missing[name] = f"The anchor {name} was not found: {why}."
            else:
                self._note(name, place)
                self._rivals[name] = [other for other in likely(places[name]) if other is not place]

    def refine(self, name: str) -> None:
        """Correct a pose from the wrist camera, if that sees the object."""
        known = self._places[name]
        places = self._locate({name: self._near(name)}, search=False, camera="wrist")[name]
        if places and math.dist(places[0]["xyz"], known["xyz"]) < _CORRECTION:
            self._note(name, places[0])

    def find_again(self, name: str, near: Sequence[float]) -> bool:
        """Look for an object that may have been moved, and say whether it was found."""
        places = [
            place
            for place in self._locate({name: self._near(name)})[name]
            if all(math.dist(place["xyz"], r["xyz"]) > _CORRECTION for r in self._rivals[name])
        ]
        if place := nearest(places, near):
            self._note(name, place)
        return place is not None

    def _near(self, name: str) -> list[float]:
        return [*self._places[name]["xyz"], self._places[name]["turn"]]

    def _locate(self, near: Mapping[str, list[float]], **more: Any) -> dict[str, list[Place]]:
        looks = {name: self._anchors[name].look for name in near}
        found = self._call("locate", looks=looks, near=near, **more)["places"] if looks else {}
        return {
            name: [place for place in places if place["score"] >= self._anchors[name].least_score]
            for name, places in found.items()
        }

    def _note(self, name: str, place: Place) -> None:
        self._places[name] = place
        self.poses[name] = Pose(tuple(place["xyz"]), self._anchors[name].least_turn(place["turn"]))
        self.missing.pop(name, None)
