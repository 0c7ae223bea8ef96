"""The models of `result.json`: an episode's outcome, and what its latest run cost."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Literal, get_args

from pydantic import BaseModel, ConfigDict, Field

from rpent_nb._util.display import RichDisplay
from rpent_nb.config.options import robot_episode_options
from rpent_nb.config.types import SandboxLevel
from rpent_nb.env.interface import Capability
from rpent_nb.errors import pluralize

SCHEMA_VERSION = 1

MARKS = ("privileged", "intervened", "replayed")
"""The flags of a `Result` that make it unfair to compare with an unaided run."""

FinishStatus = Literal["success", "failure", "stuck"]
Limit = Literal[
    "max_turns",
    "max_tokens",
    "budget",
    "episode_steps",
    "no_tool_call",
    "timeout",
    "refusal",
    "context_window",
]
TerminationReason = Literal["finish", Limit, "drift", "error", "stopped", "closed"]
ErrorKind = Literal["provider", "machine", "planner"]
ProviderFault = Literal["no_answer", "quota"]
"""The provider errors that a sweep handles specially."""


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True)


class Tokens(_Record):
    """Token counts, which can be added with `+`.

    Attributes:
        input: All input tokens, including `cache_read` and `cache_write`.
        output: Output tokens.
        cache_read: Input tokens read from the provider's prompt cache.
        cache_write: Input tokens written to that cache.
    """

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0

    def __add__(self, other: Tokens) -> Tokens:
        return Tokens(**{name: count + getattr(other, name) for name, count in self})


class Usage(_Record):
    """The tokens and cost of one model reply, or of several added with `+`.

    Attributes:
        tokens: The counts `input`, `output`, `cache_read` and `cache_write`. A dict is accepted.
        cost: US dollars, or None if no price is known. A sum is None if any part is.
    """

    model_config = ConfigDict(extra="forbid")

    tokens: Tokens = Tokens()
    cost: float | None = None

    def __add__(self, other: Usage) -> Usage:
        cost = None if self.cost is None or other.cost is None else self.cost + other.cost
        return Usage(tokens=self.tokens + other.tokens, cost=cost)


class PlannerStats(_Record):
    """Which planner made the latest run, and what it used.

    Attributes:
        name: The planner's name.
        model: The model that gave the latest reply, as its provider names it.
        models: Every model that replied, in order. A provider may switch during a run.
        turns: How many replies the model gave. If the planner reports none, each call is a turn.
        replayed_turns: How many of the turns came from a saved run, at no cost.
        tokens: The total over all turns.
        cost: US dollars. None unless every reply had a known price.
        resumed_at: If the run continued an earlier conversation, how many calls came before it. The
            other fields count only what came after.
    """

    name: str
    model: str | None = None
    models: list[str] = []
    turns: int = 0
    replayed_turns: int = 0
    tokens: Tokens = Tokens()
    cost: float | None = None
    resumed_at: int | None = None


class Generation(_Record):
    """What happened to the latest run's conversation.

    Attributes:
        compactions: How many times it was summarised to fit the model's context window.
    """

    compactions: int = 0


class StorageInfo(_Record):
    """How to read the other files of the run directory."""

    head: int | None = None
    """The id of the current branch's last call."""
    branch: str = "main"
    """The current branch's name."""
    branches: dict[str, int | None] = {}
    """The id of each branch's last call, by name, oldest branch first."""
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


class RunSummary(_Record):
    """The fields of a `Result` that describe its latest run. `Result` explains each one.

    The run produces it, and the episode stores it.
    """

    model_config = ConfigDict(extra="forbid")

    planner: PlannerStats
    options: dict[str, Any]
    versions: dict[str, str]
    hashes: dict[str, str]
    host: dict[str, Any]
    generation: Generation
    elapsed_s: float
    warnings: list[str]
    termination_reason: TerminationReason | None
    finish_status: FinishStatus | None
    finish_summary: str | None
    planner_error: str | None
    error_kind: ErrorKind | None
    provider_fault: ProviderFault | None


