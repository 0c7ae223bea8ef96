"""Render and measure the snapshots of a MuJoCo scene that has several arms."""

import functools
from collections.abc import Mapping

import numpy as np

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.arm.end_effector import EndEffectorState
from rpent_nb.robots.mujoco_sim.render.canvas import Canvas
from rpent_nb.robots.mujoco_sim.scene import Scene
from rpent_nb.robots.mujoco_sim.state_renderer import MujocoStateRenderer, end_effector_of


class RecordedArm:
    """Reads one of a renderer's arms off snapshots."""

    def __init__(self, renderer: "SeveralArmRenderer", name: str) -> None:
        self._renderer = renderer
        self._name = name

    def end_effector(self, state: Floats) -> EndEffectorState:
        """Return the end effector's state in a snapshot."""
        return self._renderer.end_effector_in(state, self._name)


class SeveralArmRenderer(MujocoStateRenderer):
    """A `MujocoStateRenderer` of several arms, each on a base of its own, and no fixtures.

    A snapshot ends with the arms' last gripper commands in reverse order. So the first arm's is the
    last number, where the base class reads it.

    Args:
        arm_scenes: For each arm, by name, the scene with its `arm`, `gripper` and `base`. They
            share all else, the model too.
        canvas: For a render copy, the original's `canvas`.
    """

    _SCENE_HOLDERS = (*MujocoStateRenderer._SCENE_HOLDERS, "arm_scenes")

    def __init__(self, arm_scenes: Mapping[str, Scene], canvas: Canvas | None = None) -> None:
        super().__init__(next(iter(arm_scenes.values())), canvas)
        self.arm_scenes = arm_scenes
        self.arm_names = tuple(arm_scenes)

    def arm(self, name: str) -> RecordedArm:
        """Return the reader of one arm."""
        return RecordedArm(self, name)

    def grip_in(self, state: Floats, name: str) -> float:
        """Return an arm's last gripper command in a snapshot."""
        return float(state[-1 - self.arm_names.index(name)])

    def end_effector_in(self, state: Floats, name: str) -> EndEffectorState:
        """Return the state of an arm's end effector in a snapshot."""
        with self._posed(state) as data:
            return end_effector_of(self.arm_scenes[name], data, self.grip_in(state, name))

    def own_depth(self, state: Floats, camera: str, size: int) -> Floats:
        """Return the depth image of the arms alone."""
        roots = (self.model.body_rootid[scene.gripper.body] for scene in self.arm_scenes.values())
        with self._posed(state) as data:
            view = self._resolve_camera(camera)
            depths = [self._renderer.depth_of(root, data, view, size) for root in roots]
        return functools.reduce(np.fmin, depths)

    def _workspace_centre(self) -> tuple[float, float]:
        x, y, _ = np.mean([scene.base for scene in self.arm_scenes.values()], axis=0)
        return x, y
