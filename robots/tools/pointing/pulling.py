"""Pull a drawer or door open by its handle. The joint is learned by following it."""

import contextlib
import math

import numpy as np

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.perception.scene_map import SceneMap
from rpent_nb.robots.planning.grasp_selection import GraspPlan
from rpent_nb.robots.planning.opening import (
    EXPECTED_PULL_M,
    EXPECTED_SWING_RAD,
    plan_handle_grasp,
    plan_hook,
)
from rpent_nb.robots.planning.panels import FrontPanel, find_panel
from rpent_nb.robots.planning.poses import (
    UP,
    backed_off,
    level,
    rotation_about,
    shifted,
    swing,
    unit,
)
from rpent_nb.robots.tools.pointing.base import CannotError
from rpent_nb.robots.tools.pointing.drawers import (
    ATTEMPTS,
    MAX_STEPS,
    PROBE_M,
    TRACK_GAIN,
    WITHDRAW_M,
    examine_panel,
    is_still,
)
from rpent_nb.robots.tools.pointing.manipulator import CLOSED_ON_NOTHING, Manipulator
from rpent_nb.robots.tools.pointing.pushing import push_wider
from rpent_nb.robots.tools.pointing.sight import Pointed

_POOR_GRASP_COST = 2.5  # Above this, hooking the handle is considered too.
_HOOK_COST = _POOR_GRASP_COST / 2  # A hook is chosen only if it is cheaper by this much.
_STANDOFF_TOL_M = 0.004  # How close to the start of the approach counts as there.
_GRASP_TOL_M = 0.002  # How close to the grasp counts as there.
_HOOK_DROP_M = 0.03  # How far the fingertips are lowered behind a handle, unless they touch.
_HOOK_DROP_LEAD_M = 0.012  # The lead of that move, which limits its force.
_HOOK_PRESS_M = 0.02  # How far down the arm aims, to keep its fingertips behind a handle.
_HOOK_SLIP_M = 0.015  # A hook that sinks further has slipped off.

_PULL_LEAD_M = 0.04  # How far ahead the arm aims as it follows a joint, which sets its force.
_HOOK_LEAD_M = 0.6 * _PULL_LEAD_M  # The same, with a hook.
_MIN_LEAD_M = 0.01  # The lead at the start, and against resistance.
_LEAD_GROWTH_M = _MIN_LEAD_M / 2  # What each easy step adds to the lead.
_LEAD_DECAY = 0.6  # What each hard step multiplies it by.
_MAX_PULL_N = 18.0  # A step against a greater force is hard.
_CHORD_M = 0.03  # The direction of motion is measured over this distance.
_LEVEL_SIN = 0.4  # A direction with a smaller vertical component is taken to be level.
_MIN_TURN_RAD = 0.15  # A smaller change of direction is taken for noise, and not for a hinge.
_ROOM_PULL_M = 0.38  # A kitchen's drawer is open by then, and would next run into the base.

_HANDLE_RADIUS_M = 0.015  # The handle is looked for this far around each place where it may be.
_MAX_STRAY_POINTS = 5  # More points than this there are the handle.
_MOVED_M = 0.015  # A part that gives less has not moved.
_WIDE_OPEN_SHARE = 0.95  # A drawer is open after this share of the expected pull.


