"""Read the parts of a `Scene` off a robosuite environment. LIBERO's are such, too."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import mujoco
import numpy as np

from rpent_nb.robots.mujoco_sim.goal_predicates import Condition
from rpent_nb.robots.mujoco_sim.placement_sampler import (
    JointRange,
    ObjectPlacement,
    RotationRange,
    SampledRules,
)
from rpent_nb.robots.mujoco_sim.scene import Arm, Gripper, Lamp, Rules, Scene

_CAMERAS = {"agentview": "agentview", "wrist": "robot0_eye_in_hand"}
# The `shut` and `widest` of each kind, as measured in the simulator.
_GRIPPERS = {
    "PandaGripper": (0.007, 0.078),
    "RethinkGripper": (0.0214, 0.044),
    "Robotiq85Gripper": (0.0146, 0.093),
    "Robotiq140Gripper": (0.0194, 0.107),
}


def read_scene(
    env: Any,
    rules: Rules,
    fixtures: Iterable[int],
    surface_z: float,
    objects: Mapping[str, int],
    lamps: Iterable[Lamp] = (),
) -> Scene:
    """The scene. `objects` has the root body of each object and moving part."""
    env.visualize(dict.fromkeys(env._visualizations, False))
    model, robot = env.sim.model._model, env.robots[0]
    return Scene(
        model=model,
        rules=rules,
        arm=_arm(model, robot),
        gripper=_gripper(env, robot),
        base=robot.base_pos.copy(),
        surface_z=surface_z,
        cameras={name: model.camera(stock).id for name, stock in _CAMERAS.items()},
        objects={name: subtree(model, root) for name, root in objects.items()},
        fixtures=np.array(list(fixtures), np.int64),
        lamps=tuple(lamps),
    )


def read_rules(
    env: Any, goal: Condition, items: Iterable[ObjectPlacement], parts: Iterable[JointRange] = ()
) -> SampledRules:
    """The rules of a reset. What no item or part places starts where it is now."""
    robot, qpos = env.robots[0], env.sim.data.qpos.copy()
    arm, noise = tuple(map(int, robot._ref_joint_pos_indexes)), robot.initialization_noise
    qpos[list(arm)] = robot.init_qpos
    return SampledRules(goal, qpos, arm, float(noise["magnitude"]), tuple(items), tuple(parts))


def read_item(env: Any, sampler: Any, thing: Any) -> ObjectPlacement:
    """How a sampler places one of its objects on the table."""
    model = env.sim.model._model
    radius, bottom = float(thing.horizontal_radius), float(thing.bottom_offset[-1])
    margin = radius if sampler.ensure_object_boundary_in_range else 0.0
    if hasattr(sampler, "x_ranges"):
        areas = np.stack([sampler.x_ranges, sampler.y_ranges], 1)
    else:
        areas = np.array([[sampler.x_range, sampler.y_range]])
    body = model.body(thing.root_body)
    is_loose = bool(body.jntnum[0]) and model.jnt_type[body.jntadr[0]] == mujoco.mjtJoint.mjJNT_FREE
    x, y, z = sampler.reference_pos
    return ObjectPlacement(
        name=thing.name,
        fixture=None if is_loose else body.id,
        qpos=int(model.jnt_qposadr[body.jntadr[0]]) if is_loose else None,
        areas=np.add(areas, [margin, -margin]),
        origin=np.array([x, y, sampler.z_offset + z - bottom]),
        radius=radius,
        bottom=bottom,
        top=float(thing.top_offset[-1]),
        keeps_clear=sampler.ensure_valid_placement,
        turns=_turns(sampler.rotation, sampler.rotation_axis),
    )


def geoms_of(env: Any, names: Iterable[str]) -> frozenset[int]:
    """The ids of some geoms."""
    return frozenset(map(env.sim.model.geom_name2id, names))


def subtree(model: mujoco.MjModel, root: int) -> tuple[int, ...]:
    """A body, and all below it."""
    bodies = [root]
    for body in range(root + 1, model.nbody):  # Parents come before their children.
        if model.body_parentid[body] in bodies:
            bodies.append(body)
    return tuple(bodies)


def _turns(rotation: Any, axis: str) -> tuple[RotationRange, ...]:
    ranges = rotation if isinstance(rotation, dict) else {axis: rotation}
    turns = []
    for name, span in ranges.items():
        span = (0, math.tau) if span is None else span
        ends = (min(span), max(span)) if isinstance(span, tuple | list) else (span, None)
        turns.append(RotationRange("xyz".index(name), *ends))
    return tuple(turns)


def _arm(model: mujoco.MjModel, robot: Any) -> Arm:
    gripper = robot.gripper
    closing = gripper.format_action(np.ones(1))  # One substep's worth, from rest.
    rates = np.broadcast_to(closing, len(gripper.actuators))
    return Arm.of(
        model,
        site=robot.controller.eef_name,
        motors=robot.robot_model.actuators,
        fingers=dict(zip(gripper.actuators, rates, strict=True)),
        home=robot.init_qpos,
    )


def _gripper(env: Any, robot: Any) -> Gripper:
    model, geoms = env.sim.model._model, robot.gripper.important_geoms
    left, right = (model.geom(geoms[f"{side}_fingerpad"][0]).id for side in ("left", "right"))
    shut, widest = _GRIPPERS[type(robot.gripper).__name__]
    return Gripper(model.body(robot.robot_model.eef_name).id, (left, right), shut, widest)
