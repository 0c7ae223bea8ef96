"""Build anchors, which let the cameras alone find an object again. This reads ground truth."""

import functools
import math
from collections.abc import Sequence
from typing import Any

from rpent_nb.planners.flash.disambiguation import Candidate
from rpent_nb.planners.flash.plan import Anchor, Relation
from rpent_nb.planners.flash.recording.contact_inference import SurveyedObjects, is_carried
from rpent_nb.session.session import Session

_SAME_OBJECT_M = 0.02
"""A match within this distance of an object's true position is a match of that object."""
_MIN_LANDMARK_SCORE = 0.55
"""The lowest score at which an object is seen clearly enough to be a landmark."""
_RIVAL_SCORE_SHARE = 0.75
"""Another match is a rival if its score is above this share of the object's own."""
_MIN_SCORE_SHARE = 0.65
"""In a replay, a match needs this share of the score that the object had when recorded."""
_MIN_LEAD_SHARE = 0.4
"""It must also keep this share of the object's lead over the best match that was no rival."""


def _rivals(true_match: Candidate, others: Sequence[Candidate]) -> list[Candidate]:
    return [other for other in others if other["score"] > _RIVAL_SCORE_SHARE * true_match["score"]]


class AnchorBuilder:
    """Builds anchors by examining the past states of an episode.

    Args:
        session: The session that holds the episode. It must have `perception="sim"`.
        start: The number of calls that laid out the scene. No earlier state is examined.

    Attributes:
        survey: Returns the objects' true poses after a number of calls. See `Surveyor`.
    """

    def __init__(self, session: Session, start: int = 0) -> None:
        self._session = session
        self._start = start
        self.survey = functools.cache(self._survey)
        self._memorized = functools.cache(self._memorize)

    def reference_object(self, name: str | None, n: int) -> str | None:
        """Return the object whose initial pose tells where `name` is after `n` calls, if any.

        That is usually the object itself. For a part that starts closed, such as a drawer, it is
        the object that the part belongs to. For an object that was carried, it is what that stands
        on.
        """
        start = self.survey(0, None)
        now = self.survey(n, None)
        for _ in range(len(start)):  # Bounded, in case objects are said to stand on each other.
            if name is None:
                break
            if "part_of" in start[name]:
                return name if start[name]["displaced"] else start[name]["part_of"]
            if not is_carried(name, start, now):
                return name
            name = now[name].get("on")
        return None

    def object_at(self, xy: Sequence[float], z: float | None, within: float) -> str | None:
        """Return the reference object nearest to a point, or None if none is `within` metres of it.

        If `z` is None or 0, distances are measured to the vertical line through `xy`.
        """
        heights = {z} if z else {info["xyz"][2] for info in self.survey(0, None).values()}
        surveys = (self.survey(0, (*xy, height)) for height in sorted(heights))
        distances = (
            (info["distance"], name) for objects in surveys for name, info in objects.items()
        )
        distance, name = min(distances, default=(math.inf, None))
        return self.reference_object(name, 0) if distance < within else None

    def anchors_for(self, name: str, call_counts: Sequence[int]) -> tuple[str, dict[str, Anchor]]:
        """Build the anchor for an object, and the anchor of its landmark if it needs one.

        Args:
            name: The object's name.
            call_counts: The number of calls before each of the plan's steps, up to the object's
                last use.

        Returns:
            The name of the object's anchor, and the anchors by name. A part that is too small to
            find is replaced by the object that it belongs to. There are no anchors if the cameras
            find neither.
        """
        anchors = self._anchors(name, call_counts)
        whole = self.survey(0, None)[name].get("part_of")
        return (name, anchors) if anchors or not whole else self.anchors_for(whole, call_counts)

    def _anchors(self, name: str, call_counts: Sequence[int]) -> dict[str, Anchor]:
        views = ((after, *self._find_matches(name, n)) for after, n in enumerate(call_counts))
        after, true_match, others = next((view for view in views if view[1]), (0, None, []))
        if true_match is None:
            return {}
        rivals = _rivals(true_match, others)
        score = true_match["score"]
        next_best = max((other["score"] for other in others if other not in rivals), default=0)
        least = round(
            max(_MIN_SCORE_SHARE * score, next_best + _MIN_LEAD_SHARE * (score - next_best)), 3
        )
        anchor = self._memorized(name).model_copy(update={"after": after, "least_score": least})
        if not rivals:
            return {name: anchor}
        landmark = self._landmark(name)
        support = self.reference_object(self._support_of(name), 0)
        relation = Relation(
            kind="on" if landmark and landmark == support else "near",
            to=landmark,
            rivals=[rival["xyz"] for rival in rivals],
        )
        found = self._anchors(landmark, [0]) if landmark else {}
        return {name: anchor.model_copy(update={"relation": relation}), **found}

    def _support_of(self, name: str) -> str | None:
        return self.survey(0, None)[name].get("on")

    def _landmark(self, name: str) -> str | None:
        """Return an object's support, or else its nearest neighbour, that is unique and clear."""
        objects = self.survey(0, self._memorized(name).position)
        support = self._support_of(name)
        order = sorted(objects, key=lambda other: (other != support, objects[other]["distance"]))
        for other in dict.fromkeys(self.reference_object(other, 0) for other in order):
            if other is not None and other != name:
                true_match, others = self._find_matches(other, 0)
                if (
                    true_match
                    and true_match["score"] >= _MIN_LANDMARK_SCORE
                    and not _rivals(true_match, others)
                ):
                    return other
        return None

    def _find_matches(self, name: str, n: int) -> tuple[Candidate | None, list[Candidate]]:
        """Locate an object after `n` calls. Return its true match, if any, and the others."""
        anchor = self._memorized(name)
        # Use a neutral name. Under its real one, `locate` would search only its ground-truth mask.
        arguments = {"looks": {"it": anchor.look}, "near": {"it": [*anchor.position, 0]}}
        matches = self._call("locate", n, **arguments)["places"]["it"]
        true_match = next(
            (
                match
                for match in matches
                if math.dist(match["xyz"], anchor.position) < _SAME_OBJECT_M
            ),
            None,
        )
        return true_match, [match for match in matches if match is not true_match]

    def _survey(self, n: int, point: tuple[float, ...] | None) -> SurveyedObjects:
        return self._call("survey", n, xyz=point)["objects"]

    def _memorize(self, name: str) -> Anchor:
        return Anchor(**self._call("memorize", 0, name=name))

    def _call(self, tool: str, n: int, /, **arguments: Any) -> Any:
        return self._session.call(tool, **arguments, step=max(n, self._start)).data
