"""A sweep's directory. Its files are the whole state, and each change is one atomic rename."""

import contextlib
import fcntl
import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from rpent_nb._util import files
from rpent_nb.errors import StorageError, UsageError
from rpent_nb.record.attribution import amend_last_run
from rpent_nb.record.integrity import require_whole
from rpent_nb.record.result import Result
from rpent_nb.record.writer import ATTEMPT, RESULT, SWEEP, write_result
from rpent_nb.session.exploring.exploration import attempt_directory, read_attempts
from rpent_nb.session.output_location import EPISODES
from rpent_nb.session.saved_run import SavedRun
from rpent_nb.sweeps.concurrency import journals
from rpent_nb.sweeps.manifest import SCHEMA_VERSION, Entry, Manifest

Outcome = Literal["solved", "failed", "error", "unknown", "damaged", "not_run"]
FINISHED = ("solved", "failed", "unknown")
"""The outcomes of an episode that is never run again. `unknown` means that the robot can't tell."""
OUTCOME_LABELS = {
    "error": "in error",
    "unknown": "with no verdict",
    "damaged": "damaged",
    "not_run": "not run",
}
"""The words that follow a count of episodes with an outcome, as in "2 in error"."""

TABLE = "results.csv"
LOCK = ".lock"
V1_SWEEP = "sweep.v1.json"
_ATTEMPT = re.compile(r"((?:seed|repeat)-\d+)\.attempt-([0-9]{1,9})")


def is_finished(result: Result | None) -> bool:
    """Return whether a run ended without an error or a stop, and so is never run again."""
    return result is not None and result.is_finished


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
        damage: What is wrong with its run directory, if that exists and is not whole.
        earlier: In an exploration, the results of the unsolved attempts before the last.
    """

    entry: Entry
    directory: Path
    result: Result | None
    attempts: tuple[Result | None, ...]
    damage: str | None = None
    earlier: tuple[Result, ...] = ()

    @property
    def runs(self) -> tuple[Result | None, ...]:
        """Every result that may have cost something, whether it counts or not."""
        return (*self.earlier, *self.attempts, self.result)

    @property
    def outcome(self) -> Outcome:
        """How the episode ended. A run cut short by an error is `error` even if the goal held."""
        if self.damage:
            return "damaged"
        if self.result and is_finished(self.result):
            if self.result.environment_success is None:
                return "unknown"
            return "solved" if self.result.environment_success else "failed"
        return "error" if self.result and self.result.ended_in_error else "not_run"


def read_result(directory: Path) -> Result | None:
    """Return a run directory's result, or None if it is missing or unreadable."""
    with contextlib.suppress(UsageError, OSError):
        return SavedRun(directory).result
    return None


def read_attempt(directory: Path, entry: Entry) -> Result | None:
    """Return the result of an attempt at an episode, or None if it has none of its own."""
    result = read_result(directory)
    return result if result and entry.owns(result) else None


def exploration_folder(place: Path) -> Path:
    """Return the folder for the earlier attempts of the episode that has this run directory."""
    return place.with_name(f"{place.name}.exploration")


def read_earlier(place: Path) -> tuple[Result, ...]:
    """Return the results of an exploration's attempts, but for the one in the episode's `place`."""
    folder = exploration_folder(place)
    return tuple(read_attempts(folder)) if os.path.isdir(folder) else ()


def read_episode(directory: Path) -> tuple[Result | None, str | None]:
    """Read the run directory of an episode that has ended.

    Returns:
        Its result if that can be read, and what is wrong with the directory if it is not whole.
        Both are None if there is no such directory.
    """
    result = None
    if not os.path.lexists(directory):
        return None, None
    try:
        result = SavedRun(directory).result
        if is_finished(result):
            require_whole(directory, result)
        elif not result.ended_in_error:
            return result, f"{files.relative_to_cwd(directory)} holds a run that did not finish."
    except UsageError as error:
        if os.path.lexists(directory):  # Otherwise a running sweep has just set it aside.
            return result, str(error)
        return None, None
    except OSError as error:
        return None, f"Can't read {files.relative_to_cwd(directory)}: {error.strerror}."
    return result, None


