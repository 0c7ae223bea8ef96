"""The part of `sweep.json` that lists rollouts: their source, and each fork and repeat."""

from collections.abc import Hashable
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, Field, NonNegativeInt

from rpent_nb.record.result import Result
from rpent_nb.sweeps.manifest.entry import Entry, FolderName
from rpent_nb.sweeps.settings import MAX_EPISODES


class RolloutSource(BaseModel, frozen=True):
    """The branch of a saved run that rollouts are forked from.

    Attributes:
        directory: Where the run was when the rollouts were begun.
        branch: The branch's name.
        digest: A hash of the run's calls and states, which stays the same if it is moved.
        suite: The run's suite.
        task: Its task.
        seed: Its seed.
        instruction: Its task, in natural language.
        verdict: How the branch ended, as `Result.headline` words it.
        calls: Each of the branch's calls, as short Python source.
        runs: How many runs of a planner the episode has had.
    """

    directory: str
    branch: str
    digest: str
    suite: str
    task: int
    seed: int
    instruction: str
    verdict: str
    calls: list[str]
    runs: int


class RolloutEntry(Entry):
    """One rollout. As a tuple it is the source's episode, so that it serves as any `Entry` does.

    Args:
        config: The configuration's name.
        source: What it is forked from.
        at: How many of the source's calls it keeps.
        repeat: Which of the rollouts from there it is, from 0.
    """

    source: RolloutSource
    at: int
    repeat: int

    def __new__(cls, config: str, source: RolloutSource, at: int, repeat: int) -> Self:
        entry = super().__new__(cls, config, source.suite, source.task, source.seed)
        entry.source, entry.at, entry.repeat = source, at, repeat
        return entry

    @property
    def problem(self) -> Hashable:
        return self.at

    @property
    def rank(self) -> int:
        return self.repeat  # So that rollouts that stop early have tried every call equally often.

    @property
    def folder(self) -> Path:
        return Path(self.config, f"at-{self.at:03}", f"repeat-{self.repeat:03}")

    def owns(self, result: Result) -> bool:
        """Return False for the copy of the source's result, which is there until the run begins."""
        return result.reopened_from is None or len(result.runs) > self.source.runs

    def _asdict(self) -> dict[str, Any]:
        return {"config": self.config, "at": self.at, "repeat": self.repeat} | super()._asdict()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.config, self.source, self.at, self.repeat)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Entry) and self._asdict() == other._asdict()

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash((self.config, self.at, self.repeat))

    def __repr__(self) -> str:
        return f"RolloutEntry(config={self.config!r}, at={self.at}, repeat={self.repeat})"

    def __str__(self) -> str:
        return f"{self.config}: at {self.at} repeat {self.repeat}"


class RolloutPlan(BaseModel):
    """What a directory of rollouts is meant to hold.

    Attributes:
        source: What they are forked from.
        repeats: How many rollouts there are, by configuration and by the number of calls kept.
        deterministic: The configurations whose planner does the same in every repeat.
    """

    source: RolloutSource
    repeats: dict[FolderName, dict[NonNegativeInt, Annotated[int, Field(ge=1, le=MAX_EPISODES)]]]
    deterministic: list[str] = []

    def entries(self) -> list[Entry]:
        """Return every rollout of every configuration."""
        return [
            RolloutEntry(config, self.source, at, repeat)
            for config, counts in self.repeats.items()
            for at, count in sorted(counts.items())
            for repeat in range(count)
        ]

    def take_in(self, new: Self) -> None:
        """Add the rollouts of another plan with the same source."""
        self.deterministic = list(dict.fromkeys([*self.deterministic, *new.deterministic]))
        for config, counts in new.repeats.items():
            planned = self.repeats.setdefault(config, {})
            for at, count in counts.items():
                planned[at] = max(count, planned.get(at, 0))