class Result(_Record, RichDisplay):
    """The outcome of an episode's current branch and of its latest run: `result.json`.

    Only `environment_success` says whether the task was solved. `finish_status` is the planner's
    own claim.

    Attributes:
        schema_version: The format version of the whole run directory.
        robot: The robot plug-in's name.
        robot_model: Which of that plug-in's models was used, if it names one.
        suite: The task suite.
        task: The task's index in the suite.
        seed: The seed that chose the initial state.
        instruction: The task, in natural language.
        task_file: For a custom task, the name of its file's copy in the run directory.
        environment_success: Whether the simulator found the goal to hold after some step of this
            branch.
        finish_status: `success`, `failure` or `stuck`, as the planner gave it to `finish`. It is
            also `stuck` at a limit, and otherwise None.
        finish_summary: The summary that the planner gave to `finish`.
        termination_reason: How the run ended: `finish`; a limit (`max_turns`, `max_tokens`,
            `budget`, `episode_steps`, `no_tool_call`, `timeout`, `refusal`, `context_window`);
            `drift`, if a replay stopped matching; `error`; `stopped`, by a person; or `closed`, if
            no planner ran. None while it runs, or if it was killed.
        planner_error: The message for an `error`, `drift`, `timeout`, `refusal` or
            `context_window`.
        error_kind: What failed: `provider` (its answer, or the connection), `machine` (the
            simulator, or a sweep's worker) or `planner` (its own code, or an SDK).
        provider_fault: `no_answer` if a silent server caused the timeout, or `quota` if the
            account's quota is spent.
        warnings: What the run warned of, such as an option that could not take effect.
        privileged: Whether a tool exposed ground truth, or was user-defined and not declared
            otherwise. Rewinding does not clear it.
        intervened: Whether a person has moved the robot or the world, edited, rejected or rewound a
            call, spoken to the planner, or run code before the planner's. Forks and reopened
            sessions inherit it.
        user_tools: The names of the user-defined tools that the episode has had.
        replayable: Whether the actions alone reproduce the branch.
        steps: Simulator steps on the branch, without the settling steps.
        steps_to_success: How many steps it took for the goal to hold, or None if it never did.
        elapsed_s: The latest run's wall time in seconds, without pauses and loading. With no run,
            the time spent in calls.
        planner: The latest run's planner, model, turns, tokens and cost. None if no planner ran.
        sandbox: The weakest confinement that the episode's code ran under, or None if no code ran.
        host: How the program that holds the model, such as an agent SDK, was set up.
        generation: How many times the conversation was summarised.
        options: The options as they were really used, without secrets.
        versions: The versions of the packages involved, by name.
        hashes: The SHA-256 of the system prompt (`prompts`), the `tools`, and any `plan`, `policy`,
            `memory`, `bddl`, `user_tools` and `user_prompt` override.
        reopened_from: The name of the directory that this one began as a copy of.
        replayed_from: The name of the directory whose replies were replayed.
        storage: The branches, and the sizes needed to read the directory's other files.
        output_dir: The run directory. It is not stored in the file.
    """

    schema_version: int = SCHEMA_VERSION
    robot: str
    robot_model: str | None = None
    suite: str
    task: int
    seed: int
    instruction: str
    task_file: str | None = Field(default=None, pattern=r"^\w+\.\w+$")
    environment_success: bool = False
    finish_status: FinishStatus | None = None
    finish_summary: str | None = None
    termination_reason: TerminationReason | None = None
    planner_error: str | None = None
    error_kind: ErrorKind | None = None
    provider_fault: ProviderFault | None = None
    warnings: list[str] = []
    privileged: bool = False
    intervened: bool = False
    user_tools: list[str] = []
    replayable: bool = True
    steps: int = 0
    steps_to_success: int | None = None
    elapsed_s: float = 0.0
    planner: PlannerStats | None = None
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
        return options | robot_episode_options(self.robot, self.options)

    @property
    def replayed(self) -> bool:
        """Whether replies of a saved run were played in this episode."""
        return self.replayed_from is not None

    @property
    def verdict(self) -> str:
        """The outcome on one line, such as "solved, finish(success), privileged"."""
        parts = ["solved" if self.environment_success else "not solved"]
        if self.termination_reason == "finish" and self.finish_status:
            parts.append(f"finish({self.finish_status})")
        elif self.termination_reason:
            parts.append(self.termination_reason)
        if self.provider_fault == "no_answer":
            parts.append("no answer")
        parts += [mark for mark in MARKS if getattr(self, mark)]
        if self.sandbox == "none":
            parts.append("unconfined")
        return ", ".join(parts)

    @property
    def effort(self) -> str:
        """The steps and time on one line, with the turns, tokens and cost if a model ran."""
        parts = [pluralize(self.steps, "step"), f"{self.elapsed_s:.1f} s"]
        if self.planner and self.planner.model:
            tokens, cost = self.planner.tokens, self.planner.cost
            parts.append(pluralize(self.planner.turns, "turn"))
            parts.append(f"{tokens.input:,} tokens in and {tokens.output:,} out")
            parts.append("cost unknown" if cost is None else f"${cost:.4f}")
        return ", ".join(parts)

    @property
    def byline(self) -> str:
        """The episode's name, its model or planner, and its `effort`, on one line."""
        author = (self.planner.model or self.planner.name) if self.planner else None
        return " · ".join(filter(None, [self.episode, author, self.effort]))

    def __repr__(self) -> str:
        return f"<Result {self.episode}: {self.verdict}>"

    __str__ = __repr__
