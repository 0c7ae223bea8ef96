"""The driver's side of a sweep's explorations. Only it writes to the memory, so Ray works too."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

from rpent_nb._util import files
from rpent_nb.config.fields.exploration import ExplorationFields
from rpent_nb.config.options import Options
from rpent_nb.errors import UsageError
from rpent_nb.memory import inbox
from rpent_nb.memory.attempts import EpisodeLearner, NextAttempt, merge_abandoned, next_attempt
from rpent_nb.memory.drafts import LEARNED
from rpent_nb.memory.merge import MergeReport
from rpent_nb.memory.snapshot import Snapshot
from rpent_nb.memory.sources import SourceList
from rpent_nb.sweeps.manifest import Entry
from rpent_nb.sweeps.protocol import WorkerConfigs
from rpent_nb.sweeps.store import FINISHED, Record, Store, exploration_folder, read_earlier

_OPTIONS = ("robot", "memory_dir", "max_turns", *ExplorationFields.model_fields)


class SweepExplorations:
    """Gives each attempt its copy of the memory, learns from it, and says whether another is due.

    For a configuration that does not explore, its methods do nothing.

    Args:
        store: The sweep's directory, which the caller has locked.
        configs: What a worker needs for each configuration.

    Attributes:
        merged: All that has been merged so far, into any memory.
        warnings: What the user is to be told at the end.
    """

    def __init__(self, store: Store, configs: WorkerConfigs) -> None:
        self._store = store
        self._options = {
            name: Options.build(**{key: config.keywords.get(key) for key in _OPTIONS})
            for name, config in configs.items()
            if config.keywords.get("explore")
        }
        self._learners: dict[Entry, EpisodeLearner] = {}
        self._without_plan = 0
        self.merged = MergeReport()
        self.warnings: list[str] = []

    def resume(self, entries: Sequence[Entry]) -> None:
        """Do what a sweep that was killed left undone: learn from its attempts, and merge.

        Raises:
            UsageError: If a memory is damaged.
            StorageError: If one can't be written to.
        """
        merged = {name: SourceList.read(self._memory(name)).sources for name in self._options}
        for record in self._store.records([e for e in entries if e.config in self._options]):
            entry, runs = record.entry, list(filter(None, record.runs))
            if goes_on := self._make_room_for_next(record):
                runs.pop()  # It has moved, and has been learned from.
            drafts = {run.memory.draft for run in runs if run.memory and run.memory.draft}
            is_held = not self._options[entry.config].auto_merge_memory
            has_inbox = self._inbox(entry).exists()
            if has_inbox or not (is_held or drafts <= merged[entry.config].keys()):
                for run in runs:
                    self.learn_from(entry, run.output_dir)
            if record.outcome in FINISHED and not goes_on:
                self._close(entry)
            elif learner := self._learners.pop(entry, None):
                learner.release()  # Its drafts wait for its next attempt.

    def merge_abandoned(self) -> None:
        """Merge the drafts that other explorations left when they were killed."""
        merging = (name for name, options in self._options.items() if options.auto_merge_memory)
        for memory in dict.fromkeys(map(self._memory, merging)):
            self.warnings += merge_abandoned(memory)

    def begin(self, entry: Entry, directory: Path) -> Snapshot | None:
        """Return the copy of the memory for the attempt that is about to run in a directory."""
        if (options := self._options.get(entry.config)) is None:
            return None
        earlier = read_earlier(self._store.place(entry))
        attempt = next_attempt(earlier, options) or NextAttempt(len(earlier) + 1, 1, ())
        return self._learner(entry).begin(attempt, directory)

    def learn_from(self, entry: Entry, directory: Path) -> None:
        """Make the draft of a run that is over, once it is in its final place."""
        if entry.config not in self._options:
            return
        learner = self._learner(entry)
        try:
            learner.learn_from(directory)
        except UsageError as error:
            name = files.relative_to_cwd(directory)
            self.warnings.append(f"Nothing is learned from {name}. {error}")

    def goes_on(self, entry: Entry) -> bool:
        """Learn from the run that was just kept for an episode. Return whether another is due."""
        if entry.config not in self._options:
            return False
        (record,) = self._store.records([entry])
        if self._make_room_for_next(record):
            return True
        self.learn_from(entry, record.directory)
        self._without_plan += record.outcome == "solved" and not any(
            record.directory.glob(f"{LEARNED}/*/*/*.json")
        )
        self._close(entry)
        return False

    def close(self) -> None:
        """End the explorations that are cut short, and merge their drafts unless those are held."""
        with contextlib.ExitStack() as stack:
            for entry in list(self._learners):
                stack.callback(self._close, entry)
        self.warnings += self.merged.problems
        if self._without_plan:
            self.warnings.append(
                f"Of the solved attempts, {self._without_plan} left no Flash plan. "
                "rpent flash record says why, given such a run's directory."
            )

    def _make_room_for_next(self, record: Record) -> bool:
        """If another attempt is due, make an episode's run an earlier one. Return whether it is."""
        if record.outcome not in FINISHED or record.result is None:
            return False
        attempts = [*record.earlier, record.result]
        if next_attempt(attempts, self._options[record.entry.config]) is None:
            return False
        self.learn_from(record.entry, self._store.make_earlier(record.entry, len(attempts)))
        return True

    def _memory(self, config: str) -> Path:
        memory = self._options[config].memory_dir
        assert memory
        return memory

    def _inbox(self, entry: Entry) -> Path:
        cell = inbox.cell_of(entry.suite, entry.task, entry.seed)
        folder = exploration_folder(self._store.place(entry))
        return inbox.place(self._memory(entry.config), cell, folder)

    def _learner(self, entry: Entry) -> EpisodeLearner:
        if entry not in self._learners:
            episode = {"suite": entry.suite, "task": entry.task, "seed": entry.seed}
            options = self._options[entry.config].model_copy(update=episode)
            folder = exploration_folder(self._store.place(entry))
            self._learners[entry] = EpisodeLearner(self._memory(entry.config), options, folder)
        return self._learners[entry]

    def _close(self, entry: Entry) -> None:
        if learner := self._learners.pop(entry, None):
            learner.close(self.merged)
