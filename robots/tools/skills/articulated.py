"""Skills that slide and rotate things: drawers, knobs, doors, and objects that are pushed."""

import math
from typing import Annotated

import numpy as np
from pydantic import Field

from rpent_nb._util.arrays import Floats
from rpent_nb.errors import ToolError
from rpent_nb.robots.arm.end_effector import axis_rotation, rotation_vector
from rpent_nb.robots.tools.base import Angle, Xyz
from rpent_nb.robots.tools.skills.base import (
    CAREFUL_SPEED,
    CLEARANCE_M,
    OFF_TARGET_M,
    OPEN_WIDTH_M,
    STANDOFF_M,
    Distance,
    SkillResult,
    SkillTools,
    Tilt,
    Width,
    approach,
    shortfall_note,
)
from rpent_nb.robots.tools.skills.primitives import (
    APPROACH_TOL_M,
    CONTACT_TOL_M,
    WAYPOINT_TOL_M,
    MotionPrimitives,
)
from rpent_nb.robots.tools.skills.touch import TouchMonitor
from rpent_nb.tools.definition import tool_method

Sweep = Annotated[float, Field(ge=-2.8, le=2.8)]
Speed = Annotated[float, Field(ge=0.1, le=1)]

_MIN_DONE_FRACTION = 0.5
"""The fraction of a motion that counts as done. Targets are often set past an end stop."""
_ARC_STEP_M = 0.04  # The spacing of the waypoints along a door's arc.
_MIN_DOOR_RADIUS_M = 0.03  # The least distance from the hinge to the point of contact.
_NOTED_SHORTFALL_RAD = 0.1  # A turn that succeeds still reports a stop this far short.


def _shortfall(primitives: MotionPrimitives, done: float, asked: float, unit: str) -> str | None:
    """Return a problem message if too little of a motion was achieved, and otherwise None."""
    if abs(done) >= _MIN_DONE_FRACTION * abs(asked):
        return None
    return primitives.with_cause(f"It gave only {abs(done):.3f} of the {abs(asked):.3f} {unit}.")


def _turn_note(primitives: MotionPrimitives, done: float, asked: float) -> str | None:
    """Return a note if a rotation stalled noticeably short, and otherwise None."""
    if (remaining := abs(asked - done)) < _NOTED_SHORTFALL_RAD or not primitives.stall:
        return None
    return primitives.with_cause(f"It stopped {remaining:.2f} rad short.")


def _back_off(primitives: MotionPrimitives, distance: float) -> None:
    primitives.move_line(
        primitives.end_effector.position - distance * primitives.rotation[:, 2],
        min(WAYPOINT_TOL_M, distance / 2 + CONTACT_TOL_M),
    )


def _slide(
    primitives: MotionPrimitives, end: Floats, speed: float, touch: TouchMonitor | None = None
) -> tuple[float, str | None, str | None]:
    """Move in a line to `end`. Return the metres moved, any problem message, and any note."""
    start = primitives.end_effector.position
    remaining = primitives.move_line(end, CONTACT_TOL_M, speed, after_step=touch)
    moved = math.dist(start, primitives.end_effector.position)
    problem = _shortfall(primitives, moved, math.dist(start, end), "m")
    return moved, problem, shortfall_note(primitives, remaining)


