"""One arm in one scene: stepping and snapshots."""

import copy
import dataclasses
import functools
import math
import time
from collections.abc import Callable, Mapping, Sequence

import mujoco
import numpy as np

from rpent_nb._util.arrays import Floats, Image
from rpent_nb.env.interface import Edits, StateDiff
from rpent_nb.env.simulator import Start
from rpent_nb.errors import SimulatorError, UsageError
from rpent_nb.robots.arm.end_effector import EndEffectorState
from rpent_nb.robots.arm.interface import ArmInterface, ArmSpec
from rpent_nb.robots.mujoco_sim.model_diff import differences, only_looks
from rpent_nb.robots.mujoco_sim.physics.controller import OscController
from rpent_nb.robots.mujoco_sim.scene import Scene
from rpent_nb.robots.mujoco_sim.state_renderer import PHYSICS, MujocoStateRenderer

_STATE_FIELDS = (
    *("time", "qpos", "qvel", "act", "ctrl", "qfrc_applied", "xfrc_applied", "eq_active"),
    *("mocap_pos", "mocap_quat", "userdata", "plugin_state"),
)
"""Those of `PHYSICS`, apart from the solver's warm start, which even `mj_forward` rewrites."""


class MujocoArm:
    """The `ArmInterface` of a `MujocoArmSimulator`."""

    def __init__(self, simulator: "MujocoArmSimulator") -> None:
        scene = simulator.scene
        self._simulator = simulator
        self.spec = ArmSpec(
            base_position=scene.base,
            surface_z=scene.surface_z,
            max_opening=scene.gripper.widest,
            translation_scale=scene.arm.action_scale[0],
            rotation_scale=scene.arm.action_scale[3],
        )

    def end_effector(self, state: Floats | None = None) -> EndEffectorState:
        return self._simulator.hand(state)

    def action(self, dpos: Floats, drot: Floats, grip: float) -> Floats:
        return np.concatenate([dpos, drot, [grip]])


