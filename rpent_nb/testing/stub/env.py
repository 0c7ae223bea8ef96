"""The stub's environments: one with no optional capability, and one with all of them."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rpent_nb._util.arrays import Floats, Image
from rpent_nb.env.camera import Orbit, PinholeCamera, RgbdImage
from rpent_nb.env.interface import (
    EDIT_PATH,
    CameraSpec,
    Edits,
    EnvSpec,
    Quality,
    ResetInfo,
    StateDiff,
    StateRenderer,
    StepResult,
)
from rpent_nb.errors import UsageError
from rpent_nb.robots.arm.end_effector import EndEffectorState
from rpent_nb.robots.arm.interface import ArmEnv, ArmInterface, ArmSpec
from rpent_nb.testing.stub import world
from rpent_nb.testing.stub.raycast import RaycastImage
from rpent_nb.testing.stub.world import StubData, StubModel

Goal = Callable[[StubModel, StubData], bool]
"""Returns whether a task is solved."""

_SETTLING_STEPS = 10  # As many as LIBERO takes.
_WORKSPACE_MIDDLE = (-0.1, 0.0, 0.15)
_FIXED_FOV_DEG = 45
_WRIST_FOV_DEG = 75
_WRIST_OFFSET_M = np.array([0.05, 0, -0.095])  # In the gripper's frame, as are the axes.
_WRIST_AXES = np.array([[0.0, -1, 0], [1, 0, 0], [0, 0, 1]])
_MODEL_FIELDS = ("geom_size", "geom_rgba")
_DATA_FIELDS = ("time", "qpos", "ctrl", "held")


class StubCamera(NamedTuple):
    """A camera's resolution, and its fixed viewpoint. None mounts it on the first gripper."""

    spec: CameraSpec
    viewpoint: Orbit | None


class StubArm:
    """The `ArmInterface` of one of the stub's arms."""

    def __init__(self, spec: ArmSpec, data: StubData, index: int) -> None:
        self.spec = spec
        self._data = data
        self._index = index

    def end_effector(self, state: Floats | None = None) -> EndEffectorState:
        data = self._data if state is None else StubData(len(self._data.arms), state)
        return data.end_effector(self._index)

    def action(self, dpos: Floats, drot: Floats, grip: float) -> Floats:
        return np.concatenate([dpos, drot, [grip]])


class BareStubEnv:
    """An `Env` with arms and no optional capability, as a real robot would be.

    Args:
        goal: Says whether the task is solved.
        cameras: The cameras, by name.
        arms: The arms' names.
    """

    def __init__(self, goal: Goal, cameras: Mapping[str, StubCamera], arms: Sequence[str]) -> None:
        self.spec = EnvSpec(
            action_size=world.ARM_ACTION_SIZE * len(arms),
            control_hz=world.CONTROL_HZ,
            cameras={name: camera.spec for name, camera in cameras.items()},
            arms=tuple(arms),
        )
        self._goal = goal
        self._cameras = cameras
        self._arm_specs = world.arm_specs(len(arms))
        self._model = StubModel()
        self._data = StubData(len(arms))

    def reset(self, seed: int) -> ResetInfo:
        self._set_model(StubModel())
        world.lay_out(self._model, self._data, self._arm_specs, seed)
        settling = np.tile([0, 0, 0, 0, 0, 0, -1.0], (_SETTLING_STEPS, len(self.spec.arms)))
        for action in settling:
            world.step(self._model, self._data, self._arm_specs, action)
        return ResetInfo(self._data.state.copy(), settling_actions=settling)

    def step(self, action: Floats) -> StepResult:
        world.step(self._model, self._data, self._arm_specs, action)
        return StepResult(self._data.state.copy(), self._goal(self._model, self._data))

    def capture(self, camera: str) -> RgbdImage:
        spec = self.spec.cameras[camera]
        size = max(spec.width, spec.height)
        image = self._draw(self._model, self._data, camera, size)
        depth = image.depth() if spec.has_depth else None
        return RgbdImage(image.colour(), depth, self._calibration(self._data, camera, size))

    def close(self) -> None:
        pass

    def arm(self, name: str) -> ArmInterface:
        index = self.spec.arms.index(name)
        return StubArm(self._arm_specs[index], self._data, index)

    def _set_model(self, model: StubModel) -> None:
        """Copy a model into the live one in place, because a person may hold its arrays."""
        for field in _MODEL_FIELDS:
            getattr(self._model, field)[:] = getattr(model, field)

    def _draw(
        self, model: StubModel, data: StubData, camera: str | Orbit, size: int
    ) -> RaycastImage:
        boxes = [*world.object_boxes(model, data), *world.robot_boxes(data)]
        return RaycastImage(self._calibration(data, camera, size), boxes)

    def _calibration(self, data: StubData, camera: str | Orbit, size: int) -> PinholeCamera:
        if isinstance(camera, Orbit):
            return camera.around(_WORKSPACE_MIDDLE).calibration(_FIXED_FOV_DEG, size)
        spec, viewpoint = self._cameras[camera]
        height, width = spec.shape(size)
        if viewpoint is not None:
            square = viewpoint.calibration(_FIXED_FOV_DEG, size)
            return PinholeCamera(square.position, square.rotation, square.focal, width, height)
        gripper = data.end_effector(0)
        position = gripper.position + gripper.rotation @ _WRIST_OFFSET_M
        focal = size / 2 / math.tan(math.radians(_WRIST_FOV_DEG) / 2)
        return PinholeCamera(position, gripper.rotation @ _WRIST_AXES, focal, width, height)


