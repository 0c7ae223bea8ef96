"""What the core needs from a robot. Implementations live in `rpent_nb.robots`."""

from __future__ import annotations

import abc
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from rpent_nb.camera import Camera, Orbit
from rpent_nb.camera import Floats as Floats
from rpent_nb.errors import UsageError, unknown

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
    """One task. Equal tasks have the same scene.

    Attributes:
        model: Which of the robot's `models` does it. The core fills this in.
        source: For a user's own task, the text of its file.
    """

    suite: str
    index: int
    instruction: str
    model: str | None = field(default=None, kw_only=True)
    source: str | None = field(default=None, kw_only=True, repr=False)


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
    """The outcome of saved actions. It is `independent` if none of our physics code had a part."""

    solved: bool
    qpos: Floats
    independent: bool = True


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


class Robot(abc.ABC):
    """A benchmark and its robot. Only `load`, `replay` and `diagnose` may be slow.

    Attributes:
        guides: A folder that planners can read. Its `robot.md` joins the system prompt.
        packages: The distributions whose versions decide results.
        models: The choices of `--robot-model`, with the default first.
        groups: Names that stand for several suites in a sweep.
    """

    guides: Path
    packages: tuple[str, ...] = ()
    models: tuple[str, ...] = ()
    groups: Mapping[str, Sequence[str]] = MappingProxyType({})

    @abc.abstractmethod
    def suites(self) -> Sequence[str]:
        """The suites that have at least one task that loads."""

    @abc.abstractmethod
    def tasks(self, suite: str) -> Sequence[Task]:
        """The tasks that load, for one of `suites`."""

    @abc.abstractmethod
    def tools(self, options: Options) -> Sequence[type[ToolGroup]]:
        """The robot's own tools under these options. `view_env_state` must be among them."""

    @abc.abstractmethod
    def load(self, task: Task) -> Simulator:
        """Build the scene."""

    @abc.abstractmethod
    def replay(self, task: Task, seed: int, actions: Floats) -> Replay:
        """Run actions from the initial state, in the benchmark's own environment if it has one."""

    @abc.abstractmethod
    def qpos(self, state: Floats, size: int) -> Floats:
        """The `size` joint positions inside a snapshot."""

    def suite(self, name: str) -> str:
        """The robot's own spelling of a suite. Raises `UsageError` for an unknown one."""
        suites = {suite.lower(): suite for suite in self.suites()}
        if name.lower() not in suites:
            raise UsageError(f"{unknown('suite', name, suites.values())} See rpent tasks.")
        return suites[name.lower()]

    def task(self, suite: str, index: int, seed: int) -> Task:
        """Look a task up. Raises `UsageError` unless this episode exists."""
        suite = self.suite(suite)
        known = {task.index: task for task in self.tasks(suite)}
        if index not in known:
            whole = len(known) > 1 and list(known) == list(range(len(known)))
            choices = f"0-{len(known) - 1}" if whole else ", ".join(map(str, known))
            raise UsageError(f"No task {index} in {suite}: tasks are {choices}. See rpent tasks.")
        return known[index]

    def read_task(self, suite: str, text: str) -> Task:
        """A user's own task, from the text of its file. Raises `UsageError` for a bad one."""
        raise UsageError("This robot reads no task file. --bddl is for --robot libero.")

    def guide(self, task: Task) -> str:
        """What the system prompt says of the robot, in Markdown."""
        return (self.guides / "robot.md").read_text(encoding="utf-8").strip()

    def initial_state(self, seed: int) -> int:
        """A number that two seeds of a suite have in common if they begin alike."""
        return seed

    def diagnose(self) -> Sequence[Check]:
        """Test what the robot needs from this machine."""
        return []
