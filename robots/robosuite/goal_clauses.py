"""Read a robosuite task's goal as the one clause that a diagnosis follows."""

import math
from collections.abc import Iterator

import numpy as np

from rpent_nb.env.inspector import Clause
from rpent_nb.robots.mujoco_sim.goal_predicates import (
    All,
    Condition,
    JointsBetween,
    Touching,
    Within,
)
from rpent_nb.robots.mujoco_sim.placement_sampler import SampledRules
from rpent_nb.robots.privileged.inspector import ClauseTest, SceneObjects


def clause_tests(objects: SceneObjects) -> list[ClauseTest]:
    """Return the goal's test. A goal about an object keeps it in a box, which may be unbounded."""
    scene = objects.scene
    assert isinstance(scene.rules, SampledRules)
    goal = scene.rules.goal
    if isinstance(goal, JointsBetween):
        return [objects.joint_test(goal)]
    parts = list(flatten(goal))
    box = next(part for part in parts if isinstance(part, Within))
    item = objects.name_of(box.body)
    if touching := next((part for part in parts if isinstance(part, Touching)), None):
        body = int(scene.model.geom_bodyid[min(touching.those)])
        base = objects.name_of(body)
        clause = Clause(f"On({item}, {base}), let go", "place", (item,), base, base)
        return [ClauseTest(clause, goal.holds, lambda data: data.xpos[body])]
    if math.isinf(box.high[2]):
        return [ClauseTest(Clause(f"Up({item})", "lift", (item,)), goal.holds)]
    centre = (np.maximum(box.low, [-math.inf, -math.inf, scene.surface_z]) + box.high) / 2
    clause = Clause(f"At({item}, its place), with the hand away", "place", (item,), "its place")
    return [ClauseTest(clause, goal.holds, lambda _: centre)]


def flatten(condition: Condition) -> Iterator[Condition]:
    """Yield the conditions that must all hold for a condition to hold."""
    if isinstance(condition, All):
        for part in condition.parts:
            yield from flatten(part)
    else:
        yield condition
