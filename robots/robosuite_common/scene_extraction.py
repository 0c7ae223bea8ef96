"""Extract a `Scene` from a robosuite environment, such as one of LIBERO's.

Call `read_item` for each object, pass the results to `read_rules`, and pass the rules to
`read_scene`. The scene keeps the environment's model, but not the environment.
"""

import math
import os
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
from rpent_nb.robots.mujoco_sim.scene import Arm, Gripper, Lamp, Rules, Scene, subtree

# robosuite's name for each of our cameras.
_CAMERAS = {"agentview": "agentview", "wrist": "robot0_eye_in_hand"}
# `Gripper.shut` and `Gripper.widest` for each gripper class, in metres, measured in the simulator.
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
    files: Iterable[str] = (),
) -> Scene:
    """Build a `Scene` from an environment's model and its first robot.

    It also turns off the environment's visualization sites, so that they are not drawn.

    Args:
        env: A robosuite environment whose first robot is one arm under OSC_POSE control.
        rules: The task's initial states and goal, such as those from `read_rules`.
        fixtures: The ids of the bodies that `rules` place without a free joint.
        surface_z: The height of the surface on which objects stand, in metres.
        objects: The id of the root body of each object and moving part, by name.
        lamps: The sites that light up with a joint.
        files: The files that the model was made from, besides its meshes and textures.

    Raises:
        KeyError: If the gripper is not the Panda's, the Rethink, or a Robotiq 85 or 140.
    """
    env.visualize(dict.fromkeys(env._visualizations, False))
    model = env.sim.model._model
    robot = env.robots[0]
    return Scene(
        model=model,
        rules=rules,
        arm=read_arm(model, robot),
        gripper=read_gripper(env, robot),
        base=robot.base_pos.copy(),
        surface_z=surface_z,
        cameras={name: model.camera(model_name).id for name, model_name in _CAMERAS.items()},
        objects={name: subtree(model, root) for name, root in objects.items()},
        fixtures=np.array(list(fixtures), np.int64),
        lamps=tuple(lamps),
        files=tuple(sorted({*files, *filter(None, os.fsdecode(model.paths).split("\0"))})),
    )


def read_rules(
    env: Any, goal: Condition, items: Iterable[ObjectPlacement], parts: Iterable[JointRange] = ()
) -> SampledRules:
    """Return rules that reproduce an environment's first reset.

    Args:
        env: The environment. Joints that no item or part places start where they are in it now,
            apart from the arm's, which start at the robot's `init_qpos` plus noise.
        goal: The condition under which the task is solved.
        items: The objects' placements, in the order in which the environment samples them.
        parts: The joints, such as a drawer's, whose starting positions are drawn.
    """
    robot = env.robots[0]
    qpos = env.sim.data.qpos.copy()
    arm = tuple(map(int, robot._ref_joint_pos_indexes))
    noise = robot.initialization_noise
    qpos[list(arm)] = robot.init_qpos
    return SampledRules(goal, qpos, arm, float(noise["magnitude"]), tuple(items), tuple(parts))


def read_item(env: Any, sampler: Any, thing: Any) -> ObjectPlacement:
    """Return the rule by which a sampler places one of its objects on the table.

    Args:
        env: The environment.
        sampler: A robosuite `UniformRandomSampler`, or a LIBERO sampler with several ranges.
        thing: One of the sampler's `mujoco_objects`.
    """
    model = env.sim.model._model
    radius = float(thing.horizontal_radius)
    bottom = float(thing.bottom_offset[-1])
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
        turns=_rotation_ranges(sampler.rotation, sampler.rotation_axis),
    )


def geoms_of(env: Any, names: Iterable[str]) -> frozenset[int]:
    """Return the ids of the geoms with these names."""
    return frozenset(map(env.sim.model.geom_name2id, names))


def _rotation_ranges(rotation: Any, axis: str) -> tuple[RotationRange, ...]:
    ranges = rotation if isinstance(rotation, dict) else {axis: rotation}
    rotations = []
    for name, span in ranges.items():
        span = (0, math.tau) if span is None else span
        ends = (min(span), max(span)) if isinstance(span, tuple | list) else (span, None)
        rotations.append(RotationRange("xyz".index(name), *ends))
    return tuple(rotations)


def read_arm(model: mujoco.MjModel, robot: Any) -> Arm:
    """Return the joints, actuators and gains of one of an environment's `robots`."""
    gripper = robot.gripper
    closing = gripper.format_action(np.ones(1))  # The command after one substep of closing.
    rates = np.broadcast_to(closing, len(gripper.actuators))
    controller = robot.controller
    arm = Arm.of(
        model,
        site=controller.eef_name,
        motors=robot.robot_model.actuators,
        fingers=dict(zip(gripper.actuators, rates, strict=True)),
        home=robot.init_qpos,
    )
    return arm._replace(
        kp=np.array(controller.kp, np.float64),
        kd=np.array(controller.kd, np.float64),
        action_scale=np.array(controller.output_max, np.float64),
    )


def read_gripper(env: Any, robot: Any) -> Gripper:
    """Return how to read the gripper of one of an environment's `robots`."""
    model = env.sim.model._model
    geoms = robot.gripper.important_geoms
    left, right = (model.geom(geoms[f"{side}_fingerpad"][0]).id for side in ("left", "right"))
    shut, widest = _GRIPPERS[type(robot.gripper).__name__]
    return Gripper(model.body(robot.robot_model.eef_name).id, (left, right), shut, widest)
