"""`TwoArmOracle`: solves the suites for two arms with `move_arms`, from the objects' true poses."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from rpent_nb._util.arrays import Floats
from rpent_nb.env.oracle import OracleCall, OracleEnding, OracleQuery
from rpent_nb.robots.arm.end_effector import EMPTY_OPENING_M, EndEffectorState
from rpent_nb.robots.robosuite.two_arms.suites import ARMS, SURFACE_Z_M
from rpent_nb.robots.tools.several_arms import argument_name
from rpent_nb.tools.context import EpisodeAccess

_GIVER, _TAKER = ARMS
_UP = np.array([0, 0, 1.0])
_HOVER_M = 0.09  # How far above a grasp its approach begins.
# The tolerances of the moves that end at a grasp: about a quarter of the handle's thickness.
_POT_TOL_M = 0.004
_HAMMER_TOL_M = 0.009
_POT_RISE_M = 0.16  # robosuite asks for 0.1, and the arms sag under the pot.
# Where each hand takes the hammer, as a share of the way from its handle's middle to its head.
_GIVER_SHARE = 0.6
_TAKER_SHARE = -0.65
# Where the giver holds the hammer out. Its middle is then halfway between the arms.
_MEETING_POINT = np.array([0, -0.065, SURFACE_Z_M + 0.2])
# How far the giver may turn from its first yaw. The Panda's wrist stops at -2.1 and 3.7.
_WRIST_RANGE_RAD = (-1.7, 2.8)

_Script = Iterator[OracleCall | OracleEnding]


class TwoArmOracle:
    """Proposes the calls of one attempt. Each is aimed from the state that the last one left."""

    def __init__(self) -> None:
        self._script: _Script | None = None

    def advise(self, query: OracleQuery) -> OracleCall | OracleEnding:
        """Return the next call, or the ending once the goal has held or the attempt is over."""
        if query.episode.success:
            return OracleEnding(True, "The goal has held.")
        if self._script is None:
            solve = _lift_pot if query.task.suite == "TwoArmLift" else _hand_over_hammer
            self._script = solve(_Truth(query.episode))
        return next(
            self._script, OracleEnding(False, "Every call was made, but the goal is unmet.")
        )


class _Truth:
    """Reads the arms and the objects of an episode as they are now."""

    def __init__(self, episode: EpisodeAccess) -> None:
        self._episode = episode

    def hand(self, arm: str, step: int = -1) -> EndEffectorState:
        state = self._episode.state(step)
        end_effector: EndEffectorState = self._episode.simulator.arm(arm).end_effector(state)
        return end_effector

    def is_holding(self, arm: str) -> bool:
        hand = self.hand(arm)
        return hand.grip > 0 and hand.opening > EMPTY_OPENING_M

    def base(self, arm: str) -> Floats:
        return np.array(self._episode.simulator.arm(arm).spec.base_position)

    def bar(self, geom: str) -> tuple[Floats, Floats]:
        """Return the centre of a box, and the vector from there to the end of its longest side."""
        simulator = self._episode.simulator
        size, pose = simulator.model.geom(geom).size, simulator.data.geom(geom)
        return pose.xpos.copy(), pose.xmat.reshape(3, 3)[:, size.argmax()] * size.max()

    def yaw_across(self, arm: str, along: Floats) -> float:
        """Return the yaw nearest to an arm's first at which its fingers close across a bar."""
        first = self.hand(arm, 0).angles.yaw
        return first + math.remainder(_heading(along) - first, math.pi)


def _lift_pot(truth: _Truth) -> _Script:
    if not all(map(truth.is_holding, ARMS)):
        bars = [truth.bar(f"pot_handle{index}_c") for index in range(len(ARMS))]
        bars.sort(key=lambda bar: math.dist(bar[0], truth.base(ARMS[0])))
        grasps = {
            arm: (centre, truth.yaw_across(arm, along))
            for arm, (centre, along) in zip(ARMS, bars, strict=True)
        }
        yield from _grasp(truth, grasps, "the pot's handles", _POT_TOL_M)
    raised = {arm: {"xyz": truth.hand(arm).position + _POT_RISE_M * _UP} for arm in ARMS}
    yield _move("lift the pot", raised)


