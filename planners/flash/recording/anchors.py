"""Describe objects so that the cameras alone can find them again. This reads ground truth."""

import functools
import math
from collections.abc import Sequence
from typing import Any

from rpent_nb.planners.flash.disambiguation import Place
from rpent_nb.planners.flash.plan import Anchor, Relation
from rpent_nb.planners.flash.recording.contact_inference import Things, is_carried
from rpent_nb.session.session import Session

_SAME_PLACE = 0.02
_CLEAR = 0.55
"""The score of an object that is in plain sight."""
_LOOKALIKE = 0.75
"""Another place is a rival if its score is above this share of the object's own."""
_FAIR, _MARGIN = 0.65, 0.4
"""An anchor needs this share of its own score, and this share of its lead over any other object."""


def _rivals(own: Place, others: Sequence[Place]) -> list[Place]:
    return [other for other in others if other["score"] > _LOOKALIKE * own["score"]]


class AnchorBuilder:
    """Looks back over an episode.

    Args:
        session: It holds the episode, and has `perception="sim"`.
        start: The number of calls that laid the scene out. Nothing earlier is looked at.
    """

    def __init__(self, session: Session, start: int = 0) -> None:
        self._session, self._start = session, start
        self.survey = functools.cache(self._survey)
        self._memorized = functools.cache(self._memorize)

    def stand_in(self, name: str | None, n: int) -> str | None:
        """The object whose first sight says where another is after `n` calls.

        That is a shut part's whole, and for something that was carried, what it stands on.
        """
        start, now = self.survey(0, None), self.survey(n, None)
        for _ in start:
            if name is None:
                break
            if "part_of" in start[name]:
                return name if start[name]["displaced"] else start[name]["part_of"]
            if not is_carried(name, start, now):
                return name
            name = now[name].get("on")
        return None

    def object_at(self, xy: Sequence[float], z: float | None, within: float) -> str | None:
        """The object nearest to a point or, with no height, to the vertical line through it."""
        heights = {z} if z else {thing["xyz"][2] for thing in self.survey(0, None).values()}
        surveys = (self.survey(0, (*xy, height)) for height in sorted(heights))
        gaps = ((one["distance"], name) for things in surveys for name, one in things.items())
        distance, name = min(gaps, default=(math.inf, None))
        return self.stand_in(name, 0) if distance < within else None

    def anchors_for(self, name: str, moments: Sequence[int]) -> tuple[str, dict[str, Anchor]]:
        """The anchor that stands for an object, by name, with that of any landmark.

        A part that is too small to find gives way to its whole. There are no anchors if the cameras
        find neither.

        Args:
            name: The object.
            moments: The call counts at which the plan's steps begin, up to its last use.
        """
        anchors, whole = self._anchors(name, moments), self.survey(0, None)[name].get("part_of")
        return (name, anchors) if anchors or not whole else self.anchors_for(whole, moments)

    def _anchors(self, name: str, moments: Sequence[int]) -> dict[str, Anchor]:
        sights = ((after, *self._sight(name, n)) for after, n in enumerate(moments))
        after, own, others = next((sight for sight in sights if sight[1]), (0, None, []))
        if own is None:
            return {}
        rivals, score = _rivals(own, others), own["score"]
        next_best = max((other["score"] for other in others if other not in rivals), default=0)
        least = round(max(_FAIR * score, next_best + _MARGIN * (score - next_best)), 3)
        anchor = self._memorized(name).model_copy(update={"after": after, "least_score": least})
        if not rivals:
            return {name: anchor}
        landmark, support = self._landmark(name), self.stand_in(self._on(name), 0)
        relation = Relation(
            kind="on" if landmark and landmark == support else "near",
            to=landmark,
            rivals=[rival["xyz"] for rival in rivals],
        )
        found = self._anchors(landmark, [0]) if landmark else {}
        return {name: anchor.model_copy(update={"relation": relation}), **found}

    def _on(self, name: str) -> str | None:
        return self.survey(0, None)[name].get("on")

    def _landmark(self, name: str) -> str | None:
        """What it stands on, or else the nearest object, that is one of a kind and easy to see."""
        things, support = self.survey(0, self._memorized(name).position), self._on(name)
        order = sorted(things, key=lambda other: (other != support, things[other]["distance"]))
        for other in dict.fromkeys(self.stand_in(other, 0) for other in order):
            if other is not None and other != name:
                own, others = self._sight(other, 0)
                if own and own["score"] >= _CLEAR and not _rivals(own, others):
                    return other
        return None

    def _sight(self, name: str, n: int) -> tuple[Place | None, list[Place]]:
        """The place where the cameras find an object, and the others where its look fits."""
        anchor = self._memorized(name)
        # Under its own name, it would be sought in the simulator's mask alone.
        sought = {"looks": {"it": anchor.look}, "near": {"it": [*anchor.position, 0]}}
        places = self._call("locate", n, **sought)["places"]["it"]
        own = next((p for p in places if math.dist(p["xyz"], anchor.position) < _SAME_PLACE), None)
        return own, [place for place in places if place is not own]

    def _survey(self, n: int, point: tuple[float, ...] | None) -> Things:
        return self._call("survey", n, xyz=point)["objects"]

    def _memorize(self, name: str) -> Anchor:
        return Anchor(**self._call("memorize", 0, name=name))

    def _call(self, tool: str, n: int, /, **arguments: Any) -> Any:
        return self._session.call(tool, **arguments, step=max(n, self._start)).data
