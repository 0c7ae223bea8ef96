"""Skills that slide and turn things: drawers, knobs, doors, and whatever is pushed along."""

import math
from typing import Annotated

import numpy as np
from pydantic import Field

from rpent_nb._util.arrays import Floats
from rpent_nb.errors import ToolError
from rpent_nb.robots.arm.end_effector import axis_rotation, rotation_vector
from rpent_nb.robots.tools.base import Angle, Xyz
from rpent_nb.robots.tools.skills.base import (
    CAREFUL,
    CLEARANCE,
    OFF_TARGET,
    OPEN,
    STANDOFF,
    Distance,
    SkillResult,
    SkillTools,
    Tilt,
    Width,
    come_in,
)
from rpent_nb.robots.tools.skills.geometry import orientation
from rpent_nb.robots.tools.skills.primitives import CLOSE, EXACT, PASSING, MotionPrimitives
from rpent_nb.tools.definition import tool_method

Sweep = Annotated[float, Field(ge=-2.8, le=2.8)]
Speed = Annotated[float, Field(ge=0.1, le=1)]

_ENOUGH = 0.5
"""The share of the way that counts as done. Targets are often set past an end stop."""
_ARC_STEP = 0.04
_SMALLEST_DOOR = 0.03


def _short(done: float, asked: float, unit: str) -> str | None:
    if abs(done) >= _ENOUGH * abs(asked):
        return None
    return f"It gave only {abs(done):.3f} of the {abs(asked):.3f} {unit}."


def _back_off(mover: MotionPrimitives, distance: float) -> None:
    mover.go(
        mover.hand.position - distance * mover.rotation[:, 2], min(PASSING, distance / 2 + EXACT)
    )


def _slide(mover: MotionPrimitives, end: Floats, speed: float) -> tuple[float, str | None]:
    start = mover.hand.position
    mover.go(end, EXACT, speed)
    moved = math.dist(start, mover.hand.position)
    return moved, _short(moved, math.dist(start, end), "m")


