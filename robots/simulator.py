"""One arm in one scene: stepping, snapshots, and looking at any snapshot."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager

import mujoco
import numpy as np
from numpy.typing import NDArray

from rpent_nb.errors import SimulatorError, UsageError
from rpent_nb.robot import Edits, Floats, Image, Quality, Start, Writes
from rpent_nb.robots.camera import Camera
from rpent_nb.robots.controller import Controller
from rpent_nb.robots.hand import Hand
from rpent_nb.robots.model_edits import ModelEdits, differences, only_looks
from rpent_nb.robots.renderer import Renderer
from rpent_nb.robots.scene import Scene

_PHYSICS = mujoco.mjtState.mjSTATE_INTEGRATION
_STATE_FIELDS = (
    *("time", "qpos", "qvel", "act", "ctrl", "qfrc_applied", "xfrc_applied", "eq_active"),
    *("mocap_pos", "mocap_quat", "userdata", "plugin_state"),
)
"""Those of `_PHYSICS`, apart from the solver's warm start, which even `mj_forward` rewrites."""


class ArmSimulator:
    """Implements `rpent_nb.robot.Simulator`.

    A snapshot is MuJoCo's integration state (time and `qpos` first), the controller's memory, the
    fixtures' poses and the last gripper command.
    """

    action_size = 7

    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        self.model = scene.model
        self.data = mujoco.MjData(self.model)
        self.cameras = tuple(scene.cameras)
        self.steps_per_second = round(1 / (scene.arm.substeps * self.model.opt.timestep))
        self._controller = Controller(self.model, self.data, scene.arm)
        self._renderer = Renderer(self.model)
        self._scratch = mujoco.MjData(self.model)
        self._edits = ModelEdits(self.model, scene.fixtures)
        self._grip = -1.0
        physics = mujoco.mj_stateSize(self.model, _PHYSICS)
        self._physics = slice(physics)
        self._memory = slice(physics, physics + len(self._controller.memory))
        self._fixtures = slice(self._memory.stop, self._memory.stop + 7 * len(scene.fixtures))

    @property
    def loading_s(self) -> float:
        """Seconds spent setting the renderer up."""
        return self._renderer.loading_s

    def reset(self, seed: int) -> Start:
        """Set the seed's layout and let it settle."""
        self._edits.restore({})
        layout = self.scene.rules.layout(seed)
        self._place_fixtures(layout.fixture_poses)
        self._controller.reset()
        self.data.time = layout.state[0]
        self.data.qpos[:], self.data.qvel[:] = np.split(layout.state[1:], [self.model.nq])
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
        # LIBERO judges on the poses from before the last substep's integration. They are
        # refreshed only afterwards, so that what a tool reads follows from the snapshot alone.
        solved = self.scene.rules.solved(self.data)
        mujoco.mj_kinematics(self.model, self.data)
        return solved

    def snapshot(self) -> Floats:
        """The whole state, as a new vector."""
        state = np.empty(self._fixtures.stop + 1)
        mujoco.mj_getState(self.model, self.data, state[self._physics], _PHYSICS)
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
        mujoco.mj_setState(self.model, self.data, state[self._physics], _PHYSICS)
        self._controller.memory[:] = state[self._memory]
        self._grip = float(state[-1])
        # Not mj_forward: it would overwrite the solver's warm start.
        mujoco.mj_fwdPosition(self.model, self.data)
        mujoco.mj_fwdVelocity(self.model, self.data)

    def writes_since(self, state: Floats, edits: Edits) -> Writes:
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
        return Writes(values | warm_start if physical else values, physical)

    def leads_to(self, start: Floats, edits: Edits, actions: Floats, end: Floats) -> bool:
        """Whether actions alone lead from one snapshot to another, tried on data of its own."""
        if not only_looks(place for place, _ in edits.items() ^ self._edits.read().items()):
            return False
        data, controller = self._double
        mujoco.mj_setState(self.model, data, start[self._physics], _PHYSICS)
        controller.memory[:] = start[self._memory]
        for action in actions:
            controller.step(action)
        reached = start.copy()
        mujoco.mj_getState(self.model, data, reached[self._physics], _PHYSICS)
        reached[self._memory] = controller.memory
        return np.array_equal(reached[:-1], end[:-1])

    def hand_position(self, state: Floats) -> Floats:
        """Where the hand is in a snapshot."""
        return self.hand(state).position

    def hand(self, state: Floats | None = None) -> Hand:
        """The hand now, or in a snapshot."""
        if state is None:
            return self._read_hand(self.data, self._grip)
        with self._posed(state) as data:
            return self._read_hand(data, float(state[-1]))

    def camera(self, state: Floats, name: str, size: int) -> Camera:
        """A camera's calibration in a snapshot, for square images of `size` pixels."""
        index = self.scene.cameras[name]
        with self._posed(state) as data:
            position, axes = data.cam_xpos[index], data.cam_xmat[index].reshape(3, 3)
            return Camera.from_mujoco(position, axes, self.model.cam_fovy[index], size)

    def render(
        self, state: Floats, edits: Edits, camera: str, size: int, quality: Quality
    ) -> Image:
        """The colour image of a snapshot."""
        with self._edits.borrowed(edits), self._posed(state) as data:
            return self._renderer.colour(data, self.scene.cameras[camera], size, quality)

    def depth(self, state: Floats, camera: str, size: int) -> Floats:
        """Metres along the optical axis for each pixel; NaN where nothing is seen."""
        with self._posed(state) as data:
            return self._renderer.depth(data, self.scene.cameras[camera], size)

    def bodies(self, state: Floats, camera: str, size: int) -> NDArray[np.int32]:
        """The body that each pixel shows, or -1. This is ground truth."""
        with self._posed(state) as data:
            return self._renderer.bodies(data, self.scene.cameras[camera], size)

    def close(self) -> None:
        """Free the GL context."""
        self._renderer.close()

    @functools.cached_property
    def _double(self) -> tuple[mujoco.MjData, Controller]:
        data = mujoco.MjData(self.model)
        return data, Controller(self.model, data, self.scene.arm)

    def _read_hand(self, data: mujoco.MjData, grip: float) -> Hand:
        return Hand(
            position=data.site_xpos[self.scene.arm.site].copy(),
            rotation=data.xmat[self.scene.hand_body].reshape(3, 3).copy(),
            opening=float(np.abs(data.qpos[self.scene.arm.finger_qpos]).sum()),
            grip=grip,
        )

    def _fixture_poses(self) -> Floats:
        bodies = self.scene.fixtures
        return np.concatenate([self.model.body_pos[bodies], self.model.body_quat[bodies]], axis=1)

    def _place_fixtures(self, poses: Floats) -> None:
        poses = poses.reshape(-1, 7)
        self.model.body_pos[self.scene.fixtures] = poses[:, :3]
        self.model.body_quat[self.scene.fixtures] = poses[:, 3:]

    @contextmanager
    def _posed(self, state: Floats) -> Iterator[mujoco.MjData]:
        """Scratch data in the pose of a snapshot. What lives in the model is put back after."""
        model, data = self.model, self._scratch
        fixtures, colours = self._fixture_poses(), model.site_rgba.copy()
        try:
            self._place_fixtures(state[self._fixtures])
            mujoco.mj_setState(model, data, state[self._physics], _PHYSICS)
            mujoco.mj_kinematics(model, data)
            mujoco.mj_comPos(model, data)
            mujoco.mj_camlight(model, data)
            for lamp in self.scene.lamps:
                if data.qpos[lamp.qpos] > lamp.threshold:
                    model.site_rgba[lamp.site, 3] = lamp.alpha_on
            yield data
        finally:
            self._place_fixtures(fixtures)
            model.site_rgba[:] = colours
