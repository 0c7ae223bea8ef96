"""The `Robot` plug-in class: it lists tasks, declares tools and loads environments."""

from __future__ import annotations

import abc
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING

from rpent_nb._util.arrays import Floats
from rpent_nb.env.simulator import Simulator
from rpent_nb.errors import UsageError, unknown_name_message

if TYPE_CHECKING:
    from rpent_nb.config.options import Options
    from rpent_nb.tools.definition import ToolGroup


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
class ReplayResult:
    """The outcome of saved actions. It is `independent` if none of our physics code had a part."""

    solved: bool
    qpos: Floats
    independent: bool = True


@dataclass(frozen=True)
class Diagnostic:
    """One line of `rpent doctor`."""

    name: str
    ok: bool
    detail: str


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
    def replay(self, task: Task, seed: int, actions: Floats) -> ReplayResult:
        """Run actions from the initial state, in the benchmark's own environment if it has one."""

    @abc.abstractmethod
    def qpos(self, state: Floats, size: int) -> Floats:
        """The `size` joint positions inside a snapshot."""

    def suite(self, name: str) -> str:
        """The robot's own spelling of a suite. Raises `UsageError` for an unknown one."""
        suites = {suite.lower(): suite for suite in self.suites()}
        if name.lower() not in suites:
            raise UsageError(
                f"{unknown_name_message('suite', name, suites.values())} See rpent tasks."
            )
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

    def diagnose(self) -> Sequence[Diagnostic]:
        """Test what the robot needs from this machine."""
        return []