class MechanismTools(SkillTools):
    """Skills for drawers, knobs and doors, and for pushing objects."""

    @tool_method
    def pull(
        self,
        to: Xyz,
        speed: Speed = CAREFUL_SPEED,
        width: Width = OPEN_WIDTH_M,
        standoff: Distance = 0.04,
    ) -> SkillResult:
        """Draw what is held, such as a drawer's handle, along a line, then let go and back off.

        It stops where the thing does. Grasp first.

        Args:
            to: Where the hand is to end.
            speed: The share of the full speed and force.
            width: How wide to open afterwards.
            standoff: How far to back off.
        """
        end = self.position(to, "to")
        primitives = MotionPrimitives(self.context, self.selected_arm)
        if not primitives.holding:
            raise ToolError("pull needs something in the hand, and the fingers hold nothing.")
        moved, problem, note = _slide(primitives, end, speed)
        problem = problem if primitives.holding else "It slipped out of the fingers."
        primitives.set_opening(width)
        _back_off(primitives, standoff)
        return self.outcome(primitives, problem, note=note, moved_m=moved)

    @tool_method
    def push(
        self,
        xyz: Xyz,
        to: Xyz,
        heading: Angle = 0,
        tilt: Tilt = 0,
        width: Width = 0,
        speed: Speed = CAREFUL_SPEED,
        standoff: Distance = STANDOFF_M,
        clearance: Distance = CLEARANCE_M,
    ) -> SkillResult:
        """Put the fingertips at a point, push along a line as far as it goes, and back off.

        To shut a drawer, aim a little past where it shuts. If nothing is touched, ok is false.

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
        start = self.position(xyz)
        end = self.position(to, "to")
        primitives = MotionPrimitives(self.context, self.selected_arm)
        primitives.set_opening(width)
        moved = 0.0
        note = None
        problem = approach(primitives, start, self.orientation(heading, tilt), standoff, clearance)
        if not problem:
            touch = TouchMonitor(self.context, self.selected_arm)
            moved, problem, note = _slide(primitives, end, speed, touch)
            problem, note = touch.judge(problem, note)
        _back_off(primitives, standoff)
        return self.outcome(primitives, problem, note=note, heading=heading, moved_m=moved)

    @tool_method
    def turn_knob(
        self,
        xyz: Xyz,
        angle: Sweep,
        heading: Angle = 0,
        tilt: Tilt = 0,
        width: Width = OPEN_WIDTH_M,
        standoff: Distance = STANDOFF_M,
        clearance: Distance = CLEARANCE_M,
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
        point = self.position(xyz)
        primitives = MotionPrimitives(self.context, self.selected_arm)
        primitives.set_opening(width)
        rotation = self.orientation(heading, tilt, later_rotation=angle)
        rotated = 0.0
        note = None
        problem = approach(primitives, point, rotation, standoff, clearance)
        if not problem:
            primitives.squeeze()
            problem = None if primitives.holding else "The fingers closed on nothing."
        if not problem:
            primitives.rotation = rotation @ axis_rotation(2, -angle)
            primitives.move_line(
                primitives.end_effector.position, APPROACH_TOL_M, wait_for_rotation=True
            )
            primitives.rotation = primitives.end_effector.rotation
            rotated = -rotation_vector(rotation.T @ primitives.rotation)[2]
            problem = _shortfall(primitives, rotated, angle, "rad")
            note = _turn_note(primitives, rotated, angle)
        primitives.set_opening(width)
        _back_off(primitives, standoff)
        return self.outcome(primitives, problem, note=note, heading=heading, turned_rad=rotated)

    @tool_method
    def swing_door(
        self,
        hinge: Xyz,
        angle: Sweep,
        xyz: Xyz | None = None,
        heading: Angle = 0,
        tilt: Tilt = 0,
        standoff: Distance = STANDOFF_M,
        clearance: Distance = CLEARANCE_M,
    ) -> SkillResult:
        """Move a door round its upright hinge as far as it goes, then let go and back off.

        With xyz, closed fingers push it from there, and ok is false if they touch nothing. Without,
        the hand turns with the handle that it holds.

        Args:
            hinge: Any point of the hinge's axis.
            angle: Radians, anticlockwise seen from above.
            xyz: Where the push begins, just clear of the door.
            heading: For a push, where the hand faces, from +x toward +y.
            tilt: For a push, how far the fingers point from straight down toward heading.
            standoff: The length of the straight way in, and out again.
            clearance: How far above xyz to cross over.
        """
        axis = self.position(hinge, "hinge")
        primitives = MotionPrimitives(self.context, self.selected_arm)
        if xyz is None and not primitives.holding:
            raise ToolError("swing_door needs xyz to push at, or a handle in the hand.")
        start = primitives.end_effector.position if xyz is None else self.position(xyz)
        if (radius := math.dist(start[:2], axis[:2])) < _MIN_DOOR_RADIUS_M:
            raise ToolError(
                f"hinge={hinge} is under {_MIN_DOOR_RADIUS_M} m from where the hand acts."
            )
        rotated = 0.0
        problem = note = None
        if xyz is not None:
            primitives.set_opening(0)
            problem = approach(
                primitives, start, self.orientation(heading, tilt), standoff, clearance
            )
        if not problem:
            rotation = primitives.rotation
            touch = None if xyz is None else TouchMonitor(self.context, self.selected_arm)
            count = math.ceil(abs(angle) * radius / _ARC_STEP_M)
            for swept in np.linspace(0, angle, count + 1)[1:]:
                if xyz is None:
                    primitives.rotation = axis_rotation(2, swept) @ rotation
                waypoint = axis + axis_rotation(2, swept) @ (start - axis)
                tol = CONTACT_TOL_M if swept == angle else WAYPOINT_TOL_M
                if primitives.move_line(waypoint, tol, after_step=touch) > OFF_TARGET_M:
                    break
            # Dividing the offsets from the hinge, as complex numbers, gives the angle between them.
            before, after = (
                complex(*(end - axis)[:2]) for end in (start, primitives.end_effector.position)
            )
            rotated = float(np.angle(after / before))
            problem = _shortfall(primitives, rotated, angle, "rad")
            note = _turn_note(primitives, rotated, angle)
            if touch:
                problem, note = touch.judge(problem, note)
        if xyz is None:
            problem = problem if primitives.holding else "It slipped out of the fingers."
            primitives.set_opening(OPEN_WIDTH_M)
        _back_off(primitives, standoff)
        return self.outcome(
            primitives,
            problem,
            note=note,
            heading=None if xyz is None else heading,
            turned_rad=rotated,
        )
