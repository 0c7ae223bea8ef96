"""Open or shut a drawer or door: take its handle or push it, and move the base or the arm."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.arm.end_effector import EMPTY_OPENING_M
from rpent_nb.robots.planning.poses import backed_off, heading_of, pose_of, shifted
from rpent_nb.robots.robocasa.env import KitchenEnv
from rpent_nb.robots.robocasa.oracle import calls
from rpent_nb.robots.robocasa.oracle.parts import (
    MAX_GRASP_SLANT_RAD,
    MAX_PUSH_SLANT_RAD,
    HandledPart,
    door_pushes,
    handle_grasps,
)
from rpent_nb.robots.robocasa.oracle.rehearsal import Posture, Rehearsal
from rpent_nb.robots.robocasa.oracle.routes import plan_work

_STANDOFF_M = 0.07  # The straight way in to a handle, and out again.
_AJAR_RAD = 0.6  # A door that is further open can be pushed from behind.
_ALONG_HINGE_SIN = 0.1  # Fingers that close this squarely across a hinge hold a bar along it.
_DOOR_LEG_RAD, _DRAWER_LEG_M = 0.27, 0.18  # A joint is moved in legs of at most this.
_OVERSHOOT_M = 0.015  # A pull or a push aims this far past its goal, since the arm gives.
_ALLOWED_M = 0.001
_MAX_NODES = 40  # Of the search for a way to carry a handle, from one grasp.


def move_part(env: KitchenEnv, part: HandledPart, goal: float, verb: str) -> calls.Calls:
    """Make one attempt to bring a part's joint to a position, or else halfway there.

    Args:
        env: The kitchen.
        part: The drawer or door.
        goal: The joint's position.
        verb: What to call the move in the calls' purposes.
    """
    with Rehearsal(env, part.bodies) as rehearsal:
        for is_push, end in _ways(part, goal):
            if is_push:
                touches = door_pushes(rehearsal, part, opening=bool(goal))
            else:
                touches = handle_grasps(rehearsal, part)
            choices = [touch.from_standoff(_STANDOFF_M) for touch in touches]
            carrier = _Carry(rehearsal, part, end, is_push=is_push)
            if found := plan_work(rehearsal, rehearsal.now, choices, carrier.plan):
                break
        else:
            return f"No way was found to {verb} {part.name}."
    route, (gripping, *carry) = found
    arm, grasp = env.arm("arm"), rehearsal.hand_in_world(gripping)
    yield from calls.set_opening(arm, gripping.opening, f"fit the fingers to {part.name}")
    if not (yield from calls.follow(rehearsal, rehearsal.now, route, f"go to {part.name}")):
        return None
    yield calls.move_hand(backed_off(grasp, _STANDOFF_M), f"line up with {part.name}")
    yield calls.move_hand(grasp, f"reach for {part.name}")
    if not is_push:
        yield calls.squeeze(f"take {part.name}'s handle")
    is_held = is_push or arm.end_effector().opening > EMPTY_OPENING_M
    if is_held and (yield from calls.follow(rehearsal, gripping, carry, f"{verb} {part.name}")):
        outward = part.motion(end)[:3, :3] @ part.outward(grasp[:3, 3])
        onward = _OVERSHOOT_M * outward * np.sign((end - part.position) * part.fully_open)
        last = shifted(rehearsal.hand_in_world(carry[-1]), onward)
        yield calls.move_hand(last, f"{verb} {part.name}")
    if not is_push:
        yield from calls.set_opening(arm, gripping.opening, f"let go of {part.name}")
    hand = arm.end_effector()
    away = backed_off(pose_of(hand.position, hand.rotation), _STANDOFF_M)
    yield calls.move_hand(away, f"leave {part.name}", precisely=False)
    return None


def _ways(part: HandledPart, goal: float) -> list[tuple[bool, float]]:
    """Return whether to push or to take the handle, and to where, in the order of preference."""
    can_push = not part.is_slide and (not goal or abs(part.position) > _AJAR_RAD)
    ends = (goal, (goal + part.position) / 2) if part.handle_geoms else ()
    return [(True, goal)] * can_push + [(False, end) for end in ends]


class _Carry:
    """Plans the way in to a handle, and the legs in which it is carried to a joint position."""

    def __init__(
        self, rehearsal: Rehearsal, part: HandledPart, end: float, *, is_push: bool
    ) -> None:
        self._rehearsal, self._part, self._is_push = rehearsal, part, is_push
        leg = _DRAWER_LEG_M if part.is_slide else _DOOR_LEG_RAD
        count = math.ceil(abs(end - part.position) / leg) or 1
        self._stops = np.linspace(part.position, end, count + 1)
        self._nodes = 0

    def plan(self, before: Posture) -> list[Posture] | None:
        """Return the posture at the grasp and after each leg, from one short of the handle."""
        way_in = self._rehearsal.reach(before, backed_off(before.hand, -_STANDOFF_M))
        if not way_in or not self._rehearsal.is_clear(way_in, gripping=True):
            return None
        self._nodes = 0
        legs = self._legs(way_in[-1], self._stops)
        return None if legs is None else [way_in[-1], *legs]

    def _legs(self, start: Posture, stops: Floats) -> list[Posture] | None:
        """Search, depth first, for a clear move to each later stop, and a way out from the last."""
        rehearsal = self._rehearsal
        if len(stops) == 1:
            way_out = rehearsal.reach(start, backed_off(start.hand, _STANDOFF_M))
            return (
                [] if way_out and rehearsal.is_clear(way_out, _ALLOWED_M, gripping=True) else None
            )
        for postures in self._moves(start, stops[0], stops[1]):
            self._nodes += 1
            if self._nodes > _MAX_NODES:
                break
            positions = np.linspace(stops[0], stops[1], len(postures) + 1)[1:]
            postures = [
                replace(posture, moved={self._part.address: position})
                for posture, position in zip(postures, positions, strict=True)
            ]
            is_clear = rehearsal.is_clear(postures, _ALLOWED_M, gripping=True)
            if is_clear and (rest := self._legs(postures[-1], stops[1:])) is not None:
                return [postures[-1], *rest]
        return None

    def _moves(self, start: Posture, here: float, there: float) -> Iterator[list[Posture]]:
        """Yield the moves that carry the handle over one leg, the simplest first."""
        rehearsal, part = self._rehearsal, self._part
        hand = rehearsal.hand_in_world(start)
        turned = part.motion(there) @ np.linalg.inv(part.motion(here)) @ hand
        moves = [(self._by_base, turned), (self._by_arm, turned)]
        if not part.is_slide:
            moves.reverse()  # A base that turns needs room for its tail.
            outward = part.motion(there)[:3, :3] @ part.outward(self._unmoved(hand, here))
            across = np.cross(part.axis, outward)
            slant = math.atan2(abs(hand[:3, 2] @ across), abs(hand[:3, 2] @ outward))
            # Fingertips can roll on a panel, and a bar along the hinge can turn in the fingers.
            can_turn = self._is_push or abs(hand[:3, 1] @ part.axis) < _ALONG_HINGE_SIN
            if can_turn and slant <= (MAX_PUSH_SLANT_RAD if self._is_push else MAX_GRASP_SLANT_RAD):
                unturned = pose_of(turned[:3, 3], hand[:3, :3])
                moves = [(self._by_base, unturned), (self._by_arm, unturned), *moves]
        for move, goal in moves:
            if postures := move(start, goal):
                yield postures

    def _by_arm(self, start: Posture, goal: Floats) -> list[Posture] | None:
        return self._rehearsal.reach(start, self._rehearsal.from_mount(start, goal))

    def _by_base(self, start: Posture, goal: Floats) -> list[Posture] | None:
        mount = goal @ np.linalg.inv(start.hand)
        if not np.allclose(mount[2], self._rehearsal.mount(start)[2], atol=_ALLOWED_M):
            return None  # The base would have to leave the floor.
        base = np.array([*mount[:2, 3], heading_of(mount[:3, 0])])
        return self._rehearsal.drive(start, base, start.torso)

    def _unmoved(self, hand: Floats, position: float) -> Floats:
        """Return where the point that the hand holds at a joint position is now."""
        return (np.linalg.inv(self._part.motion(position)) @ hand)[:3, 3]