class StubEnv(BareStubEnv, ArmEnv):
    """An `Env` that is `Restorable`, `Redrawable` and `Editable`, and `TracksHand`.

    It also implements `MasksItself` and `GroundTruthMasks`. Every quality draws the same pixels.
    """

    @property
    def model(self) -> StubModel:
        return self._model

    @property
    def data(self) -> StubData:
        return self._data

    def restore(self, state: Floats) -> None:
        self.restore_edited(state, {})

    def restore_edited(self, state: Floats, edits: Edits) -> None:
        self._set_model(self.model_with(edits))
        self._data.state[:] = state

    def snapshot(self) -> Floats:
        return self._data.state.copy()

    def model_edits(self) -> Edits:
        return _differences("model", _MODEL_FIELDS, _UNEDITED, self._model)

    def writes_since(self, state: Floats, edits: Edits) -> StateDiff:
        values = _differences("model", _MODEL_FIELDS, self.model_with(edits), self._model)
        values |= _differences("data", _DATA_FIELDS, self._data_in(state), self._data)
        if not all(map(math.isfinite, values.values())):
            raise UsageError("NaN or infinity was written to the simulator.")
        physical = any(not path.startswith("model.geom_rgba") for path in values)
        return StateDiff(values, physical)

    def leads_to(self, start: Floats, edits: Edits, actions: Floats, end: Floats) -> bool:
        model, data = self.model_with(edits), self._data_in(start.copy())
        if not np.array_equal(model.geom_size, self._model.geom_size):
            return False
        for action in actions:
            world.step(model, data, self._arm_specs, action)
        return np.array_equal(data.state, end)

    def render(
        self, state: Floats, edits: Edits, camera: str | Orbit, size: int, quality: Quality
    ) -> Image:
        return self._draw(self.model_with(edits), self._data_in(state), camera, size).colour()

    def depth(
        self, state: Floats, camera: str | Orbit, size: int, edits: Edits | None = None
    ) -> Floats:
        return self._draw(self.model_with(edits), self._data_in(state), camera, size).depth()

    def camera(
        self, state: Floats, camera: str | Orbit, size: int, edits: Edits | None = None
    ) -> PinholeCamera:
        return self._calibration(self._data_in(state), camera, size)

    def render_copy(self) -> Callable[[], StateRenderer]:
        return lambda: StubEnv(self._goal, self._cameras, self.spec.arms)

    def own_depth(self, state: Floats, camera: str, size: int) -> Floats:
        boxes = world.robot_boxes(self._data_in(state))
        return RaycastImage(self.camera(state, camera, size), boxes, floor=False).depth()

    @property
    def object_bodies(self) -> Mapping[str, Sequence[int]]:
        return {item.name: (body,) for body, item in enumerate(world.OBJECTS)}

    def segmentation(
        self, state: Floats, camera: str, size: int
    ) -> tuple[NDArray[np.int32], Floats]:
        image = self._draw(self._model, self._data_in(state), camera, size)
        return image.bodies(), image.depth()

    def _data_in(self, state: Floats) -> StubData:
        return StubData(len(self.spec.arms), state)

    def model_with(self, edits: Edits | None) -> StubModel:
        """Return a new model with some edits, or the live one for None."""
        if edits is None:
            return self._model
        model = StubModel()
        for path, value in edits.items():
            parts = EDIT_PATH.fullmatch(path)
            if not (parts and parts["field"] in _MODEL_FIELDS and parts["index"]):
                raise UsageError(f"The stub's model has no {path}.")
            index = tuple(map(int, parts["index"].strip("[]").split(",")))
            getattr(model, parts["field"])[index] = value
        return model


_UNEDITED = StubModel()


def _differences(root: str, fields: Sequence[str], old: object, new: object) -> dict[str, float]:
    """Return the numbers of `new` that differ from those of `old`, by their edit paths."""
    values = {}
    for field in fields:
        after = np.asarray(getattr(new, field))
        for index in np.argwhere(after != getattr(old, field)).tolist():
            values[f"{root}.{field}{index or ''}"] = float(after[tuple(index)])
    return values