class MujocoArmSimulator(MujocoStateRenderer):
    """Implements `Simulator`, `HasArms`, `MasksItself`, `VlaSensors` and `GroundTruthMasks`."""

    action_size = 7

    def __init__(self, scene: Scene) -> None:
        super().__init__(scene)
        self.data = mujoco.MjData(self.model)
        self.cameras = tuple(scene.cameras)
        self.steps_per_second = round(1 / (scene.arm.substeps * self.model.opt.timestep))
        self._controller = OscController(self.model, self.data, scene.arm)
        self._grip, self._copying_s = -1.0, 0.0
        self._memory = slice(self._physics.stop, self._physics.stop + len(self._controller.memory))

    @property
    def loading_s(self) -> float:
        """Seconds spent setting the renderer up, and copying the scene for a twin."""
        return self._renderer.loading_s + self._copying_s

    def reset(self, seed: int) -> Start:
        """Set the seed's layout and let it settle."""
        layout = self.scene.rules.layout(seed)
        self._edits.restore({})
        self._place_fixtures(layout.fixture_poses)
        self._controller.reset(self.scene.arm.home if layout.home is None else layout.home)
        self.data.time, self.data.qpos[:], self.data.qvel[:] = layout.time, layout.qpos, layout.qvel
        verdicts = [self.step(action) for action in self.scene.settling]
        return Start(self.scene.settling, any(verdicts))

    def step(self, action: Floats) -> bool:
        """Advance one control step, and say whether the goal holds."""
        due = self.data.time + 1 / self.steps_per_second
        self._controller.step(action)
        if abs(self.data.time - due) > self.model.opt.timestep / 2:
            # MuJoCo's only answer to a diverging state is to reset it, clock included.
            raise SimulatorError("The physics diverged, so the step was undone.")
        self._grip = float(action[6])
        # robosuite judges on the poses from before the last substep's integration. They are
        # refreshed only afterwards, so that what a tool reads follows from the snapshot alone.
        solved = self.scene.rules.solved(self.data)
        mujoco.mj_kinematics(self.model, self.data)
        return solved

    def snapshot(self) -> Floats:
        """The whole state, as a new vector."""
        state = np.empty(self._memory.stop - self._fixtures.start)
        mujoco.mj_getState(self.model, self.data, state[self._physics], PHYSICS)
        state[self._memory] = self._controller.memory
        state[self._fixtures] = self._fixture_poses().ravel()
        state[-1] = self._grip
        return state

    def model_edits(self) -> Edits:
        """How the model differs from the scene as it was built."""
        return self._edits.read()

    def restore(self, state: Floats, edits: Edits) -> None:
        """Return to a snapshot and a model."""
        self._edits.restore(edits)
        self._place_fixtures(state[self._fixtures])
        mujoco.mj_setState(self.model, self.data, state[self._physics], PHYSICS)
        self._controller.memory[:] = state[self._memory]
        self._grip = float(state[-1])
        # Not mj_forward: it would overwrite the solver's warm start.
        mujoco.mj_fwdPosition(self.model, self.data)
        mujoco.mj_fwdVelocity(self.model, self.data)

    def writes_since(self, state: Floats, edits: Edits) -> StateDiff:
        """What differs from a snapshot and a model."""
        live, values = self.snapshot(), self._edits.since(edits)
        if not np.isfinite([*live, *values.values()]).all():
            raise UsageError("NaN or infinity was written to the simulator.")
        poses = {name: getattr(self.model, name).copy() for name in ("body_pos", "body_quat")}
        with self._posed(state) as old:
            for name, new in poses.items():
                values |= differences(f"model.{name}", getattr(self.model, name), new)
            for name in _STATE_FIELDS:
                values |= differences(f"data.{name}", getattr(old, name), getattr(self.data, name))
            warm_start = differences(
                "data.qacc_warmstart", old.qacc_warmstart, self.data.qacc_warmstart
            )
        physical = not only_looks(values)
        self.restore(live if physical else state, self._edits.read())
        return StateDiff(values | warm_start if physical else values, physical)

    def leads_to(self, start: Floats, edits: Edits, actions: Floats, end: Floats) -> bool:
        """Whether actions alone lead from one snapshot to another, tried on data of its own."""
        if not only_looks(place for place, _ in edits.items() ^ self._edits.read().items()):
            return False
        data, controller = self._double
        mujoco.mj_setState(self.model, data, start[self._physics], PHYSICS)
        controller.memory[:] = start[self._memory]
        for action in actions:
            controller.step(action)
        reached = start.copy()
        mujoco.mj_getState(self.model, data, reached[self._physics], PHYSICS)
        reached[self._memory] = controller.memory
        return np.array_equal(reached[:-1], end[:-1])

    def hand(self, state: Floats | None = None) -> EndEffectorState:
        """The hand now, or in a snapshot."""
        return self._read_hand(self.data, self._grip) if state is None else self._hand_in(state)

    def arm(self, name: str) -> ArmInterface:
        """Return the scene's only arm."""
        return MujocoArm(self)

    @property
    def object_bodies(self) -> Mapping[str, Sequence[int]]:
        """The ids of each object's bodies, by the object's name. This is ground truth."""
        return self.scene.objects

    def vla_images(self, size: int) -> tuple[Image, Image]:
        """Return the `agentview` and `wrist` images, with the benchmark's exact pixels."""
        state = self.snapshot()
        main = self.render(state, None, "agentview", size, "exact")
        return main, self.render(state, None, "wrist", size, "exact")

    def vla_state(self) -> Floats:
        """Return the end effector's position and rotation vector, then the finger joints."""
        # The quaternion keeps MuJoCo's sign, as in LIBERO. A gripper that points down is rotated by
        # about pi, where the usual choice of the smaller angle would flip the axis back and forth.
        quaternion = self.data.xquat[self.scene.gripper.body]
        w, axis = quaternion[0], quaternion[1:]
        rotation = axis * (2 * math.atan2(sine, w) / sine if (sine := math.hypot(*axis)) else 0)
        fingers = self.data.qpos[self.scene.arm.finger_qpos]
        return np.array([*self.hand().position, *rotation, *fingers])

    def twin(self) -> Callable[[], MujocoStateRenderer]:
        """Copy the scene as it was built. The slow part is left to the function returned."""
        began = time.monotonic()
        with self._edits.borrowed({}):
            scene = dataclasses.replace(self.scene, model=copy.copy(self.model))
        self._copying_s += time.monotonic() - began
        return lambda: MujocoStateRenderer(scene, eager=True)

    @functools.cached_property
    def _double(self) -> tuple[mujoco.MjData, OscController]:
        data = mujoco.MjData(self.model)
        return data, OscController(self.model, data, self.scene.arm)
