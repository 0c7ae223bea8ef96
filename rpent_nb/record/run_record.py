"""The record of one run: who planned, what that cost, and how it ended."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Literal

from pydantic import BaseModel, Field

from rpent_nb.errors import pluralize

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

COST_DECIMALS = 8
"""Costs are stored to this many decimals of a dollar, which hides floating-point noise."""


class Tokens(BaseModel, frozen=True):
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


class Usage(BaseModel, frozen=True, extra="forbid"):
    """The tokens and cost of one model reply, or of several added with `+`.

    Attributes:
        tokens: The counts `input`, `output`, `cache_read` and `cache_write`. A dict is accepted.
        cost: US dollars, or None if no price is known. A sum is None if any part is.
    """

    tokens: Tokens = Tokens()
    cost: float | None = None

    def __add__(self, other: Usage) -> Usage:
        cost = None if self.cost is None or other.cost is None else self.cost + other.cost
        return Usage(tokens=self.tokens + other.tokens, cost=cost)


class PlannerStats(BaseModel, frozen=True):
    """Which planner made a run, and what it used.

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


class Generation(BaseModel, frozen=True):
    """What happened to a run's conversation.

    Attributes:
        compactions: How many times it was summarised to fit the model's context window.
    """

    compactions: int = 0


class PlanSource(BaseModel, frozen=True):
    """Where the plan that Flash followed came from.

    Attributes:
        author: Who or what chose the plan's calls.
        seed: The seed of the run that it was recorded from.
        privileged: Whether its author had ground truth.
    """

    author: str
    seed: int
    privileged: bool


class MemoryUse(BaseModel, frozen=True):
    """The memory that a run began with.

    Attributes:
        copy_dir: The folder of the run directory that has a copy of it. None if it was empty or too
            large, or if the run's sweep has the copy.
        learned_on_seed: Whether it was learned, in part, on this episode's own initial state.
        privileged: Whether it was learned, in part, from a run that had ground truth.
        attempt: In an exploration, which attempt the run is, from 1.
        session: In an exploration, which session that attempt is part of, from 1.
        draft: In an exploration, the id that the run's lessons name as their source.
    """

    copy_dir: str | None = Field(default=None, pattern=r"^[\w-]+$")
    learned_on_seed: bool = False
    privileged: bool = False
    attempt: int | None = None
    session: int | None = None
    draft: str | None = None


class Retry(BaseModel, frozen=True):
    """A model request that failed and was sent again. Like failures in a row share one record.

    Attributes:
        message: The id of the transcript's next message, which is the reply if one came.
        problem: What went wrong, in a few words, such as "rate limited (429)".
        error: The latest failure in full, with the provider's own words.
        attempt: Which attempt at the request failed last, from 1.
        wait_s: The seconds of waiting after that attempt, or None if an agent SDK does not say.
        total_wait_s: The seconds of waiting after all these failures, or None likewise.
    """

    message: int
    problem: str
    error: str = ""
    attempt: int = 1
    wait_s: float | None = None
    total_wait_s: float | None = None


class RunRecord(BaseModel, frozen=True):
    """One run of a planner: an item of `Result.runs`.

    The fields that are not listed here mean what their namesakes in `PlannerStats` and `Result`
    mean.

    Attributes:
        planner: The planner's name.
        branch: The branch that the run ended on, or is on now.
        first_call: The number, from 1, of the run's first call on that branch. None if it made no
            call there.
        last_call: The number of its last call on that branch, or None.
        head: The id of that branch's last call when the run ended, whoever made it. None if there
            was none, or the run has not ended.
        unheard: What a person said that the planner never heard, or has not heard yet.
        retries: The model requests that failed and were sent again.
        abandoned_request: Whether it was stopped or timed out while it waited for a reply. The
            provider may bill that request, which is not in `tokens` or `cost`.
        elapsed_s: Its wall time in seconds. None for an earlier run of a version 1 directory.
        options: The options that it really used. Empty for such a run.
    """

    planner: str
    model: str | None = None
    branch: str = "main"
    first_call: int | None = None
    last_call: int | None = None
    turns: int = 0
    tokens: Tokens = Tokens()
    cost: float | None = None
    termination_reason: TerminationReason | None = None
    planner_error: str | None = None
    finish_status: FinishStatus | None = None
    finish_summary: str | None = None
    error_kind: ErrorKind | None = None
    provider_fault: ProviderFault | None = None
    head: int | None = None
    unheard: list[str] = []
    retries: list[Retry] = []
    abandoned_request: bool = False
    elapsed_s: float | None = None
    models: list[str] = []
    replayed_turns: int = 0
    resumed_at: int | None = None
    plan_source: PlanSource | None = None
    memory: MemoryUse | None = None
    warnings: list[str] = []
    host: dict[str, Any] = {}
    generation: Generation = Generation()
    options: dict[str, Any] = {}
    versions: dict[str, str] = {}
    hashes: dict[str, str] = {}

    @property
    def stats(self) -> PlannerStats:
        """The run's figures, as `Result.planner` has them."""
        shared = PlannerStats.model_fields.keys() - {"name"}
        return PlannerStats(name=self.planner, **{name: getattr(self, name) for name in shared})

    def has_same_author(self, other: RunRecord) -> bool:
        """Return whether two runs had the same planner, code, model, plan and policy."""
        for source in ("planner", "plan", "policy"):
            hashes = {run.hashes[source] for run in (self, other) if source in run.hashes}
            if len(hashes) > 1:
                return False
        if self.models and other.models and set(self.models).isdisjoint(other.models):
            return False
        # The model that was asked for too, since the one that answers is unknown until it has.
        models = {run.options.get("model") if run.options else run.model for run in (self, other)}
        return self.planner == other.planner and len(models) == 1

    def __repr__(self) -> str:
        calls = (
            "no call" if self.first_call is None else f"calls {self.first_call}-{self.last_call}"
        )
        parts = [calls, pluralize(self.turns, "turn"), format_cost(self.cost)]
        parts.append(self.termination_reason or "not ended")
        return f"<RunRecord of {self.model or self.planner} on {self.branch}: {', '.join(parts)}>"

    __str__ = __repr__


def total_cost(runs: Iterable[RunRecord]) -> float | None:
    """Return what some runs cost together, in US dollars, or None if any one's cost is unknown."""
    total = sum((Usage(cost=run.cost) for run in runs), Usage(cost=0)).cost
    return None if total is None else round(total, COST_DECIMALS)


def format_cost(cost: float | None) -> str:
    """Return a cost as text, such as "$0.0312" or "cost unknown"."""
    return "cost unknown" if cost is None else f"${cost:.4f}"
