"""Stand-ins for RPent's environment servers. Each yields what `serving` does, and its `methods`."""

import contextlib
import math

import numpy as np
from scipy.spatial.transform import Rotation

from rpent_nb.config.options import Options
from rpent_nb.env.camera import Orbit
from rpent_nb.env.sim_thread import SimThread
from rpent_nb.env.task_lookup import find_task
from tests.services import serving

NEAR_M, FAR_M = 0.01, 500.0


def calibration(camera, key):
    pose = {key: camera.intrinsics.tolist(), "extrinsic_cam2world": camera.pose.tolist()}
    return {**pose, "depth_near": NEAR_M, "depth_far": FAR_M}


class LiberoWorld:
    """Our own simulator, behind the methods of RPent's LIBERO server."""

    def __init__(self, thread, meta):
        self.sim, self.meta, self.steps, self.done = thread.simulator, meta, None, False

    def get_env_meta(self):
        return self.meta

    def reset(self):
        self.sim.reset(self.meta["seed"])
        self.steps, self.done = 0, False
        return {"states": np.float32(self.sim.vla_state())}, {}

    def step(self, action):
        if self.done:
            raise ValueError("step called after episode done")
        solved = bool(self.sim.step(action))
        self.steps += 1
        truncated = self.steps >= self.meta["max_episode_steps"]
        self.done = solved or truncated
        info = {"episode": {"episode_len": np.int32([self.steps])}}
        observation = {"states": np.float32(self.sim.vla_state())}
        return observation, 0.0, {"__npscalar__": solved, "dtype": "bool"}, truncated, info

    def raw_obs(self):
        if self.steps is None:
            raise ValueError("'NoneType' object is not subscriptable")
        sim, scene = self.sim, self.sim.scene
        return {
            "robot0_eef_pos": sim.hand().position,
            "robot0_eef_quat": np.roll(sim.data.xquat[scene.gripper.body], -1),
            "robot0_gripper_qpos": sim.data.qpos[scene.arm.finger_qpos],
            "robot0_joint_pos": sim.data.qpos[scene.arm.qpos],
        }

    def render_camera(self, name, height, width, depth):
        state, camera = self.sim.snapshot(), self._camera(name)
        colour = self.sim.render(state, None, camera, width, "draft")[::-1]
        if not depth:
            return colour
        metres = np.nan_to_num(self.sim.depth(state, camera, width), nan=FAR_M)
        return colour, np.float32((1 - NEAR_M / metres) / (1 - NEAR_M / FAR_M))[::-1]

    def get_camera_meta(self, name, height, width):
        camera = self.sim.camera(self.sim.snapshot(), self._camera(name), width)
        return calibration(camera, "intrinsic_K")

    def _camera(self, name):
        return {"agentview": "agentview", "robot0_eye_in_hand": "wrist"}[name]


class KitchenWorld:
    """A hand on a base over an empty floor. It is solved once the hand is above 1.4 m."""

    def __init__(self, meta):
        self.meta, self.resets = meta, 0

    def get_env_meta(self):
        return self.meta

    def reset(self):
        self.resets += 1
        self.base, self.heading = np.array([2.0, -1.0, 0.7]), math.pi / 2
        self.hand = np.array([0.3, 0.0, 0.5])  # In the base's frame.
        return self._observation()

    def step(self, action):
        self.hand = self.hand + 0.0125 * action[:3]
        self.base = self.base + self._rotation().apply([*0.03 * action[7:9], 0])
        self.heading += 0.06 * action[9]
        return self._observation(), 0.0, False, {}

    def check_success(self):
        return bool(self.base[2] + self.hand[2] > 1.4)

    def get_task_language(self):
        return f"Open drawer {self.resets}."

    def get_camera_meta(self, name, height, width):
        if name == "mobilebase0_navview":
            raise ValueError(f'Traceback (most recent call last):\n  ...\nNo "camera" {name}')
        above = Orbit(0, -90, 2, (*self.base[:2], 0)).calibration(60, width)
        return calibration(above, "intrinsic")

    def render_camera(self, name, height, width, depth):
        colour = np.zeros((height, width, 3), np.uint8)
        colour[0] = 255  # The bottom row.
        return colour, np.full((height, width), 2, np.float32)

    def _rotation(self):
        return Rotation.from_euler("z", self.heading)

    def _observation(self):
        rotation = self._rotation()
        return {
            "robot0_eef_pos": self.base + rotation.apply(self.hand),
            "robot0_eef_quat": (rotation * Rotation.from_euler("x", math.pi)).as_quat(),
            "robot0_gripper_qpos": np.array([0.04, -0.04]),
            "robot0_base_pos": self.base,
            "robot0_base_quat": rotation.as_quat(),
        }


@contextlib.contextmanager
def _serving_world(world, run):
    def remote(method):
        return lambda *arguments: run(lambda: method(*arguments))

    names = (name for name in vars(type(world)) if name[0] != "_")
    methods = {f"env.{name}": remote(getattr(world, name)) for name in names}
    with serving(methods) as server:
        server.methods, server.world = methods, world
        yield server


@contextlib.contextmanager
def libero_server(suite, task, seed):
    meta = {"suite": suite, "task": task, "seed": seed, "max_episode_steps": 10000}
    thread = SimThread(*find_task(Options.build(suite=suite, task=task, seed=seed)))
    with (
        contextlib.closing(thread),
        _serving_world(LiberoWorld(thread, meta), thread.executor.call) as server,
    ):
        yield server


def robocasa_server(task_name="OpenDrawer", split="target", seed=3):
    meta = {"task_name": task_name, "split": split, "seed": seed, "camera_h": 256, "camera_w": 256}
    return _serving_world(KitchenWorld(meta), lambda job: job())