class Store:
    """Reads and arranges the run directories of a sweep.

    An episode runs in a folder such as `seed-007.attempt-1`. The attempt that is kept is renamed to
    `seed-007`. If an exploration goes on after it, it moves on to `seed-007.exploration/attempt-1`.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._name = files.relative_to_cwd(path)  # Now, since the working directory may vanish too.
        self._lock_stat: os.stat_result | None = None
        self._has_manifest = False
        self._running: set[Path] = set()

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the directory's write lock. The system releases it however the process ends.

        Raises:
            UsageError: If another sweep holds the lock, or the directory can't be written to or
                holds other results.
        """
        name = self._name
        taken = [child for child in (RESULT, TABLE, EPISODES) if os.path.lexists(self.path / child)]
        if taken and not os.path.exists(self.path / SWEEP):
            raise UsageError(f"{name} has its own {taken[0]}. Choose another output directory.")
        with contextlib.ExitStack() as stack:
            try:
                self.path.mkdir(parents=True, exist_ok=True)
                lock = stack.enter_context((self.path / LOCK).open("a"))
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise UsageError(
                    f"Another sweep is writing to {name}. Wait for it, or choose another output "
                    "directory."
                ) from None
            except (OSError, ValueError) as error:
                reason = getattr(error, "strerror", error)
                raise UsageError(f"Can't write to {name!r}: {reason}.") from error
            self._lock_stat = os.fstat(lock.fileno())
            stack.callback(self._remove_strays)
            yield

    def write_manifest(self, manifest: Manifest) -> None:
        """Write `sweep.json`. From then on, the directory has vanished if that file has.

        A version 1 file is replaced only if the sweep has gained episodes, and a copy is kept.
        """
        if manifest.schema_version > 1:
            manifest.write(self.path)
        elif manifest.entries() != Manifest.read(self.path).entries():
            files.write_atomically(self.path / V1_SWEEP, (self.path / SWEEP).read_bytes())
            manifest.model_copy(update={"schema_version": SCHEMA_VERSION}).write(self.path)
        self._has_manifest = True

    @property
    def has_vanished(self) -> bool:
        """Whether the directory has been deleted, moved or replaced since it was locked."""
        assert self._lock_stat
        try:
            # The lock file is still open, so no other file can have been given its inode.
            same_lock = os.path.samestat(self._lock_stat, os.stat(self.path / LOCK))
            if self._has_manifest:
                os.stat(self.path / SWEEP)
        except (FileNotFoundError, NotADirectoryError):
            return True
        return not same_lock

    def require_in_place(self) -> None:
        """Raise `StorageError` if the directory has vanished. Call it before writing there."""
        if self.has_vanished:
            raise StorageError(
                f"{self._name} was deleted, moved or replaced, so the sweep has stopped. "
                "If you moved it, give its new place as --output-dir to resume."
            )

    def _remove_strays(self) -> None:
        """Remove the folders that workers made again in the moment after the directory vanished."""
        if any(os.path.lexists(self.path / name) for name in (SWEEP, LOCK)):
            return
        if not os.path.lexists(self.path / EPISODES):
            return
        for attempt in self._running:
            shutil.rmtree(attempt, ignore_errors=True)
            journals.remove(attempt)
            for folder in attempt.relative_to(self.path).parents:
                with contextlib.suppress(OSError):  # Only an empty folder can be removed.
                    (self.path / folder).rmdir()

    def place(self, entry: Entry) -> Path:
        """Return the path of an episode's run directory."""
        return self.path / EPISODES / entry.folder

    def records(self, entries: Sequence[Entry]) -> list[Record]:
        """Read these episodes' records from disk, in the same order."""
        places = [self.place(entry) for entry in entries]
        attempts = attempts_in({place.parent for place in places})
        records = []
        for entry, place in zip(entries, places, strict=True):
            result, damage = read_episode(place)
            retried = tuple(read_attempt(attempt, entry) for attempt in attempts.get(place, ()))
            records.append(Record(entry, place, result, retried, damage, read_earlier(place)))
        return records

    def begin_attempt(self, entry: Entry) -> Path:
        """Return `new_attempt`, for a worker to write to until it is kept or set aside."""
        attempt = self.new_attempt(entry)
        self._running.add(attempt)
        return attempt

    def new_attempt(self, entry: Entry) -> Path:
        """Return an unused path for an episode's next attempt, without creating it."""
        place = self.place(entry)
        earlier = attempts_in({place.parent}).get(place)
        number = _attempt_number(earlier[-1]) + 1 if earlier else 1
        return place.with_name(f"{place.name}.attempt-{number}")

    def stopped_attempt(self, entry: Entry) -> Path | None:
        """Return an episode's last attempt, if it was stopped and its journal has a reply.

        On Ray, a kill may have left that journal with no directory.
        """
        place = self.place(entry)
        last = attempts_in({place.parent}).get(place, [])[-1:]
        return next((one for one in (self.new_attempt(entry), *last) if journals.read(one)), None)

    def clear_attempt(self, entry: Entry, attempt: Path) -> Path:
        """Delete an attempt's files, so that it can be run again. Return the path for that.

        It is the same path, unless code has left something there that can't be deleted.
        """
        shutil.rmtree(attempt, ignore_errors=True)
        self._running.discard(attempt)
        fresh = self.new_attempt(entry) if os.path.lexists(attempt) else attempt
        if fresh != attempt and journals.path_of(attempt).exists():
            journals.path_of(attempt).rename(journals.path_of(fresh))
        self._running.add(fresh)
        return fresh

    def keep(self, entry: Entry, attempt: Path) -> None:
        """Make an attempt the episode's run. An earlier, failed run is set aside as an attempt."""
        journals.remove(attempt)
        if os.path.lexists(place := self.place(entry)):
            self.set_episode_aside(entry)
        attempt.rename(place)
        self._running.discard(attempt)

    def make_earlier(self, entry: Entry, number: int) -> Path:
        """Make an episode's run the earlier attempt of this number, and return its new path."""
        place = self.place(entry)
        (folder := exploration_folder(place)).mkdir(exist_ok=True)
        self.set_aside(moved := place.rename(attempt_directory(folder, number)))
        return moved

    def set_episode_aside(self, entry: Entry) -> Path:
        """Make an episode's run directory a discarded attempt, and return its new path."""
        self.set_aside(place := self.place(entry))
        return place.rename(self.new_attempt(entry))

    def set_aside(self, attempt: Path) -> None:
        """Rename an attempt's result, so that a search for `result.json` finds an episode once."""
        if os.path.exists(attempt / RESULT):
            (attempt / RESULT).replace(attempt / ATTEMPT)
            self._running.discard(attempt)

    def recover(
        self, entries: Sequence[Entry], originals: Mapping[str, dict[str, Any]] | None = None
    ) -> None:
        """Keep or set aside each attempt that was running when a sweep was killed.

        Args:
            entries: The sweep's episodes.
            originals: By configuration, the options to record in place of a worker's own copies.
        """
        places = {self.place(entry): entry for entry in entries}
        for place, attempts in attempts_in({place.parent for place in places}).items():
            for attempt in attempts:
                if place in places and os.path.exists(attempt / RESULT):
                    entry = places[place]
                    self._recover_attempt(entry, attempt, (originals or {}).get(entry.config, {}))

    def _recover_attempt(self, entry: Entry, attempt: Path, originals: dict[str, Any]) -> None:
        result, damage = read_episode(attempt)
        if result and not entry.owns(result):
            result = None
        if result and result.schema_version > 1:  # What an earlier release wrote stays as it is.
            changes: dict[str, Any] = {
                "options": result.options | originals,
                "termination_reason": result.termination_reason or "stopped",
            }
            if (completed := amend_last_run(result, **changes)) != result:
                write_result(attempt, completed)
        if is_finished(result) and not damage and not is_finished(read_result(self.place(entry))):
            self.keep(entry, attempt)
        else:
            self.set_aside(attempt)


def _attempt_number(attempt: Path) -> int:
    return int(attempt.name.rpartition("-")[2])


def attempts_in(folders: set[Path]) -> dict[Path, list[Path]]:
    """Return the attempts in these folders, oldest first, by their episode's run directory."""
    found: dict[Path, list[Path]] = {}
    for folder in filter(Path.is_dir, folders):
        for match in filter(None, map(_ATTEMPT.fullmatch, os.listdir(folder))):
            found.setdefault(folder / match[1], []).append(folder / match[0])
    return {place: sorted(attempts, key=_attempt_number) for place, attempts in found.items()}