def _hand_over_hammer(truth: _Truth) -> _Script:
    if not (truth.is_holding(_GIVER) or truth.is_holding(_TAKER)):
        centre, to_head = truth.bar("hammer_handle")
        first = truth.hand(_GIVER, 0).angles.yaw
        # The hand should end near its first yaw, with the handle toward the other arm.
        turn = math.remainder(_heading(-to_head) - first, math.tau)
        if not _WRIST_RANGE_RAD[0] < turn < _WRIST_RANGE_RAD[1]:
            turn = math.remainder(turn, math.pi)
        grasp = centre + _GIVER_SHARE * to_head, first + turn
        yield from _grasp(truth, {_GIVER: grasp}, "the hammer", _HAMMER_TOL_M)
    if not truth.is_holding(_TAKER):
        yield from _hold_out(truth)
        centre, to_head = truth.bar("hammer_handle")
        grasp = centre + _TAKER_SHARE * to_head, truth.yaw_across(_TAKER, to_head)
        yield from _grasp(truth, {_TAKER: grasp}, "the hammer's handle", _HAMMER_TOL_M)
    yield _move(f"let go with the {_GIVER} hand", {_GIVER: {"gripper": -1}})
    yield _move("raise the hammer", {_TAKER: {"xyz": truth.hand(_TAKER).position + _HOVER_M * _UP}})


def _hold_out(truth: _Truth) -> _Script:
    """Lift the hammer, and carry it to the meeting point with its handle toward the taker."""
    first, hand = truth.hand(_GIVER, 0).angles.yaw, truth.hand(_GIVER)
    to_tail = -truth.bar("hammer_handle")[1]
    yaw = hand.angles.yaw + _heading(truth.base(_TAKER) - _MEETING_POINT) - _heading(to_tail)
    # A move turns the short way round, which may cross the wrist's stop. So it turns in two halves.
    low = _WRIST_RANGE_RAD[0] - math.pi / 8
    now, end = (first + low + (angle - first - low) % math.tau for angle in (hand.angles.yaw, yaw))
    raised = np.array([*hand.position[:2], _MEETING_POINT[2]])
    yield _move("lift the hammer", {_GIVER: _pose(raised, (now + end) / 2)})
    yield _move("hold the hammer out", {_GIVER: _pose(_MEETING_POINT, end)})


def _grasp(
    truth: _Truth, grasps: Mapping[str, tuple[Floats, float]], what: str, tol: float
) -> _Script:
    """Close some hands from above, each at a point and a yaw. End the run if one is left empty."""
    above = {
        arm: _pose(point + _HOVER_M * _UP, yaw) | {"gripper": -1}
        for arm, (point, yaw) in grasps.items()
    }
    yield _move(f"go above {what}", above)
    poses = {arm: _pose(point, yaw) for arm, (point, yaw) in grasps.items()}
    yield _move(f"come down on {what}", poses, tol=tol)
    yield _move(f"grasp {what}", {arm: {"gripper": 1} for arm in grasps})
    for arm in grasps:
        if not truth.is_holding(arm):
            yield OracleEnding(False, f"Could not grasp {what}: the {arm} hand closed on nothing.")


def _pose(point: Floats, yaw: float) -> dict[str, Any]:
    """Return the arguments for a hand that points down."""
    return {"xyz": point, "yaw": math.remainder(yaw, math.tau), "pitch": 0, "roll": 0}


def _move(purpose: str, targets: Mapping[str, Mapping[str, Any]], **shared: float) -> OracleCall:
    arguments = {
        argument_name(arm, quantity): np.round(value, 3).tolist()
        for arm, target in targets.items()
        for quantity, value in target.items()
    }
    return OracleCall("move_arms", arguments | shared, purpose)


def _heading(vector: Floats) -> float:
    return math.atan2(vector[1], vector[0])
