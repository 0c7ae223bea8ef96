"""A sweep's directory. Its files are the whole state, and each change is one atomic rename."""

import contextlib
import fcntl
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from rpent_nb._util import files
from rpent_nb.errors import UsageError
from rpent_nb.record.result import Result
from rpent_nb.record.writer import ATTEMPT, RESULT, SWEEP, write_result
from rpent_nb.session.saved_run import SavedRun
from rpent_nb.sweeps.manifest import Entry

Outcome = Literal["solved", "failed", "error", "not_run"]

TABLE = "results.csv"
_EPISODES = "episodes"
_LOCK = ".lock"
_ATTEMPT = re.compile(r"(seed-\d+)\.attempt-([0-9]{1,9})")


def is_finished(result: Result | None) -> bool:
    """Return whether a run ended without an error or a stop, and so is never run again."""
    if result is None or _ended_in_error(result):
        return False
    return result.termination_reason not in (None, "stopped")


def _ended_in_error(result: Result) -> bool:
    """Return whether a run ended in an error, or timed out because the server never answered."""
    return result.termination_reason == "error" or result.provider_fault is not None


def cost_of(result: Result | None) -> float | None:
    """Return a run's cost in dollars, or None if its replies lack a price or token counts."""
    stats = result.planner if result else None
    if stats is None or not (
        stats.cost or stats.models or stats.tokens.input + stats.tokens.output
    ):
        return 0.0
    return stats.cost


@dataclass(frozen=True)
class Record:
    """What a sweep's directory holds for one episode.

    Attributes:
        entry: The episode.
        directory: Its run directory, which may not exist yet.
        result: Its result, or None if it has none that can be read.
        attempts: The results of the attempts that were set aside, or are still running.
    """

    entry: Entry
    directory: Path
    result: Result | None
    attempts: tuple[Result | None, ...]

    @property
    def outcome(self) -> Outcome:
        """How the episode ended. A run cut short by an error is `error` even if the goal held."""
        if self.result and is_finished(self.result):
            return "solved" if self.result.environment_success else "failed"
        return "error" if self.result and _ended_in_error(self.result) else "not_run"


def read_result(directory: Path) -> Result | None:
    """Return a run directory's result, or None if it is missing or unreadable."""
    with contextlib.suppress(UsageError):
        return SavedRun(directory).result
    return None


class Store:
    """Reads and arranges the run directories of a sweep.

    An episode runs in a folder such as `seed-007.attempt-1`. The attempt that is kept is renamed to
    `seed-007`.
    """

    def __init__(self, path: Path) -> None:
        self.path = path

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the directory's write lock. The system releases it however the process ends.

        Raises:
            UsageError: If another sweep holds the lock, or the directory can't be written to or
                holds other results.
        """
        name = files.relative_to_cwd(self.path)
        taken = [
            child for child in (RESULT, TABLE, _EPISODES) if os.path.lexists(self.path / child)
        ]
        if taken and not os.path.exists(self.path / SWEEP):
            raise UsageError(f"{name} has its own {taken[0]}. Choose another output directory.")
        with contextlib.ExitStack() as stack:
            try:
                self.path.mkdir(parents=True, exist_ok=True)
                lock = stack.enter_context((self.path / _LOCK).open("a"))
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise UsageError(
                    f"Another sweep is writing to {name}. Wait for it, or choose another output "
                    "directory."
                ) from None
            except (OSError, ValueError) as error:
                reason = getattr(error, "strerror", error)
                raise UsageError(f"Can't write to {name!r}: {reason}.") from error
            yield

    def place(self, entry: Entry) -> Path:
        """Return the path of an episode's run directory."""
        folder = self.path / _EPISODES / entry.config / entry.suite / f"task-{entry.task:02}"
        return folder / f"seed-{entry.seed:03}"

    def records(self, entries: Sequence[Entry]) -> list[Record]:
        """Read these episodes' records from disk, in the same order."""
        places = [self.place(entry) for entry in entries]
        attempts = _attempts_in({place.parent for place in places})
        return [
            Record(
                entry, place, read_result(place), tuple(map(read_result, attempts.get(place, ())))
            )
            for entry, place in zip(entries, places, strict=True)
        ]

    def new_attempt(self, entry: Entry) -> Path:
        """Return an unused path for an episode's next attempt, without creating it."""
        place = self.place(entry)
        earlier = _attempts_in({place.parent}).get(place)
        number = _attempt_number(earlier[-1]) + 1 if earlier else 1
        return place.with_name(f"{place.name}.attempt-{number}")

    def keep(self, entry: Entry, attempt: Path) -> None:
        """Make an attempt the episode's run. An earlier, failed run is set aside as an attempt."""
        if os.path.lexists(place := self.place(entry)):
            self.set_aside(place)
            place.rename(self.new_attempt(entry))
        attempt.rename(place)

    def set_aside(self, attempt: Path) -> None:
        """Rename an attempt's result, so that a search for `result.json` finds an episode once."""
        if (attempt / RESULT).exists():
            (attempt / RESULT).replace(attempt / ATTEMPT)

    def recover(self, entries: Sequence[Entry]) -> None:
        """Keep or set aside each attempt that was running when a sweep was killed."""
        places = {self.place(entry): entry for entry in entries}
        for place, attempts in _attempts_in({place.parent for place in places}).items():
            for attempt in attempts:
                if place not in places or not (attempt / RESULT).exists():
                    continue
                result = read_result(attempt)
                if is_finished(result) and not is_finished(read_result(place)):
                    self.keep(places[place], attempt)
                    continue
                if result and result.termination_reason is None:
                    stopped = result.model_copy(update={"termination_reason": "stopped"})
                    write_result(attempt, stopped)
                self.set_aside(attempt)


def _attempt_number(attempt: Path) -> int:
    return int(attempt.name.rpartition("-")[2])


def _attempts_in(folders: set[Path]) -> dict[Path, list[Path]]:
    """Return the attempts in these folders, oldest first, by their episode's run directory."""
    found: dict[Path, list[Path]] = {}
    for folder in filter(Path.is_dir, folders):
        for match in filter(None, map(_ATTEMPT.fullmatch, os.listdir(folder))):
            found.setdefault(folder / match[1], []).append(folder / match[0])
    return {place: sorted(attempts, key=_attempt_number) for place, attempts in found.items()}
