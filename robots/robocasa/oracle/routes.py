"""Find where the base can stand for a piece of work, and a clear route to its first pose."""

import heapq
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.arm.end_effector import axis_rotation
from rpent_nb.robots.arm.omron import backed_up
from rpent_nb.robots.planning.poses import UP, angle_between, backed_off, pose_of, shifted
from rpent_nb.robots.robocasa.oracle.rehearsal import Posture, Rehearsal

WorkT = TypeVar("WorkT")

# The stances that are tried, by where the hand is from the mount, and how far the base is turned.
_AHEAD_M = (0.35, 0.45, 0.55, 0.65, 0.75)
_ASIDE_M = (0, -0.2, 0.2, -0.4, 0.4)
_TURNS_RAD = (0, -0.5, 0.5, -1, 1, -math.pi / 2, math.pi / 2)
_EASY_AHEAD_M = 0.52
_EASY_ABOVE_MOUNT_M = 0.45
_TORSO_HEADROOM_M = 0.01
_TUCKED_HAND_M = np.array([0.28, 0, 0.6])  # In the mount's frame. It is about the starting place.
_BACK_M = 0.3  # How far the base may back away on a route, to make room for the arm.
_OVER_M = 0.15  # How far above or before its goal the hand may wait on a route.
_MAX_TRIALS = 20_000  # For one piece of work. They take a few seconds.
_SLACK_M = 0.001

# What moves cost, in about the seconds that they take.
_CALL_COST = 0.5
_ARM_COST_PER_M, _ARM_COST_PER_RAD = 8.0, 0.8
_BASE_COST_PER_M, _BASE_COST_PER_RAD = 2.0, 1.5


class Choice(NamedTuple):
    """A pose from which the hand could do a piece of work.

    Attributes:
        hand: The end effector's world pose. Shape (4, 4).
        cost: How much worse it is than others, in seconds.
        opening: The metres between the fingers there.
        way_in: How far the hand then goes on along its fingers, in metres.
    """

    hand: Floats
    cost: float
    opening: float
    way_in: float = 0.0

    def from_standoff(self, distance: float) -> "Choice":
        """Return the same choice, beginning `distance` metres back along the fingers."""
        return self._replace(hand=backed_off(self.hand, distance), way_in=distance)


def plan_work(
    rehearsal: Rehearsal,
    start: Posture,
    choices: Sequence[Choice],
    work: Callable[[Posture], WorkT | None],
) -> tuple[list[Posture], WorkT] | None:
    """Find the cheapest stance from which some work can be done, and the route to it.

    Args:
        rehearsal: The kitchen.
        start: Where the route begins.
        choices: The poses at which the work could begin.
        work: Plans the work from a posture at one of them, or returns None if it can't be done.

    Returns:
        The posture after each move of the route, and the work's plan. None if none was found.
    """
    for goal in _stances(rehearsal, start, choices):
        if work(goal) is None:
            continue
        # The arm may arrive with its elbow elsewhere than was assumed.
        route = find_route(rehearsal, start, goal)
        if route and (plan := work(route[-1])) is not None:
            return route, plan
    return None


def find_route(rehearsal: Rehearsal, start: Posture, goal: Posture) -> list[Posture] | None:
    """Return the posture after each of the cheapest clear moves to a goal, or None.

    Each move is of the base, the torso or the arm alone, between a few likely places.
    """
    start = replace(start, opening=goal.opening)
    allowed = rehearsal.intrusion(start) + _SLACK_M  # It may begin close to something.
    bases = [start.base, backed_up(start.base, _BACK_M), backed_up(goal.base, _BACK_M), goal.base]
    torsos = [start.torso, goal.torso]
    hands = [
        start.hand,
        shifted(start.hand, _OVER_M * UP),
        pose_of(_TUCKED_HAND_M, start.hand[:3, :3]),
        pose_of(_TUCKED_HAND_M, goal.hand[:3, :3]),
        shifted(goal.hand, _OVER_M * UP),
        backed_off(goal.hand, _OVER_M),
        goal.hand,
    ]
    places: list[Sequence[Floats | float]] = [bases, torsos, hands]
    last = tuple(len(options) - 1 for options in places)

    def at(node: tuple[int, ...]) -> Posture:
        return replace(start, base=bases[node[0]], torso=torsos[node[1]], hand=hands[node[2]])

    # A move is only checked for collisions once it is the cheapest that is left.
    order, reached = itertools.count(), set()
    queue: list[tuple[float, int, float, tuple[int, ...], list[Posture]]]
    queue = [(0.0, next(order), 0.0, (0, 0, 0), [])]
    while queue:
        _, _, cost, node, route = heapq.heappop(queue)
        if node in reached:
            continue
        postures = _move(rehearsal, route[-1], at(node)) if route else [start]
        if postures is None or not rehearsal.is_clear(postures, allowed):
            continue
        reached.add(node)
        route = [*route, postures[-1]]
        if node == last:
            return [b for a, b in itertools.pairwise(route) if _cost(a, b)] or route[-1:]
        for part, options in enumerate(places):
            for index in range(len(options)):
                other = (*node[:part], index, *node[part + 1 :])
                if other not in reached:
                    total = cost + _cost(at(node), at(other))
                    estimate = total + _cost(at(other), goal)
                    heapq.heappush(queue, (estimate, next(order), total, other, route))
    return None


