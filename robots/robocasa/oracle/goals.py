"""Choose the oracle's next act from a kitchen's goal and its present state."""

from dataclasses import replace

import mujoco
import numpy as np

from rpent_nb.robots.arm.end_effector import EMPTY_OPENING_M
from rpent_nb.robots.arm.omron import backed_up
from rpent_nb.robots.planning.poses import UP, backed_off, shifted
from rpent_nb.robots.robocasa.env import KitchenEnv
from rpent_nb.robots.robocasa.oracle import calls
from rpent_nb.robots.robocasa.oracle.joints import move_part
from rpent_nb.robots.robocasa.oracle.parts import HandledPart
from rpent_nb.robots.robocasa.oracle.rehearsal import Rehearsal
from rpent_nb.robots.robocasa.oracle.routes import find_route
from rpent_nb.robots.robocasa.oracle.transfers import pick_up, put_down
from rpent_nb.robots.robocasa.outline import KitchenGoal

_ATTEMPTS = 6  # For each drawer or door, or for the object.
_DONE_SHARES = {"open": 0.04, "shut": 0.004}  # A part this near to its goal is left alone.
_DOOR_OPEN_SHARE = 0.97  # A door is opened this far, to stay clear of its stop.
_HELD_M = 0.25  # An object whose centre is further from the closed fingers is not in them.
_AWAY_M = 0.22  # With the way out of the release, this is over the 0.25 m that tasks ask for.
_SETTLING_STEPS = 10


def solve(env: KitchenEnv, task: str) -> calls.Calls:
    """Yield the calls that should solve a kitchen's task, and return why not if they run out."""
    goal = env.outline.goal
    if goal is None or not (goal.container or goal.fixture):
        return f"The oracle knows drawers, doors and pick-and-place, and not {task}."
    return (yield from _transfer(env, goal) if goal.kind == "place" else _move_parts(env, goal))


def _move_parts(env: KitchenEnv, goal: KitchenGoal) -> calls.Calls:
    problems = {}
    for _ in range(_ATTEMPTS):
        for joint in goal.joints:
            part = HandledPart(env, joint, goal.travel)
            end = part.fully_open if goal.kind == "open" else 0.0
            end *= 1 if part.is_slide else _DOOR_OPEN_SHARE
            if abs((end - part.position) / part.fully_open) > _DONE_SHARES[goal.kind]:
                problems[joint] = yield from move_part(env, part, end, goal.kind)
        if problems and all(problems.values()):
            break
    return next(filter(None, problems.values()), None)


def _transfer(env: KitchenEnv, goal: KitchenGoal) -> calls.Calls:
    for _ in range(_ATTEMPTS):
        if not _is_held(env, goal) and (problem := (yield from pick_up(env, goal))):
            return problem
        if _is_held(env, goal):
            if problem := (yield from put_down(env, goal)):
                return problem
            if not _is_held(env, goal):
                yield from _withdraw(env)
    return None


def _is_held(env: KitchenEnv, goal: KitchenGoal) -> bool:
    mujoco.mj_comPos(env.scene.model, env.data)
    hand = env.arm("arm").end_effector()
    centre = env.data.subtree_com[env.scene.objects[str(goal.item)][0]]
    is_near = np.linalg.norm(centre - hand.position) < _HELD_M
    return bool(hand.grip > 0 and hand.opening > EMPTY_OPENING_M and is_near)


def _withdraw(env: KitchenEnv) -> calls.Calls:
    """Take the hand well away from what it has put down, by the first clear way."""
    with Rehearsal(env) as rehearsal:
        now = rehearsal.now
        behind = backed_up(now.base, _AWAY_M)
        goals = (
            replace(now, hand=backed_off(now.hand, _AWAY_M)),
            replace(now, hand=shifted(now.hand, _AWAY_M * UP), base=behind),
            replace(now, base=behind),
        )
        route = next(filter(None, (find_route(rehearsal, now, goal) for goal in goals)), [])
    yield from calls.follow(rehearsal, now, route, "take the hand away")
    yield calls.wait(_SETTLING_STEPS, "let things settle")
    return None
