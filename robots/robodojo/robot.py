"""`RoboDojo`: the robot plug-in, whose task and tools follow from the client's trial."""

import contextlib
import contextvars
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType
from typing import Self

from rpent_nb.config.options import Options
from rpent_nb.config.spelling import find_name
from rpent_nb.env.interface import Env
from rpent_nb.env.robot import Task
from rpent_nb.errors import UsageError
from rpent_nb.robots.base_arm_robot import BaseArmRobot
from rpent_nb.robots.robodojo.env import TrialEnv
from rpent_nb.robots.robodojo.observation import (
    ARMS,
    CAMERAS,
    DEFAULT_SUITE,
    WRIST_OF,
    Observation,
)
from rpent_nb.robots.robodojo.rig import PRESET, X5_RIG, RigSpec
from rpent_nb.robots.robodojo.tools import HomeTools, PlaneTools, TriangulationTools
from rpent_nb.robots.robodojo.trial import ClientTrial
from rpent_nb.robots.tools.adapt import adapt_tools
from rpent_nb.robots.tools.camera import CalibrationTools, CameraTools, LookTools
from rpent_nb.robots.tools.locate import LocateTools
from rpent_nb.robots.tools.motion import MotionTools
from rpent_nb.robots.tools.segmentation import SegmentationTools
from rpent_nb.robots.tools.several_arms import several_arm_tools
from rpent_nb.robots.tools.skills.articulated import MechanismTools
from rpent_nb.robots.tools.skills.pick_place import PickPlaceTools
from rpent_nb.robots.toolsets import ARM_TOOLSETS
from rpent_nb.tools.definition import ToolGroup

_ONLY_SERVED = "RoboDojo's own client begins each episode. Start rpent serve robodojo for it."
_HOW_TO_CALIBRATE = (
    f"Give --rig {PRESET} or a rig file, or switch the matrices on in the client's env_cfg."
)

_opening = contextvars.ContextVar[tuple[ClientTrial, RigSpec] | None]("trial", default=None)


@contextlib.contextmanager
def opening(trial: ClientTrial, rig: RigSpec) -> Iterator[None]:
    """Bind to a trial each `RoboDojo` that this thread makes in the block, as `Session` does."""
    token = _opening.set((trial, rig))
    try:
        yield
    finally:
        _opening.reset(token)


@dataclass(frozen=True)
class CameraAbilities:
    """What a trial's cameras can be used for. The defaults are RoboDojo's, with the preset rig.

    Attributes:
        names: The cameras that the client sends.
        calibrated: Those whose calibration is known.
        with_depth: Those of them that have depth.
        gaps: What the uncalibrated ones lack, in words.
    """

    names: tuple[str, ...] = CAMERAS
    calibrated: tuple[str, ...] = CAMERAS
    with_depth: tuple[str, ...] = ()
    gaps: tuple[str, ...] = ()

    @classmethod
    def of(cls, observation: Observation, rig: RigSpec) -> Self:
        """Work it out from a trial's first observation."""
        cameras = observation.cameras
        missing = {name: rig.missing(name, data) for name, data in cameras.items()}
        calibrated = tuple(name for name in cameras if not missing[name])
        lacking: dict[str, list[str]] = {}
        for name in cameras:
            if missing[name]:
                lacking.setdefault(" or ".join(missing[name]), []).append(name)
        return cls(
            tuple(cameras),
            calibrated,
            tuple(name for name in calibrated if cameras[name].depth is not None),
            tuple(f"there is no {keys} for {', '.join(names)}" for keys, names in lacking.items()),
        )

    @property
    def can_triangulate(self) -> bool:
        """Whether there can be two views. One wrist camera gives them by moving."""
        return any(name in WRIST_OF for name in self.calibrated)

    @property
    def warning(self) -> str | None:
        """What can't be located for want of calibration, and how to mend that."""
        if not self.gaps:
            return None
        if not self.calibrated:
            effect = "No tool can locate anything"
        elif not self.can_triangulate:
            effect = "Nothing can be triangulated"
        else:
            effect = "Not every camera can locate things"
        return f"{effect}: {'; '.join(self.gaps)}. {_HOW_TO_CALIBRATE}"


class RoboDojo(BaseArmRobot):
    """Two arms behind XPolicyLab's protocol. Outside `PolicyServer`, it only describes itself."""

    guides = Path(__file__).with_name("guides")
    spec_arms = ARMS
    toolsets = MappingProxyType({name: ARM_TOOLSETS[name] for name in ("skills", "primitives")})

    def __init__(self) -> None:
        self._trial: ClientTrial | None
        self._trial, self._rig = _opening.get() or (None, X5_RIG)
        self._cameras = cameras = (
            CameraAbilities.of(self._trial.first, self._rig) if self._trial else CameraAbilities()
        )
        self.spec_cameras = cameras.names
        gaps = "; ".join(cameras.gaps) or "the client sends no wrist camera"
        needs_calibration = f"needs calibration, and {gaps}. {_HOW_TO_CALIBRATE[:-1]}"
        needs_depth = "needs a calibrated camera with depth, and the client sends none"
        self.optional_tools = MappingProxyType(
            dict.fromkeys((PlaneTools, TriangulationTools, CalibrationTools), needs_calibration)
            | dict.fromkeys((CameraTools, SegmentationTools, LocateTools), needs_depth)
        )

    def suites(self) -> Sequence[str]:
        return [self._trial.facts.suite if self._trial else DEFAULT_SUITE]

    def suite(self, name: str) -> str:
        if suite := find_name(name, self.suites()):
            return suite
        raise UsageError(_ONLY_SERVED)

    def tasks(self, suite: str) -> Sequence[Task]:
        instruction = self._trial.facts.instruction if self._trial else "(the client's instruction)"
        return [Task(suite, 0, instruction)]

    def load(self, task: Task) -> Env:
        if self._trial is None:
            raise UsageError(_ONLY_SERVED)
        return TrialEnv(self._trial, self._rig)

    def tools(self, options: Options) -> Sequence[type[ToolGroup]]:
        cameras = self._cameras
        groups: list[type[ToolGroup]] = [MotionTools, several_arm_tools(ARMS), HomeTools]
        groups += [PickPlaceTools, MechanismTools]
        if cameras.with_depth:
            groups += [CameraTools, LocateTools, SegmentationTools]
        else:
            groups.append(CalibrationTools if cameras.calibrated else LookTools)
        if cameras.calibrated:
            groups.append(PlaneTools)
        if cameras.can_triangulate:
            groups.append(TriangulationTools)
        # A camera without calibration is only looked through, so no argument names it.
        choices = cameras.calibrated or cameras.names
        return tuple(adapt_tools(group, choices, ARMS) for group in groups)

    def guide(self, task: Task) -> str:
        rig, cameras = self._rig, self._cameras
        measuring = "No camera has depth."
        if cameras.with_depth:
            measuring = f"These have depth: {', '.join(cameras.with_depth)}."
        if not cameras.calibrated:
            measuring += (
                " None is calibrated, so no tool turns a pixel into a position. Judge by eye: move "
                "a hand a known distance, and see how the images change."
            )
        elif cameras.gaps:
            measuring += f" Only these can measure: {', '.join(cameras.calibrated)}."
        template = (self.guides / "robot.md").read_text(encoding="utf-8").strip()
        return template.format(
            left_base=list(rig.left_base),
            right_base=list(rig.right_base),
            base_yaw=round(rig.base_yaw, 2),
            surface_z=rig.surface_z,
            max_opening=rig.max_opening,
            cameras=", ".join(cameras.names),
            measuring=measuring,
        )
