"""The `Robot` plug-in class: it lists tasks, declares tools and loads environments."""

import abc
import warnings
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field
from pathlib import Path
from types import MappingProxyType
from typing import Any, ClassVar, cast

from rpent_nb._util.arrays import Floats
from rpent_nb.config.options import Options
from rpent_nb.config.spelling import find_name
from rpent_nb.config.types import OptionGroup
from rpent_nb.env.inspector import Inspector
from rpent_nb.env.interface import Editable, Edits, Env
from rpent_nb.env.oracle import Oracle
from rpent_nb.env.perturbation import Perturbation, apply_edits
from rpent_nb.env.simulator import Simulator, as_env
from rpent_nb.errors import UsageError, unknown_name_message
from rpent_nb.tools.definition import ToolGroup


@dataclass(frozen=True)
class Task:
    """One task of a robot. Equal tasks share a loaded scene.

    Attributes:
        suite: The name of its suite.
        index: Its number in the suite.
        instruction: What the robot is asked to do.
        model: Which of the robot's `models` does it. The core fills this in.
        source: For a custom task, the text of its file.
        scene_seed: For a robot whose seed chooses the scene itself, that seed. Its `Robot.task`
            fills this in, so that each seed's scene is loaded as one of its own.
        episode_options: The values of the robot's `declared_options` that have the scope
            `episode`, by name. The core fills this in.
    """

    suite: str
    index: int
    instruction: str
    model: str | None = field(default=None, kw_only=True)
    source: str | None = field(default=None, kw_only=True, repr=False)
    scene_seed: int | None = field(default=None, kw_only=True, repr=False)
    # Compared but not hashed, so that a value may be a list.
    episode_options: Mapping[str, Any] = field(
        default_factory=dict, kw_only=True, repr=False, hash=False
    )

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({"episode_options": {}, **state})  # The first release pickled none.


@dataclass(frozen=True)
class ReplayResult:
    """What came of running a saved episode's actions again, for `rpent verify`.

    Attributes:
        solved: Whether the goal held after any step.
        qpos: The final joint positions.
        independent: Whether it ran in a reference simulator, with none of our physics code.
    """

    solved: bool
    qpos: Floats
    independent: bool = True


@dataclass(frozen=True)
class Diagnostic:
    """One line of `rpent doctor`.

    Attributes:
        name: What was tested, in a word.
        ok: Whether it works.
        detail: What was found, or how to mend it.
    """

    name: str
    ok: bool
    detail: str