class MechanismTools(SkillTools):
    @tool_method
    def pull(
        self, to: Xyz, speed: Speed = CAREFUL, width: Width = OPEN, standoff: Distance = 0.04
    ) -> SkillResult:
        """Draw what is held, such as a drawer's handle, along a line, then let go and back off.

        It stops where the thing does. Grasp first.

        Args:
            to: Where the hand is to end.
            speed: The share of the full speed and force.
            width: How wide to open afterwards.
            standoff: How far to back off.
        """
        end, mover = self.position(to, "to"), MotionPrimitives(self.context, self.arm)
        if not mover.holding:
            raise ToolError("pull needs something in the hand, and the fingers hold nothing.")
        moved, problem = _slide(mover, end, speed)
        problem = problem if mover.holding else "It slipped out of the fingers."
        mover.spread(width)
        _back_off(mover, standoff)
        return self.outcome(mover, problem, moved_m=moved)

    @tool_method
    def push(
        self,
        xyz: Xyz,
        to: Xyz,
        heading: Angle = 0,
        tilt: Tilt = 0,
        width: Width = 0,
        speed: Speed = CAREFUL,
        standoff: Distance = STANDOFF,
        clearance: Distance = CLEARANCE,
    ) -> SkillResult:
        """Put the fingertips at a point, push along a line as far as it goes, and back off.

        To shut a drawer, aim a little past where it shuts.

        Args:
            xyz: Where the push begins: just clear of the thing, or inside the rim of a dish.
            to: Where it ends.
            heading: Where the hand faces, from +x toward +y. The palm lies across it.
            tilt: How far the fingers point from straight down toward heading. 1.57 is level.
            width: How far apart the fingers are. Two points keep a thing from turning.
            speed: The share of the full speed and force.
            standoff: The length of the straight way in, and out again.
            clearance: How far above xyz to cross over.
        """
        start, end, mover = (
            self.position(xyz),
            self.position(to, "to"),
            MotionPrimitives(self.context, self.arm),
        )
        mover.spread(width)
        moved, problem = 0.0, come_in(mover, start, orientation(heading, tilt), standoff, clearance)
        if not problem:
            moved, problem = _slide(mover, end, speed)
        _back_off(mover, standoff)
        return self.outcome(mover, problem, moved_m=moved)

    @tool_method
    def turn_knob(
        self,
        xyz: Xyz,
        angle: Sweep,
        heading: Angle = 0,
        tilt: Tilt = 0,
        width: Width = OPEN,
        standoff: Distance = STANDOFF,
        clearance: Distance = CLEARANCE,
    ) -> SkillResult:
        """Grasp a knob, turn it about the fingers' own direction, let go and back off.

        Args:
            xyz: Where the fingers meet, on the knob's axis.
            angle: Radians, anticlockwise as the hand sees it.
            heading: From above, the direction of the knob's ridge. Else, where the hand faces.
            tilt: 0 for a knob that faces up, 1.57 for one on a wall.
            width: How wide the fingers are on the way in and out.
            standoff: The length of the straight way in, and out again.
            clearance: How far above xyz to cross over.
        """
        point, mover = self.position(xyz), MotionPrimitives(self.context, self.arm)
        mover.spread(width)
        rotation = orientation(heading, tilt, then_turn=angle)
        turned, problem = 0.0, come_in(mover, point, rotation, standoff, clearance)
        if not problem:
            mover.squeeze()
            problem = None if mover.holding else "The fingers closed on nothing."
        if not problem:
            mover.rotation = rotation @ axis_rotation(2, -angle)
            mover.go(mover.hand.position, CLOSE, turned=True)
            mover.rotation = mover.hand.rotation
            turned = -rotation_vector(rotation.T @ mover.rotation)[2]
            problem = _short(turned, angle, "rad")
        mover.spread(width)
        _back_off(mover, standoff)
        return self.outcome(mover, problem, turned_rad=turned)

    @tool_method
    def swing_door(
        self,
        hinge: Xyz,
        angle: Sweep,
        xyz: Xyz | None = None,
        heading: Angle = 0,
        tilt: Tilt = 0,
        standoff: Distance = STANDOFF,
        clearance: Distance = CLEARANCE,
    ) -> SkillResult:
        """Move a door round its upright hinge as far as it goes, then let go and back off.

        With xyz, closed fingers push it from there. Without, the hand turns with the handle that
        it holds.

        Args:
            hinge: Any point of the hinge's axis.
            angle: Radians, anticlockwise seen from above.
            xyz: Where the push begins, just clear of the door.
            heading: For a push, where the hand faces, from +x toward +y.
            tilt: For a push, how far the fingers point from straight down toward heading.
            standoff: The length of the straight way in, and out again.
            clearance: How far above xyz to cross over.
        """
        axis, mover = self.position(hinge, "hinge"), MotionPrimitives(self.context, self.arm)
        if xyz is None and not mover.holding:
            raise ToolError("swing_door needs xyz to push at, or a handle in the hand.")
        start = mover.hand.position if xyz is None else self.position(xyz)
        if (radius := math.dist(start[:2], axis[:2])) < _SMALLEST_DOOR:
            raise ToolError(f"hinge={hinge} is under {_SMALLEST_DOOR} m from where the hand acts.")
        turned, problem = 0.0, None
        if xyz is not None:
            mover.spread(0)
            problem = come_in(mover, start, orientation(heading, tilt), standoff, clearance)
        rotation, count = mover.rotation, math.ceil(abs(angle) * radius / _ARC_STEP)
        for part in () if problem else np.linspace(0, angle, count + 1)[1:]:
            if xyz is None:
                mover.rotation = axis_rotation(2, part) @ rotation
            place = axis + axis_rotation(2, part) @ (start - axis)
            if mover.go(place, EXACT if part == angle else PASSING) > OFF_TARGET:
                break
        if not problem:
            before, after = (complex(*(end - axis)[:2]) for end in (start, mover.hand.position))
            turned = float(np.angle(after / before))
            problem = _short(turned, angle, "rad")
        if xyz is None:
            problem = problem if mover.holding else "It slipped out of the fingers."
            mover.spread(OPEN)
        _back_off(mover, standoff)
        return self.outcome(mover, problem, turned_rad=turned)
