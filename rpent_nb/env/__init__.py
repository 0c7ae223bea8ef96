"""The robot interface, cameras, the simulator and render threads, and lazy images."""

from rpent_nb.env.camera import Orbit, PinholeCamera, RgbdImage
from rpent_nb.env.inspector import Clause, GripperFacts, Inspector, SceneOutline, StateFacts
from rpent_nb.env.interface import (
    CameraSpec,
    Editable,
    Edits,
    Env,
    EnvSpec,
    Quality,
    Redrawable,
    ResetInfo,
    Restorable,
    StateDiff,
    StateRenderer,
    StepResult,
    TracksHand,
)
from rpent_nb.env.robot import Diagnostic, ReplayResult, Robot, Task
from rpent_nb.env.simulator import Simulator, Start

__all__ = [
    "CameraSpec",
    "Clause",
    "Diagnostic",
    "Editable",
    "Edits",
    "Env",
    "EnvSpec",
    "GripperFacts",
    "Inspector",
    "Orbit",
    "PinholeCamera",
    "Quality",
    "Redrawable",
    "ReplayResult",
    "ResetInfo",
    "Restorable",
    "RgbdImage",
    "Robot",
    "SceneOutline",
    "Simulator",
    "Start",
    "StateDiff",
    "StateFacts",
    "StateRenderer",
    "StepResult",
    "Task",
    "TracksHand",
]