class Robot(abc.ABC):
    """A robot and its benchmark, as a plug-in. Only `load`, `replay` and `diagnose` may be slow.

    Attributes:
        guides: A folder that planners can read. Its `robot.md` joins the system prompt.
        packages: The distributions whose versions decide results, for the record.
        models: The choices of `--robot-model`, with the default first.
        groups: Names that stand for several suites in a sweep.
        optional_tools: The tool groups that `tools` gives only under some options, each with the
            end of a sentence that says which, such as "runs a VLA, so it needs vla_endpoint".
        toolsets: For each choice of `--toolset` that it supports besides `all`, the names of the
            tools in it. A tool that is in none of them is offered under every one.
        scene_perturbations: Which of the perturbations `camera_m`, `camera_deg`, `light`,
            `object_m` and `friction` its `perturb_scene` makes. Every robot has the noises.
        scene_mb: About how much memory a loaded scene takes, once it has been drawn. A sweep loads
            no more scenes than fit.
        declared_options: Options of its own, which become flags and keywords like the core's.
            `load` finds those of the scope `episode` in `Task.episode_options`, and tools find all
            of them in their `options`.
    """

    guides: Path
    declared_options: ClassVar[type[OptionGroup] | None] = None
    packages: tuple[str, ...] = ()
    models: tuple[str, ...] = ()
    groups: Mapping[str, Sequence[str]] = MappingProxyType({})
    optional_tools: Mapping[type[ToolGroup], str] = MappingProxyType({})
    toolsets: Mapping[str, Set[str]] = MappingProxyType({})
    scene_perturbations: Set[str] = frozenset()
    scene_mb: float = 450

    @abc.abstractmethod
    def suites(self) -> Sequence[str]:
        """Return the names of the suites that have at least one task that loads."""

    @abc.abstractmethod
    def tasks(self, suite: str) -> Sequence[Task]:
        """Return the tasks that load, for one of `suites`."""

    @abc.abstractmethod
    def tools(self, options: Options) -> Sequence[type[ToolGroup]]:
        """Return the robot's tools under these options. `view_env_state` must be among them."""

    @abc.abstractmethod
    def load(self, task: Task) -> Env | Simulator:
        """Build a task's scene, or connect to the robot. It is called on the simulator thread."""

    def perturb_scene(self, loaded: Any, perturbation: Perturbation) -> None:
        """Write the `scene_perturbations` into an `Editable` scene that has just been reset.

        Args:
            loaded: What `load` returned.
            perturbation: Their sizes, and the random numbers to draw them from.
        """
        raise NotImplementedError("A robot that has scene_perturbations needs perturb_scene.")

    def replay(self, task: Task, seed: int, actions: Floats) -> ReplayResult:
        """Run a saved episode's actions again from its start, for `rpent verify`.

        By default they run in a new copy of this robot's own environment. Override this to use
        the benchmark's reference simulator.

        Args:
            task: The episode's task.
            seed: The episode's seed.
            actions: Every action, the settling ones first. Shape (steps, action_size).
        """
        return self._replay_in_own_env(task, seed, actions, {})

    def replay_with_writes(
        self, task: Task, seed: int, actions: Floats, writes: Mapping[int, Edits]
    ) -> ReplayResult:
        """As `replay`, for an episode whose start a perturbation or a set-up function has changed.

        Args:
            task: The episode's task.
            seed: The episode's seed.
            actions: Every action, the settling ones first. Shape (steps, action_size).
            writes: What to write to the simulator, by how many actions come first. It is never
                before the end of the robot's own settling steps.

        Raises:
            UsageError: If a write can't be made.
        """
        return self._replay_in_own_env(task, seed, actions, writes)

    def _replay_in_own_env(
        self, task: Task, seed: int, actions: Floats, writes: Mapping[int, Edits]
    ) -> ReplayResult:
        env = as_env(self.load(task))
        try:
            start = env.reset(seed)
            state, solved = start.state, bool(start.solved)
            settling_steps = 0 if start.settling_actions is None else len(start.settling_actions)
            for count in range(settling_steps, len(actions) + 1):
                if count in writes:
                    editable = cast(Editable, env)
                    apply_edits(editable.model, editable.data, writes[count])
                    state = editable.snapshot()
                    editable.restore_edited(state, editable.model_edits())
                if count < len(actions):
                    step = env.step(actions[count])
                    state, solved = step.state, solved or bool(step.solved)
        finally:
            env.close()
        return ReplayResult(solved, self.qpos(state, len(state)), independent=False)

    def qpos(self, state: Floats, size: int) -> Floats:
        """Pick out of a recorded state the numbers that `ReplayResult.qpos` is compared with.

        Args:
            state: The episode's last state.
            size: How many numbers the replay gave.
        """
        return state[:size]

    def suite(self, name: str) -> str:
        """Return the robot's own spelling of a suite's name.

        Letter case, spaces, dashes and underscores make no difference. Override this to accept
        other names too.

        Raises:
            UsageError: If there is no such suite.
        """
        suites = self.suites()
        if suite := find_name(name, suites):
            return suite
        if group := find_name(name, self.groups):
            raise UsageError(
                f"{group} stands for several suites, so it is for a sweep. "
                f"Choose one of: {', '.join(self.groups[group])}."
            )
        raise UsageError(f"{unknown_name_message('suite', name, suites)} See rpent tasks.")

    def task(self, suite: str, index: int, seed: int) -> Task:
        """Look a task up.

        Args:
            suite: The suite's name, in any spelling that `suite` accepts.
            index: The task's number.
            seed: The episode's seed, for a robot that has only some.

        Raises:
            UsageError: If there is no such episode.
        """
        suite = self.suite(suite)
        known = {task.index: task for task in self.tasks(suite)}
        if index not in known:
            is_range = len(known) > 1 and list(known) == list(range(len(known)))
            choices = f"0-{len(known) - 1}" if is_range else ", ".join(map(str, known))
            raise UsageError(f"No task {index} in {suite}: tasks are {choices}. See rpent tasks.")
        return known[index]

    def read_task(self, suite: str, text: str) -> Task:
        """Make a custom task from the file that `--bddl` names.

        Args:
            suite: The suite name to give it, which comes from the file's name.
            text: The file's text.

        Raises:
            UsageError: If the file is malformed, or this robot reads no task files.
        """
        raise UsageError("This robot reads no task file. --bddl is for --robot libero.")

    def file_name_instruction(self, task: Task) -> str | None:
        """Return the instruction that the name of a task's file spells out, or None."""
        return None

    def policy_instruction(self, task: Task) -> str | None:
        """Return the wording that trained policies know a task by, or None if it is its own."""
        return None

    def policy_step_limit(self, task: Task) -> int | None:
        """Return the steps that the benchmark's evaluations allow a policy, if it has a custom."""
        return None

    def try_policy(self, options: Options) -> str:
        """Ask the options' VLA about a blank scene, for `rpent check`, and describe its answer.

        Raises:
            PlannerError: If the policy fails.
            UsageError: If this robot can't be driven by a policy, which is the default.
        """
        raise UsageError(f"The robot {options.robot} can't be driven by a policy.")

    def guide(self, task: Task) -> str:
        """Return what the system prompt says about the robot, in Markdown.

        A paragraph or list item that names a tool in backticks is left out of runs without it.
        """
        return (self.guides / "robot.md").read_text(encoding="utf-8").strip()

    def oracle(self) -> Oracle | None:
        """Return a new oracle for one run of `--planner oracle`, or None if the robot has none."""
        return None

    def inspector(self, task: Task, loaded: Any) -> Inspector | None:
        """Return what reads the goal's clauses and the contacts, or None without ground truth.

        A diagnosis needs it. It is called on the scene's own thread.

        Args:
            task: The scene's task.
            loaded: What `load` returned for it, or a render copy of that.
        """
        return None

    def initial_state(self, seed: int) -> int:
        """Return a number that two seeds of a suite share if they start from the same state."""
        return seed

    def choose_gpu(self, index: int) -> None:
        """Render on a GPU, for `--cuda-device`. It is called before `load`, perhaps several times.

        Warn, and go on, if that can't be done. By default, this only warns.

        Args:
            index: The GPU's CUDA number.
        """
        warnings.warn(f"This robot can't choose a GPU, so it ignores GPU {index}.", stacklevel=1)

    def diagnose(self) -> Sequence[Diagnostic]:
        """Test what the robot needs from this machine, for `rpent doctor`."""
        return []
