"""The models of `result.json`: an episode's outcome, its runs, and the help that it had."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Literal, get_args

from pydantic import BaseModel, Field

from rpent_nb._util.display import RichDisplay
from rpent_nb._util.files import relative_to_cwd
from rpent_nb._util.lazy_path import LazyPath, LazyPathField
from rpent_nb.config.options import robot_episode_options
from rpent_nb.config.perturbations import Perturbations, PerturbationSizes
from rpent_nb.config.types import SandboxLevel
from rpent_nb.env.interface import Capability
from rpent_nb.env.perturbation import Perturbation
from rpent_nb.errors import pluralize
from rpent_nb.record.run_record import (
    ErrorKind,
    FinishStatus,
    Generation,
    MemoryUse,
    PlannerStats,
    PlanSource,
    ProviderFault,
    RunRecord,
    TerminationReason,
    format_cost,
)

SCHEMA_VERSION = 2

PRIVILEGED_PLAN = "plan written with ground truth"
STAND_INS = "on stand-in assets (not a benchmark score)"
MARKS = {
    "privileged": "privileged",
    "intervened": "intervened",
    "assisted": "assisted",
    "replayed": "replayed",
    "unconfined": "unconfined",
    "solved_at_start": "solved at start",
    "altered_scene": "altered scene",
    "stand_ins": STAND_INS,
    "privileged_plan": PRIVILEGED_PLAN,
    "privileged_memory": "memory learned with ground truth",
    "learned_on_seed": "memory learned on the same seed",
}
"""The flags of a `Result` that make it unfair to compare with an unaided run, with their words."""


def format_success(success: bool | None) -> str:
    """Return the simulator's verdict in words. None means that the robot could not tell."""
    return {True: "solved", False: "not solved", None: "verdict unknown"}[success]


def format_folder(folder: Path | None) -> str:
    """Return where an episode is saved, in words. None means that it has no run directory."""
    return "nothing saved" if folder is None else f"in {relative_to_cwd(folder)}"


class HelpMarks(BaseModel, frozen=True):
    """The help that an episode or one of its branches has had. `Result` explains each field."""

    privileged: bool = False
    intervened: bool = False
    replayed_from: str | None = None
    sandbox: SandboxLevel | None = None


class StartWrite(BaseModel, frozen=True):
    """Something that was written to the simulator before an episode's first state."""

    by: Literal["perturb", "setup"]
    """Whether the perturbation wrote it, or the set-up function."""
    after_steps: int
    """How many actions of `actions.npy` came before it."""
    values: dict[str, int | float]
    """The new numbers, by path."""
    physical: bool
    """False if only the images depend on them."""


class StartChanges(BaseModel, frozen=True):
    """How an episode's first state differs from the benchmark's own."""

    model_edits: dict[str, int | float] = {}
    """How the model differs in it from the scene as it was built."""
    writes: tuple[StartWrite, ...] = ()
    """What was written to reach it, in order."""
    setup_steps: int = 0
    """How many of the settling steps, at their end, a set-up function took."""


class StorageInfo(BaseModel, frozen=True):
    """How to read the other files of the run directory."""

    head: int | None = None
    """The id of the current branch's last call."""
    branch: str = "main"
    """The current branch's name."""
    branches: dict[str, int | None] = {}
    """The id of each branch's last call, by name, oldest branch first."""
    branch_marks: dict[str, HelpMarks] = {}
    """The episode's marks when each branch was last extended. A branch not listed has them all."""
    lines: dict[str, int] = {}
    """How many lines of each JSON Lines file belong to this result. Later ones are ignored."""
    actions_outdated: bool = False
    """Whether `actions.npy` may still hold another branch's actions, after its settling steps."""
    judged_at_start: bool = True
    """Whether the robot could tell if the goal held in the first state."""
    action_size: int = 0
    """The length of an action."""
    state_size: int = 0
    """The length of a recorded state. 0 if the scene never loaded."""
    settling_steps: int = 0
    """How many steps were taken before the episode began. They open `actions.npy`."""
    cameras: tuple[str, ...] = ()
    """The names of the robot's cameras."""
    steps_per_second: int = 0
    """Simulator steps per second of simulated time."""
    capabilities: tuple[Capability, ...] = get_args(Capability)
    """The robot's capabilities. The first release stored none, and its robots had them all."""
    scene_key: str | None = None
    """The scene that the states belong to, if the seed chose one."""
    start: StartChanges = StartChanges()
    """What a perturbation and a set-up function did before the first state."""
    noisy_actions: tuple[int, ...] = ()
    """The numbers of an action that had noise added. Actions are recorded with it."""

    @property
    def last_calls(self) -> list[int]:
        """The id of the last call of each branch that has one. The trace must hold them all."""
        return [head for head in (self.head, *self.branches.values()) if head is not None]


