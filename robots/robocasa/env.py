"""`KitchenEnv`: one RoboCasa scene, which steps in RoboCasa's process and is drawn in this one."""

import dataclasses
import functools
import json

import mujoco
import numpy as np

from rpent_nb._util.arrays import Floats
from rpent_nb._util.disk_cache import DiskCache, content_hash
from rpent_nb.env import loading
from rpent_nb.env.camera import RgbdImage
from rpent_nb.env.interface import CameraSpec, EnvSpec, ResetInfo, StepResult
from rpent_nb.errors import SetupError
from rpent_nb.robots.arm.end_effector import EndEffectorState
from rpent_nb.robots.arm.interface import ArmSpec
from rpent_nb.robots.arm.model import ArmModel
from rpent_nb.robots.arm.omron import ACTION_SIZE, OmronArm, OmronDrive
from rpent_nb.robots.arm.sensing import ForceReading, LinkSurface
from rpent_nb.robots.mujoco_sim import model_cache
from rpent_nb.robots.mujoco_sim.arm_model import read_arm_model
from rpent_nb.robots.mujoco_sim.force_sensors import ForceSensors
from rpent_nb.robots.planning.poses import pose_of
from rpent_nb.robots.robocasa.outline import (
    CAMERAS,
    MOUNT_SITE,
    TORSO_JOINT,
    KitchenOutline,
    kitchen_scene,
)
from rpent_nb.robots.robocasa.process import KitchenProcess, KitchenRecipe
from rpent_nb.robots.robocasa.server.state_format import MUJOCO_PART, VERDICT
from rpent_nb.robots.robocasa.view import KitchenView, base_pose_in

_CAPTURE_SIZE = 512
_CONTROL_HZ = 20


class KitchenEnv(KitchenView):
    """The `Env` of one task and seed. It is `Restorable` and `Redrawable`.

    The state lives here, and RoboCasa's process only steps it. So a rewind is free, a saved run is
    drawn without that process, and one that has crashed is replaced at the next step.

    Attributes:
        state: The present state.
        data: MuJoCo's data in that state, with the bodies' poses computed.
    """

    spec = EnvSpec(
        ACTION_SIZE,
        _CONTROL_HZ,
        cameras=dict.fromkeys(CAMERAS, CameraSpec(_CAPTURE_SIZE, _CAPTURE_SIZE)),
        arms=("arm",),
    )

    def __init__(self, recipe: KitchenRecipe) -> None:
        self._process = KitchenProcess(recipe)
        try:
            model, outline, self._start = _cached(recipe) or _built(recipe, self._process)
            self._process.start = self._start
            self.data = mujoco.MjData(model)
            self._physics = slice(mujoco.mj_stateSize(model, MUJOCO_PART))
            self._model = model
            self.restore(self._start)
            mount = self.data.site(MOUNT_SITE).xpos.copy()
            super().__init__(kitchen_scene(model, outline, mount), outline)
        except BaseException:
            self._process.close()
            raise
        self._waited_at_load_s = self._process.waited_s
        self.drive = OmronDrive(base_pose_in(self.data)[2])

    @property
    def loading_s(self) -> float:
        """The seconds spent since loading on the renderer, and on waiting for the process."""
        return self.renderer.loading_s + self._process.waited_s - self._waited_at_load_s

    def reset(self, seed: int) -> ResetInfo:
        """Return to the scene's start. Its seed is the recipe's."""
        self._process.launch()  # It builds its scene while the planner thinks.
        self.restore(self._start)
        outline = self.outline
        return ResetInfo(
            self._start,
            solved=bool(self._start[VERDICT]),
            instruction=outline.instruction,
            scene_key=f"layout {outline.layout}, style {outline.style}, {_digest(outline)}",
        )

    def step(self, action: Floats) -> StepResult:
        self.restore(self._process.step(self.state, np.asarray(action, np.float64)))
        return StepResult(self.state, bool(self.state[VERDICT]))

    def restore(self, state: Floats) -> None:
        self.state = state
        mujoco.mj_setState(self._model, self.data, state[self._physics], MUJOCO_PART)
        mujoco.mj_kinematics(self._model, self.data)

    def capture(self, camera: str) -> RgbdImage:
        return RgbdImage(
            self.render(self.state, None, camera, _CAPTURE_SIZE, "fast"),
            self.depth(self.state, camera, _CAPTURE_SIZE),
            self.camera(self.state, camera, _CAPTURE_SIZE),
        )

    def arm(self, name: str) -> "KitchenArm":
        """Return the robot's only arm."""
        return KitchenArm(self)

    def close(self) -> None:
        self._process.close()
        super().close()
        for name in ("data", "_model", "force_sensors"):
            vars(self).pop(name, None)

    @functools.cached_property
    def force_sensors(self) -> ForceSensors:
        """The arm's joint torque sensors and its wrist sensor."""
        return ForceSensors(self.scene, self.data)

    @functools.cached_property
    def mounted_arm_model(self) -> ArmModel:
        """The arm's kinematics and collision shapes, with its mount as the world."""
        arm_model = read_arm_model(self.scene)
        unmoved = mujoco.MjData(self._model)
        mujoco.mj_kinematics(self._model, unmoved)
        return _moved(arm_model, np.asarray(np.linalg.inv(_mount_pose(unmoved)), np.float64))


