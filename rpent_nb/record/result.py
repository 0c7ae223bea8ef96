"""What `result.json` holds."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Literal, get_args

from pydantic import BaseModel, ConfigDict, Field

from rpent_nb._util.display import RichDisplay
from rpent_nb.config.types import SandboxLevel
from rpent_nb.env.interface import Capability
from rpent_nb.errors import pluralize

SCHEMA_VERSION = 1

MARKS = ("privileged", "intervened", "replayed")
"""What keeps a result from being set beside plain ones."""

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
"""The provider's faults that a sweep tells apart from the rest."""


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True)


class Tokens(_Record):
    """Token counts. `input` includes those read from and written to the cache."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0

    def __add__(self, other: Tokens) -> Tokens:
        return Tokens(**{name: count + getattr(other, name) for name, count in self})


class Usage(_Record):
    """What one model reply took. `cost` is in US dollars, or None where no price is known."""

    model_config = ConfigDict(extra="forbid")

    tokens: Tokens = Tokens()
    cost: float | None = None

    def __add__(self, other: Usage) -> Usage:
        cost = None if self.cost is None or other.cost is None else self.cost + other.cost
        return Usage(tokens=self.tokens + other.tokens, cost=cost)


class PlannerStats(_Record):
    """The latest run's planner.

    Attributes:
        model: The model that gave the latest reply, as its provider names it.
        models: Every model that replied, in order. A provider may switch in mid-run.
        replayed_turns: How many of the turns came from a saved run, at no cost.
        cost: None unless every reply had a known price.
        resumed_at: If the run went on with an earlier conversation, the calls that came before
            it. The other fields count only what came after.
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
    """What happened to the latest run's conversation."""

    compactions: int = 0


class StorageInfo(_Record):
    """How to read the other files of the run directory."""

    head: int | None = None
    """The last call of the current branch."""
    branch: str = "main"
    """The current branch's name."""
    branches: dict[str, int | None] = {}
    """The last call of every branch, by name, in the order in which they began."""
    action_size: int = 0
    state_size: int = 0
    settling_steps: int = 0
    cameras: tuple[str, ...] = ()
    steps_per_second: int = 0
    capabilities: tuple[Capability, ...] = get_args(Capability)
    """What the robot could do. Those of the first release could do everything."""
    scene_key: str | None = None
    """The scene that the states belong to, if the seed chose one."""


class RunSummary(_Record):
    """The fields of a `Result` that describe its latest run. The run makes this, and the episode
    stores it. docs/runs.md explains each field.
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
    """The current branch of an episode, and its latest run. docs/runs.md explains each field."""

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
        """The episode's name."""
        model = self.options.get("robot_model") and self.robot_model
        return f"{self.suite} task {self.task} seed {self.seed}{f' ({model})' if model else ''}"

    @property
    def episode_options(self) -> dict[str, Any]:
        """The keywords that open a session on the same episode."""
        options = self.model_dump(include={"robot", "suite", "task", "seed"})
        if self.options.get("robot_model"):
            options["robot_model"] = self.robot_model
        if self.task_file:
            options["bddl"] = str(self.output_dir / self.task_file)
        return options

    @property
    def replayed(self) -> bool:
        """Whether replies of a saved run were played in this episode."""
        return self.replayed_from is not None

    @property
    def verdict(self) -> str:
        """The simulator's verdict, how the run ended, and what qualifies it."""
        words = ["solved" if self.environment_success else "not solved"]
        if self.termination_reason == "finish" and self.finish_status:
            words.append(f"finish({self.finish_status})")
        elif self.termination_reason:
            words.append(self.termination_reason)
        if self.provider_fault == "no_answer":
            words.append("no answer")
        words += [mark for mark in MARKS if getattr(self, mark)]
        words += ["unconfined"] * (self.sandbox == "none")
        return ", ".join(words)

    @property
    def effort(self) -> str:
        """What the episode took, in words."""
        words = [pluralize(self.steps, "step"), f"{self.elapsed_s:.1f} s"]
        if self.planner and self.planner.model:
            tokens, cost = self.planner.tokens, self.planner.cost
            words.append(pluralize(self.planner.turns, "turn"))
            words.append(f"{tokens.input:,} tokens in and {tokens.output:,} out")
            words.append("cost unknown" if cost is None else f"${cost:.4f}")
        return ", ".join(words)

    @property
    def byline(self) -> str:
        """The episode, who planned it, and what it took."""
        who = (self.planner.model or self.planner.name) if self.planner else None
        return " · ".join(filter(None, [self.episode, who, self.effort]))

    def __repr__(self) -> str:
        return f"<Result {self.episode}: {self.verdict}>"

    __str__ = __repr__