def pull_open(manipulator: Manipulator, pointed: Pointed) -> dict[str, float]:
    """Open the drawer or door at a pixel as far as it goes, and return what it moved.

    Raises:
        CannotError: If there is none, or it did not open.
    """
    panel = examine_panel(manipulator, pointed.position, needs_handle=True)
    first_outward, moved, turned, problem = panel.outward, 0.0, 0.0, ""
    for attempt in range(ATTEMPTS):
        handle = panel.in_world(panel.handle.mean(axis=0))
        plan, is_hook = _plan_grasp_or_hook(manipulator, panel)
        if plan is None:
            problem = "No grasp of its handle is both within reach and clear of its neighbours."
            break
        trail, problem = _take_and_pull(manipulator, plan, panel.outward, is_hook=is_hook)

        place = _find_handle(manipulator.sight.scene, handle, trail)
        gave = math.dist(place, handle)
        seen = find_panel(manipulator.sight.scene, place)
        panel = seen or panel
        moved += gave
        turned = math.acos(min(float(first_outward @ panel.outward), 1))
        if attempt == 0 and not problem and gave < _MOVED_M:
            raise CannotError("It does not give: it is already open, or it is fixed or locked.")
        if not problem or (seen and _is_wide_open(moved, turned, manipulator.sight.scene)):
            if turned > _MIN_TURN_RAD:
                return {"moved_m": moved, "turned_rad": turned}
            return {"moved_m": moved}

        if turned > EXPECTED_SWING_RAD / 2:
            break  # From here, a door is easier to push than to take again.
        try:
            panel = examine_panel(manipulator, place, needs_handle=True)
        except CannotError:
            break
    if turned > _MIN_TURN_RAD:
        return _finish_by_pushing(manipulator, panel, turned, problem)
    if moved > _MOVED_M:
        raise CannotError(f"It opened only {moved:.2f} m. {problem}")
    raise CannotError(problem)


def _plan_grasp_or_hook(
    manipulator: Manipulator, panel: FrontPanel
) -> tuple[GraspPlan | None, bool]:
    """Return a plan to take a handle, if any, and whether it hooks the fingertips behind it."""
    planner = manipulator.planner()
    plan = plan_handle_grasp(panel, planner, manipulator.fingers.max_gap)
    if plan is None or plan.grasp.cost > _POOR_GRASP_COST:
        hook = plan_hook(panel, planner, manipulator.fingers.max_gap)
        if hook and (plan is None or hook.grasp.cost + _HOOK_COST < plan.grasp.cost):
            return hook, True
    return plan, False


def _find_handle(scene: SceneMap, before: Floats, trail: list[Floats]) -> Floats:
    """Return where a handle is after a pull. It may have slipped anywhere on the hand's trail."""
    for position in reversed(trail):
        place = before + position - trail[0]
        if len(scene.near(place, _HANDLE_RADIUS_M)) > _MAX_STRAY_POINTS:
            return place
    return before


def _is_wide_open(moved: float, turned: float, scene: SceneMap) -> bool:
    """Return whether a door has swung, or a drawer has slid, as far as one is expected to."""
    if turned > _MIN_TURN_RAD:
        return turned > EXPECTED_SWING_RAD
    return moved > _WIDE_OPEN_SHARE * (_ROOM_PULL_M if scene.is_room else EXPECTED_PULL_M)


def _finish_by_pushing(
    manipulator: Manipulator, panel: FrontPanel, turned: float, problem: str
) -> dict[str, float]:
    """Push open a door that `problem` stopped at `turned` radians, and return its whole swing."""
    with contextlib.suppress(CannotError):
        turned += push_wider(manipulator, panel, EXPECTED_SWING_RAD + _MIN_TURN_RAD - turned)
    if turned > EXPECTED_SWING_RAD - _MIN_TURN_RAD:
        return {"turned_rad": turned}
    raise CannotError(f"It swung only {turned:.2f} rad. {problem}")


def _take_and_pull(
    manipulator: Manipulator, plan: GraspPlan, outward: Floats, *, is_hook: bool
) -> tuple[list[Floats], str]:
    """Take a handle, pull, and let go. Return the hand's trail, and what went wrong if anything."""
    manipulator.travel(plan.path, tol=_STANDOFF_TOL_M, gap=plan.gap)
    manipulator.slide(plan.grasp.pose, tol=_GRASP_TOL_M)
    if is_hook:
        lowered = shifted(plan.grasp.pose, -_HOOK_DROP_M * UP)
        manipulator.slide(lowered, tol=_GRASP_TOL_M, lead=_HOOK_DROP_LEAD_M, until_contact=True)
    else:
        manipulator.fingers.squeeze()
    if is_hook or manipulator.is_holding:
        trail, problem = _follow_joint(manipulator, outward, is_hook=is_hook)
    else:
        trail, problem = [manipulator.pose[:3, 3]], CLOSED_ON_NOTHING
    _let_go(manipulator, plan)
    return trail, problem


