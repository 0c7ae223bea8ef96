"""Pick an object up, and put it down in or on the goal's place."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace

import mujoco
import numpy as np

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.arm.end_effector import axis_rotation
from rpent_nb.robots.planning.poses import UP, backed_off, pose_of, shifted
from rpent_nb.robots.privileged.oracle.mechanisms import box_corners, solid_geoms
from rpent_nb.robots.robocasa.env import KitchenEnv
from rpent_nb.robots.robocasa.oracle import calls
from rpent_nb.robots.robocasa.oracle.grasps import PLAY_M, propose_grasps
from rpent_nb.robots.robocasa.oracle.rehearsal import Posture, Rehearsal
from rpent_nb.robots.robocasa.oracle.routes import Choice, plan_work
from rpent_nb.robots.robocasa.outline import KitchenGoal
from rpent_nb.robots.tools.skills.geometry import tilt_rotation

_STANDOFF_M = 0.08  # The straight way in to a grasp, and out from a release.
_LIFT_M = 0.04
_SHELF_TILT_RAD = 0.9  # The tilt with which the hand gets under a shelf.
_COST_PER_RAD = 2.0
_DROPS_M = (0.008, 0.04, 0.08)  # The heights from which an object may be let go.
_COST_PER_DROP_M = 40.0
_SPOT_SPACING_M = 0.07
_MAX_SPOTS = 6
_PLACE_TURNS_RAD = (0, -0.6, 0.6, -math.pi / 2, math.pi / 2, math.pi)
_PLACE_TILTS_RAD = (0, 0.6, 1.1)  # Under a shelf, the hand may have to tip what it holds.
_SOLID = np.array([1, 0, 0, 0, 0, 0], np.uint8)  # The group of geoms that rays hit.
_COUNTER_RAY_M = 0.25  # Rays for a spot on a counter begin this far above it.


def pick_up(env: KitchenEnv, goal: KitchenGoal) -> calls.Calls:
    """Make one attempt to grasp and lift the goal's object."""
    assert goal.item is not None
    bodies = env.scene.objects[goal.item]
    with Rehearsal(env, bodies) as rehearsal:
        is_shelf = any(corner[2] > env.scene.surface_z for corner, *_ in goal.regions)
        grasps = propose_grasps(rehearsal, bodies, _SHELF_TILT_RAD if is_shelf else 0)
        choices = [grasp.from_standoff(_STANDOFF_M) for grasp in grasps]

        def work(before: Posture) -> Posture | None:
            way_in = rehearsal.reach(before, backed_off(before.hand, -_STANDOFF_M))
            if not way_in or not rehearsal.is_clear(way_in):
                return None
            lift = rehearsal.reach(way_in[-1], shifted(way_in[-1].hand, _LIFT_M * UP))
            return way_in[-1] if lift and rehearsal.is_clear(lift, gripping=True) else None

        if not (found := plan_work(rehearsal, rehearsal.now, choices, work)):
            return f"No grasp of {goal.item} was found."
    route, gripping = found
    grasp = rehearsal.hand_in_world(gripping)
    yield from calls.set_opening(
        env.arm("arm"), gripping.opening, f"fit the fingers to {goal.item}"
    )
    if not (yield from calls.follow(rehearsal, rehearsal.now, route, f"go to {goal.item}")):
        return None
    yield calls.move_hand(backed_off(grasp, _STANDOFF_M), f"line up with {goal.item}")
    yield calls.move_hand(grasp, f"reach for {goal.item}")
    yield calls.squeeze(f"grasp {goal.item}")
    yield calls.move_hand(shifted(grasp, _LIFT_M * UP), f"lift {goal.item}")
    return None


