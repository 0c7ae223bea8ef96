"""Put the held object down: fit it to the place, change the grasp if need be, and set it down."""

from typing import Any

import numpy as np

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.planning.held_object import HeldObject
from rpent_nb.robots.planning.motion_planner import Path
from rpent_nb.robots.planning.placement import (
    Placement,
    plan_placement,
)
from rpent_nb.robots.planning.poses import (
    level,
    transformed,
)
from rpent_nb.robots.planning.receptacles import Receptacle
from rpent_nb.robots.planning.regrasp import RegraspPlanner
from rpent_nb.robots.planning.resting_poses import RestingPose, resting_poses, tipped_back
from rpent_nb.robots.tools.pointing.base import CannotError
from rpent_nb.robots.tools.pointing.manipulator import Manipulator
from rpent_nb.robots.tools.pointing.picking import recover, take
from rpent_nb.robots.tools.pointing.place_checks import examine_place, require_support
from rpent_nb.robots.tools.pointing.setting_down import set_down

_ATTEMPTS = 5  # How many times a placement is planned, counting those that lead to a new grasp.
_MAX_REGRASPS = 2  # How many times a new grasp is looked for.
_POOR_COST = 2.5  # If the present grasp adds more to a placement's cost, a new one is looked for.
_UPRIGHT_COS = 0.99  # A pose whose z axis is more upright than this stands.
_STEEP_SIN = 0.7  # An axis with a greater vertical component gives no level direction.


def put_down(manipulator: Manipulator, place: Floats, normal: Floats | None) -> dict[str, Any]:
    """Put the held object at a place, and return where its base was let go.

    Args:
        manipulator: The arm.
        place: The place. Shape (3,).
        normal: The unit normal of the surface that it is on. With None, the place may be above a
            surface, and stands for the first one under it.

    Raises:
        CannotError: If nothing is held, or the object can't be put there.
    """
    if not manipulator.is_holding:
        raise CannotError("The fingers hold nothing. Pick something up first.")
    manipulator.sight.track_held()
    receptacle = examine_place(manipulator, place, normal)
    problem, regrasps = "", 0
    for _ in range(_ATTEMPTS):
        held = _tracked(manipulator)
        require_support(held, receptacle, manipulator.sight.scene)
        poses = resting_poses(held.points, receptacle, _side_of(held))
        if not poses:
            size = " by ".join(f"{side:.2f}" for side in np.ptp(held.points, axis=0))
            raise CannotError(f"There is no room for the object, which measures {size} m.")
        plan = _plan(manipulator, held, poses, receptacle)
        # Every way into a recess is awkward, so any that is found will do. So will any plan once
        # a new grasp has been looked for, and any into a container in which the object may stand.
        stands_inside = receptacle.kind == "container" and poses[0].pose[2, 2] > _UPRIGHT_COS
        any_will_do = regrasps > 0 or receptacle.kind == "recess" or stands_inside
        is_poor = plan is not None and not any_will_do and plan[0].cost > poses[0].cost + _POOR_COST
        if (plan is None or is_poor) and regrasps < _MAX_REGRASPS:
            regrasps += 1
            if _regrasp(manipulator, held, poses, receptacle):
                continue
        if plan is None:
            raise CannotError(
                "The object would fit there, but with no grasp can the hand bring it in: the "
                "place is too tight or out of reach."
            )
        placement, path = plan
        problem = set_down(manipulator, placement, path, receptacle)
        if not problem:
            return {"placed_xyz": (placement.release @ held.pose)[:3, 3].tolist()}
    raise CannotError(problem)


def _plan(
    manipulator: Manipulator, held: HeldObject, poses: list[RestingPose], receptacle: Receptacle
) -> tuple[Placement, Path] | None:
    """Plan a placement with the present grasp: level, or else with the object tipped back."""
    planner = manipulator.planner()
    if plan := plan_placement(poses, receptacle, held, planner):
        return plan
    if receptacle.kind == "recess":
        toward = receptacle.entrance
    else:
        toward = manipulator.toward_base(receptacle.map.frame[:3, 3])
    return plan_placement(tipped_back(poses, held.points, toward), receptacle, held, planner)


def _side_of(held: HeldObject) -> Floats:
    """Return the level direction, in a held object's frame, along which the fingers close."""
    closing, across = held.pose[1, :3], held.pose[0, :3]
    return level(closing if abs(closing[2]) < _STEEP_SIN else across)


def _tracked(manipulator: Manipulator) -> HeldObject:
    """Return the held object as it sits now, having picked it up again if it fell."""
    if not manipulator.is_holding:
        recover(manipulator)
    manipulator.sight.track_held()
    assert manipulator.sight.held is not None
    return manipulator.sight.held


def _regrasp(
    manipulator: Manipulator, held: HeldObject, poses: list[RestingPose], receptacle: Receptacle
) -> bool:
    """Stand the object on the table and take it in a way that suits a receptacle, if there is one.

    Returns:
        Whether it did. If not, nothing has moved.
    """
    regrasps = RegraspPlanner(manipulator.planner(), receptacle, manipulator.fingers.max_gap)
    if (stopover := regrasps.stopover(held, poses, manipulator.sight.scene)) is None:
        return False
    if problem := set_down(manipulator, stopover.placement, stopover.path, stopover.table):
        raise CannotError(problem)
    surface = transformed(stopover.placement.release @ held.pose, held.points)
    manipulator.sight.observe()
    try:
        take(manipulator, surface, stopover.rotations, regrasps.grasp_cost, is_guess=True)
    except CannotError as error:
        raise CannotError(
            f"It was stood on the table for a new grasp, and is still there. {error}"
        ) from None
    return True