def _move(rehearsal: Rehearsal, start: Posture, end: Posture) -> list[Posture] | None:
    if np.allclose(start.hand, end.hand):
        return rehearsal.drive(start, end.base, end.torso)
    return rehearsal.reach(start, end.hand)


def _cost(start: Posture, end: Posture) -> float:
    """Return the cost of moving the base, the torso and the arm, in turn."""
    turn = abs(math.remainder(end.base[2] - start.base[2], math.tau))
    costs = (
        _BASE_COST_PER_M * math.dist(start.base[:2], end.base[:2]) + _BASE_COST_PER_RAD * turn,
        _BASE_COST_PER_M * abs(end.torso - start.torso),
        _ARM_COST_PER_M * math.dist(start.hand[:3, 3], end.hand[:3, 3])
        + _ARM_COST_PER_RAD * angle_between(start.hand, end.hand),
    )
    return sum(cost + _CALL_COST for cost in costs if cost > _SLACK_M * _BASE_COST_PER_M)


def _stances(rehearsal: Rehearsal, start: Posture, choices: Sequence[Choice]) -> Iterator[Posture]:
    """Yield clear postures with the hand at one of some poses, the most promising first."""
    square = round(start.base[2] / (math.pi / 2)) * math.pi / 2  # Kitchens are built square.
    lowest = rehearsal.mount(replace(start, torso=0))[2, 3]
    candidates = []
    for choice in choices:
        easy_torso = choice.hand[2, 3] - lowest - _EASY_ABOVE_MOUNT_M
        torso = float(np.clip(easy_torso, 0, rehearsal.arm.torso_travel - _TORSO_HEADROOM_M))
        for turn, ahead, aside in itertools.product(_TURNS_RAD, _AHEAD_M, _ASIDE_M):
            heading = square + turn
            x, y, _ = choice.hand[:3, 3] - axis_rotation(2, heading) @ [ahead, aside, 0]
            strain = abs(ahead - _EASY_AHEAD_M) + abs(aside)
            travel = math.dist((x, y), start.base[:2])
            cost = choice.cost + _BASE_COST_PER_M * (2 * strain + travel / 2)
            cost += 2 * _BASE_COST_PER_RAD * abs(turn)
            candidates.append((cost, choice, (x, y, heading), torso))
    candidates.sort(key=lambda candidate: candidate[0])
    last_trial = rehearsal.trials + _MAX_TRIALS
    fits: dict[int, bool] = {}  # For each choice, whether there is room for the hand itself.
    for _, choice, base, torso in candidates:
        if rehearsal.trials > last_trial:
            return
        if not fits.get(id(choice), True):
            continue
        stance = replace(start, base=np.array(base), torso=torso, opening=choice.opening)
        if not (postures := rehearsal.reach(stance, rehearsal.from_mount(stance, choice.hand))):
            continue
        there = postures[-1]
        way_in = rehearsal.reach(there, backed_off(there.hand, -choice.way_in))
        if way_in and id(choice) not in fits:
            fits[id(choice)] = not any(
                rehearsal.intrusion(posture, gripping=True, hand_only=True)
                for posture in (there, way_in[-1])
            )
        if way_in and fits[id(choice)] and rehearsal.is_clear([there]):
            yield there
