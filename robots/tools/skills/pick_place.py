"""Skills that pick things up and put them down."""

import math
from typing import Literal

from rpent_nb._util.arrays import Floats
from rpent_nb.errors import ToolError
from rpent_nb.robots.arm.end_effector import axis_rotation
from rpent_nb.robots.tools.base import Angle, Xyz
from rpent_nb.robots.tools.skills.base import (
    CAREFUL_SPEED,
    CLEARANCE_M,
    NOTED_SHORTFALL_M,
    OFF_TARGET_M,
    OPEN_WIDTH_M,
    STANDOFF_M,
    Distance,
    SkillResult,
    SkillTools,
    Tilt,
    Width,
    approach,
    blocked_message,
    shortfall_note,
)
from rpent_nb.robots.tools.skills.geometry import UP, direction, tilt_rotation
from rpent_nb.robots.tools.skills.primitives import (
    APPROACH_TOL_M,
    CONTACT_TOL_M,
    WAYPOINT_TOL_M,
    MotionPrimitives,
)
from rpent_nb.robots.tools.stall import find_contacts
from rpent_nb.tools.definition import tool_method

GraspKind = Literal["body", "rim", "handle"]

# Without a `lift`, the hand heads for a point this high, and stops as soon as it is this near.
_DEFAULT_LIFT_M = 0.06
_DEFAULT_LIFT_TOL_M = 0.02
_SHALLOW_M = 0.015  # With the hand this far short, the target is beyond the finger pads.
_ON_SURFACE_M = 0.015  # With the hand this near the table, the fingertips rest on it.


def _closes_along(by: GraspKind, tilt: float) -> bool:
    """Return whether the fingers close in the vertical plane of the heading, and not across it."""
    # From above, a bar lies along the heading, as a body does.
    return by == "rim" or (by == "handle" and abs(tilt) > math.pi / 8)


def _joined(*sentences: str | None) -> str | None:
    return " ".join(filter(None, sentences)) or None


def _lift(primitives: MotionPrimitives, rise: float, tol: float) -> tuple[str | None, str | None]:
    """Raise the hand. Return a problem message and a note, either of which may be None."""
    remaining = primitives.move_line(primitives.end_effector.position + rise * UP, tol)
    if not primitives.stall or remaining < NOTED_SHORTFALL_M:
        return None, None
    message = primitives.with_cause(f"It is held, but rose only {max(rise - remaining, 0):.3f} m.")
    return (message, None) if remaining > OFF_TARGET_M else (None, message)