def _let_go(manipulator: Manipulator, plan: GraspPlan) -> None:
    """Open the fingers, withdraw from the handle by a clear way, and look."""
    manipulator.fingers.set_gap(plan.gap)
    pose = manipulator.pose
    inward, along_fingers = manipulator.toward_base(pose[:3, 3]), pose[:3, 2]
    manipulator.withdraw(
        [
            backed_off(pose, WITHDRAW_M),
            shifted(pose, WITHDRAW_M * unit(UP - along_fingers)),
            shifted(pose, WITHDRAW_M * unit(inward - along_fingers)),
            backed_off(pose, WITHDRAW_M / 2),
        ]
    )
    manipulator.sight.observe()


def _follow_joint(
    manipulator: Manipulator, outward: Floats, *, is_hook: bool
) -> tuple[list[Floats], str]:
    """Pull on a handle, along whichever way it gives, until it stops.

    Returns:
        The hand's positions, and what stopped it if that was not the joint's end.
    """
    start, start_gap = manipulator.pose, manipulator.fingers.gap
    trail, direction = [start[:3, 3]], outward
    rotation: Floats = np.zeros(3)  # How far the panel has swung. It stays zero for a drawer.
    lead = _MIN_LEAD_M
    max_lead = _HOOK_LEAD_M if is_hook else _PULL_LEAD_M
    for _ in range(MAX_STEPS):
        # The pull eases off as it meets resistance, so that an end stop does not tear the grip.
        if manipulator.resistance(direction) > _MAX_PULL_N:
            lead = max(lead * _LEAD_DECAY, _MIN_LEAD_M)
        else:
            lead = min(lead + _LEAD_GROWTH_M, max_lead)
        offset = lead * direction
        if is_hook:  # A hook slides along its bar, so it is kept on a straight line.
            aside = np.cross(UP, outward)
            offset += TRACK_GAIN * aside * (aside @ (trail[0] - trail[-1])) - _HOOK_PRESS_M * UP
        manipulator.step_toward(offset, rotation_about(rotation) @ start[:3, :3])
        trail.append(manipulator.pose[:3, 3])

        if is_hook:
            has_slipped = trail[0][2] - trail[-1][2] > _HOOK_SLIP_M
        else:
            has_slipped = manipulator.fingers.gap < start_gap / 2
        if has_slipped:
            return trail, "The handle slipped from the fingers."
        if manipulator.is_stretched and rotation.any():  # A door would drag the arm straight.
            return trail, "Its handle swings out of the arm's reach."
        is_drawn_out = not rotation.any() and math.dist(trail[0], trail[-1]) > _ROOM_PULL_M
        if is_drawn_out and manipulator.sight.scene.is_room:
            return trail, ""
        if is_still(trail):
            break
        if not is_hook and (latest := _latest_direction(trail)) is not None:
            swung = swing(outward, latest)
            if rotation.any() or math.hypot(*swung) > _MIN_TURN_RAD:
                direction, rotation = latest, swung
    return trail, manipulator.obstruction(shifted(manipulator.pose, PROBE_M * direction))


def _latest_direction(trail: list[Floats]) -> Floats | None:
    """Return the unit direction of a trail's last stretch, or None if the trail is too short."""
    for earlier in reversed(trail):
        if math.dist(earlier, trail[-1]) > _CHORD_M:
            chord = unit(trail[-1] - earlier)
            return level(chord) if abs(chord[2]) < _LEVEL_SIN else chord
    return None
