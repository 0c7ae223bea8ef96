"""Read a stub task's goal and scene for the oracle. It has no drawers, and ignores stacks."""

from collections.abc import Sequence

import numpy as np

from rpent_nb._util.arrays import Floats
from rpent_nb.env.oracle import OracleQuery
from rpent_nb.robots.arm.end_effector import axis_rotation
from rpent_nb.robots.privileged.oracle.situation import (
    GoalClause,
    JointMove,
    LiftClause,
    PlaceClause,
)
from rpent_nb.robots.privileged.oracle.targets import BodyTarget, PixelTarget, RegionTarget
from rpent_nb.testing.stub import world
from rpent_nb.testing.stub.world import StubData
from rpent_nb.tools.context import EpisodeAccess

_NAMES = [item.name for item in world.OBJECTS]
_FLOOR_BODY = -1
_ASIDE_SPOTS_M = np.array([(x, y, 0) for x in (-0.25, -0.1, 0.05) for y in (-0.2, -0.1, 0, 0.1)])
_ASIDE_HALF_SIZE_M = np.full(3, 0.02)


class StubFacts:
    """The `SceneFacts` of a `StubEnv`."""

    def __init__(self, episode: EpisodeAccess) -> None:
        self._episode = episode
        self._poses = self._poses_after(-1)
        held = int(episode.simulator.data.held[0])
        self.held = _NAMES[held] if held >= 0 else None

    def item(self, name: str) -> PixelTarget:
        index = _NAMES.index(name)
        return BodyTarget([index], self._poses[index, :3])

    def access_to(self, name: str) -> Sequence[JointMove]:
        return ()

    def load_on(self, name: str) -> Sequence[str]:
        return ()

    def free_spot(self, name: str, avoid: Sequence[PixelTarget]) -> PixelTarget:
        others = np.delete(self._poses[:, :2], _NAMES.index(name), axis=0)
        room = np.linalg.norm(_ASIDE_SPOTS_M[:, None, :2] - others, axis=2).min(axis=1)
        spot = _ASIDE_SPOTS_M[room.argmax()]
        return RegionTarget([_FLOOR_BODY], spot, np.eye(3), _ASIDE_HALF_SIZE_M, is_flat=True)

    def is_unmoved(self, bodies: Sequence[int], step: int) -> bool:
        objects = [body for body in bodies if body != _FLOOR_BODY]
        return np.array_equal(self._poses_after(step)[objects], self._poses[objects])

    def _poses_after(self, step: int) -> Floats:
        return StubData(len(self._episode.spec.arms), self._episode.state(step)).objects


def read_situation(query: OracleQuery) -> tuple[list[GoalClause], StubFacts]:
    """Return the goal's one clause and the facts about the scene, as they are now."""
    model, data = query.episode.simulator.model, query.episode.simulator.data
    index = query.task.index
    item, basket = _NAMES[index], _NAMES[world.BASKET]
    facts = StubFacts(query.episode)
    if query.task.suite == "stub_lift":
        return [LiftClause(f"Up({item})", world.is_lifted(model, data, index), item)], facts
    pose = data.objects[world.BASKET].copy()
    size = model.geom_size[world.BASKET]
    inside = RegionTarget([world.BASKET], pose[:3], axis_rotation(2, pose[3]), size, is_flat=False)
    holds = world.is_in_basket(model, data, index)
    return [PlaceClause(f"In({item}, {basket})", holds, item, inside, basket)], facts
