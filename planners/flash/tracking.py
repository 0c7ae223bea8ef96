"""`AnchorTracker`: finds a plan's anchors with the `locate` tool, and keeps their poses."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rpent_nb.planners.flash.disambiguation import (
    AnchorPose,
    Candidate,
    best_scoring,
    match_by_relation,
    nearest,
)
from rpent_nb.planners.flash.plan import Anchor
from rpent_nb.planners.flash.tool_client import ToolClient

_SAME_OBJECT_M = 0.03
"""Two matches that are further apart than this are taken for different objects."""


class AnchorTracker:
    """What the cameras have found out so far about a plan's anchors.

    Attributes:
        poses: The pose of each anchor that has been found.
        missing: For each other anchor, a sentence that says why. It is empty until one is sought.
    """

    def __init__(self, anchors: Mapping[str, Anchor], client: ToolClient) -> None:
        self._anchors = anchors
        self._client = client
        self._matches: dict[str, Candidate] = {}
        self._rivals: dict[str, list[Candidate]] = {}
        self.poses: dict[str, AnchorPose] = {}
        self.missing = dict.fromkeys(anchors, "")

    def find(self, names: Iterable[str]) -> None:
        """Search for anchors that are still missing, and update `poses` and `missing`."""
        matches = self._locate({name: [*self._anchors[name].position, 0] for name in names})
        # Landmarks have no relation, so they are resolved before the anchors that depend on them.
        for name in sorted(matches, key=lambda name: self._anchors[name].relation is not None):
            anchor = self._anchors[name]
            reason = "nothing in view looks like it"
            if (relation := anchor.relation) is None or not matches[name]:
                match = nearest(matches[name], anchor.position)
            elif relation.to is None:
                match = match_by_relation(anchor, matches[name], (0, 0, 0), (0, 0, 0))
                reason = "what looks like it stands where another of its kind did"
            elif relation.to in self.poses:
                then = self._anchors[relation.to].position
                now = self.poses[relation.to].position
                match = match_by_relation(anchor, matches[name], then, now)
                reason = f"nothing that looks like it is {relation.kind} {relation.to}"
            else:
                match = None
                reason = f"it is the one {relation.kind} {relation.to}, which is missing"
            if match is None:
                self.missing[name] = f"The anchor {name} was not found: {reason}."
            else:
                self._set_match(name, match)
                self._rivals[name] = [
                    other for other in best_scoring(matches[name]) if other is not match
                ]

    def refine(self, name: str) -> None:
        """Correct an anchor's pose with the wrist camera, if that sees the object."""
        known = self._matches[name]
        matches = self._locate({name: self._last_pose(name)}, search=False, camera="wrist")[name]
        if matches and math.dist(matches[0]["xyz"], known["xyz"]) < _SAME_OBJECT_M:
            self._set_match(name, matches[0])

    def find_again(self, name: str, near: Sequence[float]) -> bool:
        """Search for an anchor that may have been moved, and return whether it was found.

        Matches at its lookalikes' positions are ignored. Of the rest, the closest to `near` wins.
        """
        matches = [
            match
            for match in self._locate({name: self._last_pose(name)})[name]
            if all(
                math.dist(match["xyz"], rival["xyz"]) > _SAME_OBJECT_M
                for rival in self._rivals[name]
            )
        ]
        if match := nearest(matches, near):
            self._set_match(name, match)
        return match is not None

    def _last_pose(self, name: str) -> list[float]:
        return [*self._matches[name]["xyz"], self._matches[name]["turn"]]

    def _locate(
        self, near: Mapping[str, list[float]], **arguments: Any
    ) -> dict[str, list[Candidate]]:
        """Return each anchor's good-enough matches, given its expected `[x, y, z, rotation]`."""
        if not near:
            return {}
        templates = {name: self._anchors[name].look for name in near}
        found = self._client("locate", looks=templates, near=near, **arguments)["places"]
        return {
            name: [match for match in matches if match["score"] >= self._anchors[name].least_score]
            for name, matches in found.items()
        }

    def _set_match(self, name: str, match: Candidate) -> None:
        self._matches[name] = match
        self.poses[name] = AnchorPose(
            tuple(match["xyz"]), self._anchors[name].least_rotation(match["turn"])
        )
        self.missing.pop(name, None)