class PickPlaceTools(SkillTools):
    """Skills that approach, grasp and place objects."""

    @tool_method
    def hover(
        self,
        xyz: Xyz,
        by: GraspKind = "body",
        heading: Angle = 0,
        tilt: Tilt = 0,
        radius: Distance = 0,
        standoff: Distance = STANDOFF_M,
        clearance: Distance = CLEARANCE_M,
    ) -> SkillResult:
        """Stop short of taking hold of something, for a close look by the wrist.

        Args:
            xyz: Where the fingers would meet. For a rim, the object's centre at that height.
            by: The part that they would close on.
            heading: Where the hand faces, from +x toward +y.
            tilt: How far the fingers point from straight down toward heading.
            radius: For a rim, how far the wall is from the centre.
            standoff: How far short of the point to stop.
            clearance: How far above xyz to cross over.
        """
        point, rotation = self._grasp_pose(xyz, by, heading, tilt, radius)
        primitives = MotionPrimitives(self.context, self.selected_arm)
        remaining = primitives.travel(
            point - standoff * rotation[:, 2], rotation, point[2] + clearance
        )
        return self.outcome(
            primitives,
            blocked_message(primitives, remaining),
            note=shortfall_note(primitives, remaining),
            heading=heading,
            along=_closes_along(by, tilt),
        )

    @tool_method
    def grasp(
        self,
        xyz: Xyz,
        by: GraspKind = "body",
        heading: Angle = 0,
        tilt: Tilt = 0,
        radius: Distance = 0,
        width: Width = OPEN_WIDTH_M,
        lift: Distance | None = None,
        standoff: Distance = STANDOFF_M,
        clearance: Distance = CLEARANCE_M,
    ) -> SkillResult:
        """Cross over, come in, close the fingers, lift, and check that they hold something.

        After a miss the hand opens and backs off, and ok is false. If it was stopped well short, or
        could not rise, ok is false too, but it keeps its hold.

        Args:
            xyz: Where the fingers meet. For a rim, the object's centre at that height.
            by: body closes level, across heading. rim pinches the wall of a bowl, mug or plate, on
                the side opposite to heading. handle closes over and under a level bar.
            heading: Where the hand faces, from +x toward +y. For a body, its long side's heading.
            tilt: How far the fingers point from straight down toward heading. 1.57 is level.
            radius: For a rim, how far the wall is from the centre.
            width: How wide the fingers are on the way in. Less fits tight places.
            lift: How far to rise afterwards. By default about 0.04, or 0 for a handle.
            standoff: The length of the straight way in.
            clearance: How far above xyz to cross over.
        """
        point, rotation = self._grasp_pose(xyz, by, heading, tilt, radius)
        primitives = MotionPrimitives(self.context, self.selected_arm)
        primitives.set_opening(width)
        problem = approach(primitives, point, rotation, standoff, clearance)
        note = shortfall_note(primitives, math.dist(point, primitives.end_effector.position))
        shallow = lift_problem = lift_note = None
        if not problem:
            if note and self._is_shallow(point):
                shallow = f"It is held by the very fingertips, if at all, and may slip. {note}"
            primitives.squeeze()
            if not primitives.holding:
                problem = _joined("The fingers closed on nothing.", note)
            elif lift:
                lift_problem, lift_note = _lift(primitives, lift, min(CONTACT_TOL_M, lift / 3))
            elif lift is None and by != "handle":
                lift_note = _joined(*_lift(primitives, _DEFAULT_LIFT_M, _DEFAULT_LIFT_TOL_M))
            if not (problem or primitives.holding):
                problem = _joined("It slipped out as the hand rose.", note)
        if problem:
            primitives.set_opening(width)
            primitives.move_line(
                primitives.end_effector.position - standoff * rotation[:, 2], APPROACH_TOL_M
            )
        return self.outcome(
            primitives,
            problem or _joined(shallow, lift_problem),
            note=_joined(note, lift_note),
            heading=heading,
            along=_closes_along(by, tilt),
        )

    @tool_method
    def place(
        self,
        xyz: Xyz,
        turn: Angle = 0,
        heading: Angle = 0,
        tip: Tilt = 0,
        tilt: Tilt = 0,
        width: Width = OPEN_WIDTH_M,
        standoff: Distance = STANDOFF_M,
        clearance: Distance = CLEARANCE_M,
    ) -> SkillResult:
        """Carry what is held over, lower it until it arrives or touches, let go, and back off.

        If it falls on the way, or the way is blocked, the hand does not let go and ok is false.

        Args:
            xyz: Where the hand is to let go. Allow for the object's offset from the hand.
            turn: Radians to turn the object about the vertical on the way.
            heading: The direction, from +x toward +y, that tip and tilt refer to.
            tip: Radians to swing the object's bottom toward heading. 1.57 lays it down.
            tilt: How far the way in is from straight down, toward heading. 1.57 slides it in level.
            width: How wide to open. Less fits tight places.
            standoff: The length of the straight way in, and out again.
            clearance: How far above xyz to cross over.
        """
        point = self.position(xyz)
        primitives = MotionPrimitives(self.context, self.selected_arm)
        if not primitives.holding:
            raise ToolError("place needs something in the hand, and the fingers hold nothing.")
        rotation = tilt_rotation(heading, tip) @ axis_rotation(2, turn) @ primitives.rotation
        approach_offset = standoff * direction(heading, tilt)
        remaining = primitives.travel(point - approach_offset, rotation, point[2] + clearance)
        problem = blocked_message(primitives, remaining)
        note = None
        if primitives.holding and not problem:
            remaining = primitives.move_line(point, CONTACT_TOL_M, CAREFUL_SPEED)
            problem = blocked_message(primitives, remaining)
            note = shortfall_note(primitives, remaining)
        elif not primitives.holding:
            problem = "It fell on the way."
        if not problem:
            primitives.set_opening(width)
            primitives.move_line(primitives.end_effector.position - approach_offset, WAYPOINT_TOL_M)
        return self.outcome(primitives, problem, note=note)

    def _is_shallow(self, point: Floats) -> bool:
        """Return whether the approach to a grasp's point was stopped before the fingers got there.

        It was not if it could have gone no deeper: if the fingertips are on the table, or the
        object itself is against the palm, between the fingers.
        """
        arm = self.selected_arm
        hand = arm.end_effector()
        if (point - hand.position) @ hand.rotation[:, 2] < _SHALLOW_M:
            return False
        if hand.position[2] < arm.spec.surface_z + _ON_SURFACE_M:
            return False
        return not any(
            contact.part.startswith("palm")
            and (
                contact.point is None
                or abs((contact.point - hand.position) @ hand.rotation[:, 1]) < hand.opening / 2
            )
            for contact in find_contacts(arm)
        )

    def _grasp_pose(
        self, xyz: list[float], by: GraspKind, heading: float, tilt: float, radius: float
    ) -> tuple[Floats, Floats]:
        """Return the point at which the fingers meet, and the end effector's rotation matrix."""
        if (by == "rim") != (radius > 0):
            raise ToolError(f'radius={radius} and by="{by}": a rim needs a radius, and only a rim.')
        point = self.position(xyz) - radius * direction(heading)
        return point, self.orientation(heading, tilt, along=_closes_along(by, tilt))
