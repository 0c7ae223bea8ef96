"""Read a robosuite task's goal as the clauses that the oracle plans with."""

import math

import numpy as np

from rpent_nb.env.oracle import OracleQuery
from rpent_nb.robots.mujoco_sim.goal_predicates import (
    Condition,
    JointsBetween,
    Touching,
    Within,
)
from rpent_nb.robots.mujoco_sim.placement_sampler import SampledRules
from rpent_nb.robots.privileged.oracle.mujoco_facts import MujocoFacts
from rpent_nb.robots.privileged.oracle.situation import GoalClause, LiftClause, PlaceClause
from rpent_nb.robots.privileged.oracle.targets import RegionTarget
from rpent_nb.robots.robosuite.goal_clauses import flatten

_CENTRED_M = 0.005  # A fixture this near the middle of a goal's box is what the box is about.


def read_situation(query: OracleQuery) -> tuple[list[GoalClause], MujocoFacts]:
    """Return the goal's clauses and the facts about the scene, as they are now."""
    facts = MujocoFacts(query.episode)
    rules = facts.scene.rules
    assert isinstance(rules, SampledRules)
    if isinstance(rules.goal, JointsBetween):
        return list(facts.joint_clauses(rules.goal)), facts
    return [_object_clause(facts, rules.goal)], facts


def _object_clause(facts: MujocoFacts, goal: Condition) -> GoalClause:
    """Return the clause of a goal that keeps one object within a box, which may be unbounded."""
    parts = list(flatten(goal))
    box = next(part for part in parts if isinstance(part, Within))
    item, holds = facts.name_of(box.body), goal.holds(facts.data)
    if touching := next((part for part in parts if isinstance(part, Touching)), None):
        base = facts.name_of(facts.scene.model.geom_bodyid[min(touching.those)])
        return PlaceClause(f"On({item}, {base})", holds, item, facts.support(base), base)
    if math.isinf(box.high[2]):
        return LiftClause(f"Up({item})", holds, item)
    low = np.maximum(box.low, [-math.inf, -math.inf, facts.scene.surface_z])
    centre = (low + box.high) / 2
    for name in facts.scene.objects:
        if name not in facts.loose and math.dist(facts.centre(name)[:2], centre[:2]) < _CENTRED_M:
            return PlaceClause(f"Over({item}, {name})", holds, item, facts.support(name), name)
    region = RegionTarget(facts.fixed_bodies(), centre, np.eye(3), box.high - centre, is_flat=False)
    return PlaceClause(f"In({item}, its compartment)", holds, item, region)