class Result(BaseModel, RichDisplay, frozen=True):
    """The outcome of an episode's current branch: `result.json`.

    Only `environment_success` says whether the task was solved. `finish_status` is the planner's
    own claim. "The run" below is the latest one that worked on this branch.

    Attributes:
        schema_version: The format version of the whole run directory.
        robot: The robot plug-in's name.
        robot_model: Which of that plug-in's models was used, if it names one.
        suite: The task suite.
        task: The task's index in the suite.
        seed: The seed that chose the initial state.
        instruction: The task, in natural language.
        reworded: Whether that wording was chosen in place of the task's own.
        perturb: The size of each perturbation that was given, by name.
        setup: The name of the set-up function that made the first state, if one did.
        task_file: For a custom task, the name of its file's copy in the run directory.
        scene_changes: What the user's code had replaced in the benchmark when the scene was built.
        stand_ins: Whether the scene was made of stand-ins for the benchmark's own assets. Such a
            result is not a score on that benchmark.
        environment_success: Whether the simulator found the goal to hold after some step of this
            branch. None if it never did, and the robot can't tell whether it holds now.
        finish_status: `success`, `failure` or `stuck`, as the planner gave it to `finish`. It is
            also `stuck` at a limit, and otherwise None.
        finish_summary: The summary that the planner gave to `finish`.
        termination_reason: How the run ended: `finish`; a limit (`max_turns`, `max_tokens`,
            `budget`, `episode_steps`, `no_tool_call`, `timeout`, `refusal`, `context_window`);
            `drift`, if a replay stopped matching; `error`; `stopped`, by a person; or `closed`, if
            no run ended on this branch. None while it runs, or if it was killed.
        planner_error: The message for an `error`, `drift`, `timeout`, `refusal` or
            `context_window`.
        error_kind: What failed: `provider` (its answer, or the connection), `machine` (the
            simulator, a write, or a sweep's worker) or `planner` (its own code, or an SDK).
        provider_fault: `no_answer` if a silent server caused the timeout, or `quota` if the
            account's quota is spent.
        warnings: What the run warned of, such as an option that could not take effect.
        privileged: Whether a tool that exposes ground truth was called, or a user-defined one that
            is not declared otherwise, or the planner reached the simulator by another way.
            Rewinding does not clear it.
        intervened: Whether a person has moved the robot or the world, edited, rejected or rewound a
            call, spoken to the planner, or run code before the planner's. Forks and reopened
            sessions inherit it.
        assisted: Whether the run began after another planner's run had moved the robot on this
            branch. Another model, plan or policy counts as another planner.
        solved_at_start: Whether the goal held before the robot had moved.
        plan_source: For Flash, the `author` and `seed` of its plan, and whether that was
            `privileged`.
        memory: If the run had a memory: its copy, how it was learned, and any attempt's number.
        user_tools: The names of the user-defined tools that the episode has had.
        replayable: Whether the actions alone reproduce the branch from its first state.
        steps: Simulator steps on the branch, without the settling steps.
        steps_to_success: How many steps it took for the goal to hold, or None if it never did.
        elapsed_s: The run's wall time in seconds, without pauses and loading. With no run,
            the time spent in calls.
        planner: The run's planner, model, turns, tokens and cost. None if there is no such run.
        runs: Every run of the episode, in order. A `Branch.result` lists only its branch's.
        total_cost: US dollars over all the episode's runs and branches. None if any is unknown.
        sandbox: The weakest confinement that the episode's code ran under, or None if no code ran.
        host: How the program that holds the model, such as an agent SDK, was set up.
        generation: How many times the conversation was summarised.
        options: The options as they were really used, without secrets.
        versions: The versions of the packages involved, by name.
        hashes: The SHA-256 of the system prompt (`prompts`), the `tools`, and any `plan`, `policy`,
            `memory`, `bddl`, `user_tools`, `user_prompt` override and extra `guides/`.
        reopened_from: The name of the directory that this one began as a copy of.
        replayed_from: The name of the directory whose replies were replayed.
        storage: The branches, and the sizes needed to read the directory's other files.
        output_dir: The run directory. It is not stored in the file. If nothing has happened in the
            episode, reading this makes the directory, as `Session.output_dir` does.
    """

    schema_version: int = SCHEMA_VERSION
    robot: str
    robot_model: str | None = None
    suite: str
    task: int
    seed: int
    instruction: str
    reworded: bool = False
    perturb: Perturbations = {}
    setup: str | None = None
    task_file: str | None = Field(default=None, pattern=r"^\w+\.\w+$")
    scene_changes: list[str] = []
    stand_ins: bool = False
    environment_success: bool | None = False
    finish_status: FinishStatus | None = None
    finish_summary: str | None = None
    termination_reason: TerminationReason | None = None
    planner_error: str | None = None
    error_kind: ErrorKind | None = None
    provider_fault: ProviderFault | None = None
    warnings: list[str] = []
    privileged: bool = False
    intervened: bool = False
    assisted: bool = False
    solved_at_start: bool = False
    plan_source: PlanSource | None = None
    memory: MemoryUse | None = None
    user_tools: list[str] = []
    replayable: bool = True
    steps: int = 0
    steps_to_success: int | None = None
    elapsed_s: float = 0.0
    planner: PlannerStats | None = None
    runs: list[RunRecord] = []
    total_cost: float | None = 0.0
    sandbox: SandboxLevel | None = None
    host: dict[str, Any] = {}
    generation: Generation = Generation()
    options: dict[str, Any] = {}
    versions: dict[str, str] = {}
    hashes: dict[str, str] = {}
    reopened_from: str | None = None
    replayed_from: str | None = None
    storage: StorageInfo = StorageInfo()
    output_dir: Path = Field(exclude=True)

    @property
    def folder(self) -> Path | None:
        """The run directory, or None while nothing is saved. Reading this never makes it."""
        location: Path | LazyPath = vars(self)["output_dir"]
        return location.existing() if isinstance(location, LazyPath) else location

    @property
    def episode(self) -> str:
        """The episode's name, such as "libero_object task 2 seed 0"."""
        model = self.options.get("robot_model") and self.robot_model
        name = f"{self.suite} task {self.task} seed {self.seed}"
        return f"{name} ({model})" if model else name

    @property
    def episode_options(self) -> dict[str, Any]:
        """The keywords that open a session on the same episode."""
        options = self.model_dump(include={"robot", "suite", "task", "seed"})
        if self.options.get("robot_model"):
            options["robot_model"] = self.robot_model
        if self.task_file:
            options["bddl"] = str(self.output_dir / self.task_file)
        if self.perturb:
            options["perturb"] = dict(self.perturb)
        # Choosing the task's own words matters too: a policy would otherwise get other ones.
        if self.reworded or self.options.get("instruction") or self.options.get("instructions"):
            options["instruction"] = self.instruction
        return options | robot_episode_options(self.robot, self.options)

    @property
    def perturbation(self) -> Perturbation:
        """The episode's perturbation, with its random numbers."""
        return Perturbation(PerturbationSizes(**self.perturb), self.seed, self.task)

    @property
    def conditions(self) -> list[str]:
        """How the episode differs from the benchmark's, such as `["depth_noise_m=0.01"]`.

        A condition is part of the experiment, and is no help: those are the `marks`.
        """
        words = [f"{name}={size:g}" for name, size in self.perturb.items() if size]
        if self.setup:
            words.append(f"setup={self.setup}")
        return [*words, "reworded"] if self.reworded else words

    @property
    def replayed(self) -> bool:
        """Whether replies of a saved run were played in this episode."""
        return self.replayed_from is not None

    @property
    def privileged_plan(self) -> bool:
        """Whether Flash followed a plan whose author had ground truth. Flash itself had none."""
        return bool(self.plan_source and self.plan_source.privileged)

    @property
    def privileged_memory(self) -> bool:
        """Whether any run's memory was learned, in part, from a run that had ground truth."""
        return any(run.memory and run.memory.privileged for run in self.runs)

    @property
    def learned_on_seed(self) -> bool:
        """Whether any run's memory was learned on this initial state, as on a retry."""
        return any(run.memory and run.memory.learned_on_seed for run in self.runs)

    @property
    def attempt(self) -> int | None:
        """Which attempt of an exploration the episode is, from 1. None if it is none."""
        return next((run.memory.attempt for run in self.runs[:1] if run.memory), None)

    @property
    def ended_in_error(self) -> bool:
        """Whether the run ended in an error, or timed out because the server never answered."""
        return self.termination_reason == "error" or self.provider_fault is not None

    @property
    def is_finished(self) -> bool:
        """Whether the run came to its own end, and not to an error or a stop."""
        return not self.ended_in_error and self.termination_reason not in (None, "stopped")

    @property
    def altered_scene(self) -> bool:
        """Whether it bears the name of a benchmark's task, though that task's scene was changed."""
        return bool(self.scene_changes) and self.task_file is None

    @property
    def unconfined(self) -> bool:
        """Whether code ran with no sandbox, and so could have read anything."""
        return self.sandbox == "none"

    @property
    def marks(self) -> list[str]:
        """The words for each kind of help that it had, such as `["privileged", "assisted"]`."""
        return [words for mark, words in MARKS.items() if getattr(self, mark)]

    @property
    def verdict(self) -> str:
        """The outcome, marks and conditions on one line: "solved, finish(success), privileged".

        It leaves `privileged_plan` to the `byline`, because programs compare Flash's verdict.
        """
        parts = [format_success(self.environment_success)]
        if self.termination_reason == "finish" and self.finish_status:
            parts.append(f"finish({self.finish_status})")
        elif self.termination_reason:
            parts.append(self.termination_reason)
        if self.provider_fault == "no_answer":
            parts.append("no answer")
        parts += (mark for mark in self.marks if mark != PRIVILEGED_PLAN)
        return ", ".join([*parts, *self.conditions])

    @property
    def headline(self) -> str:
        """The `verdict`, and whether the plan was written with ground truth.

        It is for a place that does not show the `byline`, which says the latter too.
        """
        return f"{self.verdict}, {PRIVILEGED_PLAN}" if self.privileged_plan else self.verdict

    @property
    def effort(self) -> str:
        """The steps and time on one line, with the turns, tokens and cost if a model ran."""
        parts = [pluralize(self.steps, "step"), f"{self.elapsed_s:.1f} s"]
        if self.planner and self.planner.model:
            tokens, cost = self.planner.tokens, self.planner.cost
            parts.append(pluralize(self.planner.turns, "turn"))
            parts.append(f"{tokens.input:,} tokens in and {tokens.output:,} out")
            parts.append(format_cost(cost))
        if self.total_cost != (self.planner.cost if self.planner else 0):
            parts.append(f"{format_cost(self.total_cost)} over all runs")
        return ", ".join(parts)

    @property
    def byline(self) -> str:
        """The episode's name, its model or planner, and its `effort`, on one line."""
        author = (self.planner.model or self.planner.name) if self.planner else None
        if self.privileged_plan:
            author = f"{author} ({PRIVILEGED_PLAN})"
        return " · ".join(filter(None, [self.episode, author, self.effort]))

    def __repr__(self) -> str:
        return f"<Result {self.episode}: {self.headline}, {format_folder(self.folder)}>"

    def __str__(self) -> str:
        return f"<Result {self.episode}: {self.headline}>"


# Set afterwards, because pydantic would take it for the field's default.
Result.output_dir = LazyPathField("output_dir")  # type: ignore[assignment]
