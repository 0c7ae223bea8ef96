"""What the core needs from a robot. Implementations live in `rpent_nb.robots`."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from rpent_nb.camera import Camera, Orbit
from rpent_nb.camera import Floats as Floats

if TYPE_CHECKING:
    from rpent_nb.options import Options
    from rpent_nb.tools import ToolGroup

Image: TypeAlias = NDArray[np.uint8]
Quality: TypeAlias = Literal["fast", "exact", "draft"]
Edits: TypeAlias = Mapping[str, float]
"""Numbers by their place, which is written as in Python: `model.geom_friction[12, 0]`."""
PLACE = re.compile(
    r"(data|model)\.(?P<field>((opt|stat)\.)?[a-z]\w*)(?P<index>\[\d+(, \d+)*\])?", re.ASCII
)


@dataclass(frozen=True)
class Task:
    """One task of a benchmark."""

    suite: str
    index: int
    instruction: str


@dataclass(frozen=True)
class Start:
    """What happened between setting an initial state and the first observation."""

    actions: Floats
    solved: bool


@dataclass(frozen=True)
class Writes:
    """What somebody changed directly. It is `physical` unless only the pictures depend on it."""

    values: Edits
    physical: bool


@dataclass(frozen=True)
class Replay:
    """The outcome of saved actions in a robot's reference simulator."""

    solved: bool
    qpos: Floats


@dataclass(frozen=True)
class Check:
    """One line of `rpent doctor`."""

    name: str
    ok: bool
    detail: str


class Observer(Protocol):
    """A scene whose snapshots can be looked at. Only the thread that made it calls its methods.

    Where `edits` may be left out, the model is taken as it stands.
    """

    def hand_position(self, state: Floats) -> Floats:
        """Where the hand is in a snapshot, in world metres."""

    def gripper(self, state: Floats) -> tuple[float, float]:
        """The metres between the fingers in a snapshot, and their last command."""

    def render(
        self, state: Floats, edits: Edits, camera: str | Orbit, size: int, quality: Quality
    ) -> Image:
        """Draw a snapshot, upright, without disturbing the live state."""

    def depth(
        self, state: Floats, camera: str | Orbit, size: int, edits: Edits | None = None
    ) -> Floats:
        """Metres along the optical axis for each pixel; NaN where nothing is seen."""

    def camera(
        self, state: Floats, camera: str | Orbit, size: int, edits: Edits | None = None
    ) -> Camera:
        """A camera's calibration in a snapshot."""

    def close(self) -> None:
        """Free the GL context."""


class Simulator(Observer, Protocol):
    """A scene that can be stepped."""

    model: Any
    data: Any
    cameras: tuple[str, ...]
    action_size: int
    steps_per_second: int

    @property
    def loading_s(self) -> float:
        """Seconds spent so far on loading that was put off until needed, such as the renderer's."""

    def reset(self, seed: int) -> Start:
        """Begin an episode. The result depends on the seed alone, not on what ran before."""

    def step(self, action: Floats) -> bool:
        """Advance one control step, and say whether the goal holds now."""

    def snapshot(self) -> Floats:
        """All that the model leaves open about the future and the picture. Its length is fixed."""

    def model_edits(self) -> Edits:
        """How the model differs from the scene as it was built, apart from what snapshots hold."""

    def restore(self, state: Floats, edits: Edits) -> None:
        """Return to a snapshot and a model, exactly."""

    def writes_since(self, state: Floats, edits: Edits) -> Writes:
        """What differs from a snapshot and a model. Raises `UsageError` if it can't be recorded.

        If the state differs only in the solver's scratch values, those are put back.
        """

    def leads_to(self, start: Floats, edits: Edits, actions: Floats, end: Floats) -> bool:
        """Whether actions alone lead from one snapshot to another. The live state is left alone."""

    def twin(self) -> Callable[[], Observer]:
        """Copy the scene, to draw on. Another thread finishes the job."""


class Robot(Protocol):
    """A benchmark and its robot. Only `load`, `replay` and `diagnose` may be slow."""

    packages: tuple[str, ...]
    """The distributions whose versions decide results."""
    guide: Path
    """Markdown for the system prompt. Planners can read the rest of its folder too."""
    groups: Mapping[str, Sequence[str]]
    """Names that stand for several suites in a sweep."""

    def suites(self) -> Sequence[str]:
        """The suites that have at least one task that loads."""

    def tasks(self, suite: str) -> Sequence[Task]:
        """The tasks that load. Raises `UsageError` for an unknown suite."""

    def task(self, suite: str, index: int, seed: int) -> Task:
        """Look a task up. Raises `UsageError` unless this episode exists."""

    def initial_state(self, seed: int) -> int:
        """A number that two seeds have in common if they begin alike."""

    def tools(self, options: Options) -> Sequence[type[ToolGroup]]:
        """The robot's own tools under these options. `view_env_state` must be among them."""

    def load(self, task: Task) -> Simulator:
        """Build the scene."""

    def replay(self, task: Task, seed: int, actions: Floats) -> Replay:
        """Run actions in the benchmark's own, unmodified environment."""

    def qpos(self, state: Floats, size: int) -> Floats:
        """The `size` joint positions inside a snapshot."""

    def diagnose(self) -> Sequence[Check]:
        """Test what the robot needs from this machine."""