class KitchenArm(OmronArm):
    """RoboCasa's Panda: a `MobileArm` and `HasTorso` that is `KnowsItsBody` and `SensesContact`."""

    def __init__(self, env: KitchenEnv) -> None:
        super().__init__(env.drive)
        self._env = env
        self._torso = env.scene.model.joint(TORSO_JOINT)

    @property
    def spec(self) -> ArmSpec:
        mount, scene = self._env.data.site(MOUNT_SITE).xpos.copy(), self._env.scene
        return self.spec_at(mount, scene.surface_z, scene.gripper.widest)

    @property
    def model(self) -> ArmModel:
        return _moved(self._env.mounted_arm_model, _mount_pose(self._env.data))

    @property
    def torso_travel(self) -> float:
        return float(self._torso.range[1])

    def end_effector(self, state: Floats | None = None) -> EndEffectorState:
        grip = (self._env.state if state is None else state)[-1]
        return self._env.renderer.read_end_effector(self._data(state), float(grip))

    def base_pose(self, state: Floats | None = None) -> Floats:
        return base_pose_in(self._data(state))

    def torso_height(self, state: Floats | None = None) -> float:
        return float(self._data(state).qpos[self._torso.qposadr[0]])

    def joint_positions(self) -> Floats:
        return np.array(self._env.data.qpos[self._env.scene.arm.qpos])

    def force_reading(self) -> ForceReading:
        return self._env.force_sensors.read()

    def link_surface(self) -> LinkSurface:
        return self._env.force_sensors.surface()

    def _data(self, state: Floats | None) -> mujoco.MjData:
        return self._env.data if state is None else self._env.posed(state)


def _mount_pose(data: mujoco.MjData) -> Floats:
    mount = data.site(MOUNT_SITE)
    return pose_of(mount.xpos, mount.xmat.reshape(3, 3))


def _moved(arm_model: ArmModel, transform: Floats) -> ArmModel:
    """Return an arm's model with its first joint moved by a 4x4 transform."""
    assert arm_model.chain is not None
    origins = arm_model.chain.origins.copy()
    origins[0] = transform @ origins[0]
    return dataclasses.replace(arm_model, chain=arm_model.chain._replace(origins=origins))


def _digest(outline: KitchenOutline) -> str:
    """Return a few characters that tell apart two scenes in the same kitchen."""
    return content_hash(outline.instruction, *outline.objects, *outline.fixtures)[:8]


def _cached(recipe: KitchenRecipe) -> tuple[mujoco.MjModel, KitchenOutline, Floats] | None:
    cache = DiskCache()
    if (entry := cache.get(model_cache.scene_key(recipe.key))) is None:
        return None
    pieces, outline, start = json.loads(bytes(entry))
    if (model := model_cache.load(pieces, cache)) is None:
        return None
    return model, KitchenOutline.model_validate(outline), np.array(start)


def _built(
    recipe: KitchenRecipe, process: KitchenProcess
) -> tuple[mujoco.MjModel, KitchenOutline, Floats]:
    """Have RoboCasa's process build a scene, take a copy of its model, and cache both."""
    loading.report("RoboCasa is building its kitchen")
    outline, sent = process.build(mujoco.__version__)
    try:
        if isinstance(sent, str):
            model = mujoco.MjModel.from_xml_string(sent)
        else:
            model = mujoco.MjModel.from_binary_path("kitchen.mjb", {"kitchen.mjb": sent.tobytes()})
    except ValueError as error:
        raise SetupError(
            f"MuJoCo {mujoco.__version__} can't read RoboCasa's model: {error}"
        ) from None
    del sent
    assert process.start is not None
    if (cache := DiskCache()).limit:
        entry = [model_cache.store(model, cache), outline.model_dump(), process.start.tolist()]
        cache.put([(model_cache.scene_key(recipe.key), json.dumps(entry).encode())])
    return model, outline, process.start
