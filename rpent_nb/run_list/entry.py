"""`ListedRun`: what a list of runs knows about one run or sweep."""

import dataclasses
import datetime
import functools
from pathlib import Path
from typing import Literal

from rpent_nb._util.sanitize import printable
from rpent_nb.record.run_record import format_cost
from rpent_nb.session.saved_run import SavedRun
from rpent_nb.sweeps.analysis.episodes import UNDIAGNOSED
from rpent_nb.sweeps.results import Sweep, load_sweep

Kind = Literal["run", "sweep"]
ListedOutcome = Literal[
    "solved", "failed", "unknown", "error", "running", "killed", "finished", "unfinished", "damaged"
]

_MOST_CHARACTERS = 400  # Longer text is cut where it is displayed.


@dataclasses.dataclass(frozen=True, repr=False)
class ListedRun:
    """A run or a sweep that `rp.runs` found. What does not apply, or can't be read, is None.

    Attributes:
        name: Its path within the folder that was listed.
        kind: `run` or `sweep`. Rollouts are a sweep.
        modified: When its result was last written, in local time.
        outcome: For a run, `solved`, `failed`, `unknown` if the robot can't tell, `error` or
            `killed`. For a sweep, `finished` or `unfinished`. For either, `running` or `damaged`.
        verdict: A run's `Result.headline`, a sweep's counts and marks, or `damaged`.
        directory: Its absolute path.
        robot: The robot's name.
        suite: A run's suite, or a sweep's suites.
        task: A run's task number, or that of the run that a sweep of rollouts forks.
        seed: Likewise, the seed.
        instruction: Likewise, the task in natural language.
        planner: The planner of a run's latest run, or a sweep's planners.
        model: Likewise, the model or models.
        episodes: 1 for a run. For a sweep, how many episodes were asked for.
        solved: How many of those are solved.
        cost_usd: The dollars spent, a sweep's retries included. None if a price is unknown.
        cause: Why a `failed` or `killed` run is not solved, as in `Diagnosis.cause`, or a sweep's
            most frequent cause. It is `undiagnosed` until `RunList.diagnose` has worked it out.
        diagnosis: The cause in a sentence, or a sweep's count of each cause.
        planner_error: The message of a run that ended in an error or timed out.
        damage: What is wrong with its files, or with those of a sweep's first damaged episode.
    """

    name: str
    kind: Kind
    modified: datetime.datetime
    outcome: ListedOutcome
    verdict: str
    directory: Path
    robot: str | None = None
    suite: str | None = None
    task: int | None = None
    seed: int | None = None
    instruction: str | None = None
    planner: str | None = None
    model: str | None = None
    episodes: int | None = None
    solved: int | None = None
    cost_usd: float | None = None
    cause: str | None = None
    diagnosis: str | None = None
    planner_error: str | None = None
    damage: str | None = None
    # The run directory whose picture stands for it, and the cache's key for what is drawn from it.
    _pictured: Path | None = None
    _key: str = ""
    # The same two for each of a sweep's failed episodes that has no diagnosis yet.
    _undiagnosed: tuple[tuple[Path, str], ...] = ()

    def open(self) -> SavedRun | Sweep:
        """Open it, as `rp.load` or `rp.load_sweep` does.

        Returns:
            A `SavedRun`, whose `session()` goes on from any call, or a `Sweep`.

        Raises:
            UsageError: If its `result.json` or `sweep.json` is damaged, or has gone.
        """
        return load_sweep(self.directory) if self.kind == "sweep" else SavedRun(self.directory)

    @property
    def episode(self) -> str:
        """A run's suite, task and seed, or the first of a sweep's suites."""
        if self.task is None:
            first, *others = (self.suite or "").split(", ")
            return f"{first} and {len(others)} more" if others else first
        return f"{self.suite} task {self.task} seed {self.seed}"

    @property
    def author(self) -> str:
        """The model, or else the planner, or "by hand" for a run that had neither."""
        by_hand = self.kind == "run" and self.suite is not None
        return self.model or self.planner or ("by hand" if by_hand else "")

    def cells(self) -> dict[str, str]:
        """Return its row in a displayed table: one short line of text for each heading."""
        cause = self.diagnosis if self.kind == "sweep" else self.cause
        cells = {
            "Name": self.name,
            "Date": f"{self.modified:%Y-%m-%d %H:%M}",
            "Task": self.episode,
            "Model": self.author,
            "Cost": "" if self.episodes is None else format_cost(self.cost_usd),
            "Verdict": self.verdict,
            "Cause": self.damage or cause or self.planner_error or "",
        }
        return {heading: one_line(text) for heading, text in cells.items()}

    @functools.cached_property
    def _words(self) -> str:
        """All the text that a search looks in, in lower case and with spaces for underscores."""
        parts = [self.name, self.kind, f"{self.modified:%Y-%m-%d %H:%M}", self.outcome]
        parts += [self.verdict, self.episode, self.author]
        parts += filter(None, (self.robot, self.suite, self.instruction, self.planner))
        parts += filter(None, (self.cause, self.diagnosis, self.planner_error, self.damage))
        return "\n".join(parts).casefold().replace("_", " ")

    @property
    def _missing_causes(self) -> tuple[tuple[Path, str], ...]:
        """The directory and the key of each run that is still to be diagnosed."""
        if self.kind == "run" and self.cause == UNDIAGNOSED:
            return ((self.directory, self._key),)
        return self._undiagnosed

    def _with_cause(self, cause: str | None, summary: str) -> "ListedRun":
        return dataclasses.replace(self, cause=cause, diagnosis=summary)

    def __repr__(self) -> str:
        cells = self.cells()
        why = f" ({cells['Cause']})" if cells["Cause"] else ""
        return f"<{self.kind.capitalize()} {cells['Name']}: {cells['Verdict']}{why}>"


def one_line(text: str) -> str:
    """Return text from a run as one line of bounded length, with no control characters."""
    cut = "..." if len(text) > _MOST_CHARACTERS else ""
    return printable(text[:_MOST_CHARACTERS]) + cut