def put_down(env: KitchenEnv, goal: KitchenGoal) -> calls.Calls:
    """Make one attempt to put the held object in its place, and let go."""
    assert goal.item is not None
    bodies, place = env.scene.objects[goal.item], goal.container or goal.fixture
    with Rehearsal(env, bodies) as rehearsal:
        hand = rehearsal.hand_in_world(rehearsal.now)
        item = pose_of(env.data.xpos[bodies[0]], env.data.xmat[bodies[0]].reshape(3, 3))
        start = replace(rehearsal.now, held=np.linalg.inv(hand) @ item)
        points = rehearsal.surface_of(solid_geoms(rehearsal.model, bodies))
        choices = list(_releases(env, goal, start, hand, points))
        opening = min(start.opening + PLAY_M, env.scene.gripper.widest)

        def work(there: Posture) -> Floats | None:
            released = replace(there, held=None, opening=opening)
            way_out = rehearsal.reach(released, backed_off(there.hand, _STANDOFF_M))
            is_clear = way_out and rehearsal.is_clear([released, *way_out], gripping=True)
            return rehearsal.hand_in_world(there) if is_clear else None

        if not (found := plan_work(rehearsal, start, choices, work)):
            return f"No way was found to bring {goal.item} to {place}."
    route, release = found
    if not (yield from calls.follow(rehearsal, start, route, f"carry {goal.item} to {place}")):
        return None
    yield calls.move_hand(release, f"lower {goal.item}")
    yield from calls.set_opening(env.arm("arm"), opening, f"let go of {goal.item}")
    yield calls.move_hand(backed_off(release, _STANDOFF_M), f"leave {goal.item}", precisely=False)
    return None


def _releases(
    env: KitchenEnv, goal: KitchenGoal, start: Posture, hand: Floats, points: Floats
) -> Iterator[Choice]:
    """Yield poses from which to let go, given the hand's present pose and the object's points."""
    radius = float(np.linalg.norm(points[:, :2] - points[:, :2].mean(axis=0), axis=1).max())
    spots = _spots(env, goal, env.scene.objects[str(goal.item)][0], radius)
    for turn, tilt in itertools.product(_PLACE_TURNS_RAD, _PLACE_TILTS_RAD):
        rotation = tilt_rotation(start.base[2], tilt) @ axis_rotation(2, turn)
        turned = points @ rotation.T
        bottom = np.append(turned[:, :2].mean(axis=0), turned[:, 2].min())
        for (rank, spot), drop in itertools.product(enumerate(spots), _DROPS_M):
            cost = rank / 2 + _COST_PER_RAD * (abs(turn) + 2 * tilt) + _COST_PER_DROP_M * drop
            yield Choice(pose_of(spot + drop * UP - bottom, rotation) @ hand, cost, start.opening)


def _spots(env: KitchenEnv, goal: KitchenGoal, item: int, radius: float) -> list[Floats]:
    """Return free points on the goal's place for an object of some radius, the best first."""
    model, data = env.scene.model, env.data
    owners = env.scene.objects[goal.container or str(goal.fixture)]
    hit = np.zeros(1, np.int32)

    def below(origin: Floats) -> Floats | None:
        """Return the point of the place under another, unless something else is on it."""
        depth = mujoco.mj_ray(model, data, origin, -UP, _SOLID, True, item, hit)
        return origin - depth * UP if depth > 0 and model.geom_bodyid[hit[0]] in owners else None

    corners = box_corners(model, data, owners).reshape(-1, 3)
    if goal.container:
        middle = data.xpos[owners[0]]
        spot = below(np.append(middle[:2], corners[:, 2].max() + _LIFT_M))
        return [] if spot is None else [spot]
    boxes = [np.array(region) for region in goal.regions]
    if not boxes:
        corners[:, 2] = env.scene.surface_z + _COUNTER_RAY_M
        boxes = [corners]
    hand = env.arm("arm").end_effector().position
    ring = radius * np.array([[1, 0, 0], [0, 1, 0], [-1, 0, 0], [0, -1, 0]])
    spots = []
    for box in boxes:
        low, high = box.min(axis=0), box.max(axis=0)
        counts = np.maximum((high - low - 2 * radius)[:2] // _SPOT_SPACING_M, 1)
        xs, ys = (
            (low[axis] + high[axis]) / 2 + _SPOT_SPACING_M * (np.arange(count) - (count - 1) / 2)
            for axis, count in enumerate(counts)
        )
        for x, y in itertools.product(xs, ys):
            origin = np.array([x, y, (low[2] + high[2]) / 2])
            under = [below(point) for point in (origin, *(origin + ring))]
            heights = [point[2] for point in under if point is not None]
            if len(heights) == len(under):
                spots.append(np.array([x, y, max(heights)]))
    return sorted(spots, key=lambda spot: math.dist(spot, hand))[:_MAX_SPOTS]
