"""Make a stock environment once, read a `Scene` off it, and let it go."""

import itertools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from rpent_nb.cache import key_of
from rpent_nb.errors import SimulatorError
from rpent_nb.robot import Floats
from rpent_nb.robots.libero import package
from rpent_nb.robots.libero.catalog import STATES_PER_TASK, LiberoTask
from rpent_nb.robots.libero.goal import CONDITIONS, Condition, joint_condition, read_goal
from rpent_nb.robots.libero.placement import Item, Placement, read_placement
from rpent_nb.robots.scene import Arm, Lamp, Layout, Scene
from rpent_nb.robots.scene_cache import cached_scene

_CAMERAS = {"agentview": "agentview", "wrist": "robot0_eye_in_hand"}
_SETTLING = np.tile([0, 0, 0, 0, 0, 0, -1.0], (10, 1))
_POSTURE_KP = 10.0


@dataclass(frozen=True)
class LiberoRules:
    """Implements `Rules`."""

    initial_states: Floats
    placement: Placement
    goal: tuple[Condition, ...]

    def layout(self, seed: int) -> Layout:
        return Layout(self.initial_states[seed % STATES_PER_TASK], self.placement.sample(seed))

    def solved(self, data: mujoco.MjData) -> bool:
        return all(condition.holds(data) for condition in self.goal)


def load_scene(task: LiberoTask) -> Scene:
    """A task's scene, from the cache if it is there. That needs no import of robosuite."""
    files = (file.read_bytes() for file in (task.task_file, Path(package.__file__)))
    states = np.ascontiguousarray(package.initial_states(task.states_file))
    inputs = key_of(package.fingerprint(), states, *files)
    classes = (LiberoRules, Placement, Item, *CONDITIONS)
    return cached_scene(inputs, lambda: build_scene(task), classes)


def build_scene(task: LiberoTask) -> Scene:
    """Compile a task's scene."""
    env = package.make_env(task.task_file).env
    env.visualize(dict.fromkeys(env._visualizations, False))
    model, robot = env.sim.model._model, env.robots[0]
    states = np.asarray(package.initial_states(task.states_file), dtype=np.float64)
    if states.shape[1] != 1 + model.nq + model.nv:
        raise SimulatorError(f"The initial states of {task.suite} task {task.index} don't fit it.")
    placement = read_placement(env)
    return Scene(
        model=model,
        rules=LiberoRules(states, placement, read_goal(env)),
        arm=_read_arm(env, model),
        hand_body=model.body(robot.robot_model.eef_name).id,
        base=robot.base_pos.copy(),
        surface_z=_surface(env, model),
        cameras={name: model.camera(stock).id for name, stock in _CAMERAS.items()},
        objects=_read_objects(env, model),
        fixtures=np.array(placement.fixtures, dtype=np.int64),
        lamps=_read_lamps(env, model),
        settling=_SETTLING,
    )


def _surface(env: Any, model: mujoco.MjModel) -> float:
    """The height of the table or floor. LIBERO's own figure is up to 3.5 cm off."""
    data, hit, down = env.sim.data._data, np.zeros(1, np.int32), np.array([0, 0, -1.0])
    heights = []
    for x, y in itertools.product(np.linspace(-0.2, 0.2, 5), repeat=2):
        origin = np.add(env.workspace_offset, [x, y, 0.1])
        distance = mujoco.mj_ray(model, data, origin, down, None, 1, -1, hit)
        if model.body_rootid[model.geom_bodyid[hit[0]]] not in env.obj_body_id.values():
            heights.append(origin[2] - distance)
    return float(np.median(heights))


def _read_arm(env: Any, model: mujoco.MjModel) -> Arm:
    robot = env.robots[0]
    controller, gripper = robot.controller, robot.gripper
    fingers = np.array([model.actuator(name).id for name in gripper.actuators], dtype=np.int64)
    return Arm(
        site=model.site(controller.eef_name).id,
        substeps=int(env.control_timestep / env.model_timestep),
        qpos=np.array(controller.qpos_index, dtype=np.int64),
        dofs=np.array(controller.qvel_index, dtype=np.int64),
        motors=np.array(robot._ref_joint_actuator_indexes, dtype=np.int64),
        torque_range=np.column_stack(robot.torque_limits),
        home=np.array(controller.initial_joint, dtype=np.float64),
        action_scale=np.array(controller.output_max, dtype=np.float64),
        kp=np.array(controller.kp, dtype=np.float64),
        kd=np.array(controller.kd, dtype=np.float64),
        posture_kp=_POSTURE_KP,
        finger_qpos=np.array(robot._ref_gripper_joint_pos_indexes, dtype=np.int64),
        finger_dofs=np.array(robot._ref_gripper_joint_vel_indexes, dtype=np.int64),
        finger_motors=fingers,
        finger_range=model.actuator_ctrlrange[fingers],
        finger_rate=np.array([-gripper.speed, gripper.speed]),
    )


def _read_objects(env: Any, model: mujoco.MjModel) -> dict[str, tuple[int, ...]]:
    def subtree(root: int) -> tuple[int, ...]:
        bodies = [root]
        for body in range(root + 1, model.nbody):  # Parents come before their children.
            if model.body_parentid[body] in bodies:
                bodies.append(body)
        return tuple(bodies)

    objects = {name: subtree(root) for name, root in env.obj_body_id.items()}
    parts = [body for bodies in objects.values() for body in bodies[1:] if model.body_jntnum[body]]
    return objects | {model.body(body).name: subtree(body) for body in parts}


def _read_lamps(env: Any, model: mujoco.MjModel) -> tuple[Lamp, ...]:
    lamps = []
    for name in env.visualization_sites_list:
        switch = joint_condition(env, "turnon", name)
        for site_name, _ in env.get_object(name).object_properties["vis_site_names"].values():
            site = model.site(site_name)
            lamps.append(Lamp(site.id, switch.qpos[-1], switch.low, 1 - float(site.rgba[3])))
    return tuple(lamps)
