"""Open each attempt at an episode, and keep it, set it aside or retry it when it ends."""

import itertools
import time
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence

from rpent_nb._util import redaction
from rpent_nb.record.result import Result
from rpent_nb.runner.journal import usage_in
from rpent_nb.sweeps.attempt import conclude
from rpent_nb.sweeps.concurrency import journals
from rpent_nb.sweeps.concurrency.slots import OpenAttempt
from rpent_nb.sweeps.hooks import EpisodeHooks
from rpent_nb.sweeps.learning.explorations import SweepExplorations
from rpent_nb.sweeps.manifest import Entry
from rpent_nb.sweeps.progress import SweepProgress
from rpent_nb.sweeps.protocol import WorkerConfigs
from rpent_nb.sweeps.schedule import Budget, Queue
from rpent_nb.sweeps.settings import Settings
from rpent_nb.sweeps.store import Store, cost_of, is_finished, read_attempt

_MAX_RETRY_DELAY_S = 60  # The cap on the exponential back-off after a provider's error.
_MAX_ERRORS_IN_A_ROW = 10  # A configuration is given up after this many failed episodes.


class AttemptBook:
    """Decides what counts in a sweep. It knows nothing of workers.

    Attributes:
        queue: The episodes that have no open attempt, and are still to run.
        given_up: The last error of each configuration that failed too often in a row, or whose
            quota is spent.
        warnings: What the runs warned of, by configuration.
    """

    def __init__(
        self,
        store: Store,
        configs: WorkerConfigs,
        settings: Settings,
        budget: Budget,
        progress: SweepProgress,
        hooks: EpisodeHooks,
        explorations: SweepExplorations,
        entries: Sequence[Entry],
    ) -> None:
        self.store, self.configs, self.settings, self.budget = store, configs, settings, budget
        self.progress, self.hooks = progress, hooks
        self._explorations = explorations
        self._ids = itertools.count()
        self._errors = Counter[Entry]()
        self._streaks: dict[str, list[Hashable]] = defaultdict(list)
        self.queue = Queue(entries)
        self.given_up: dict[str, str] = {}
        self.warnings: dict[str, set[str]] = defaultdict(set)

    def runnable_configs(self) -> set[str]:
        """Return the configurations that have episodes left and may still start them."""
        return set() if self.budget.is_spent else self.queue.configs - self.given_up.keys()

    def may_pause(self, config: str) -> bool:
        """Return whether a later command can go on with a configuration's stopped attempts.

        An exploration learns from a stopped attempt, so the next one has another memory.
        """
        return self.configs[config].needs.resumes and not self.configs[config].keywords.get(
            "explore"
        )

    def open(self, entry: Entry) -> OpenAttempt:
        """Begin an attempt, or take up the one that an earlier command stopped."""
        may_pause = self.may_pause(entry.config)
        stopped = self.store.stopped_attempt(entry) if may_pause else None
        directory = stopped or self.store.begin_attempt(entry)
        attempt = OpenAttempt(
            id=next(self._ids),
            entry=entry,
            needs=self.configs[entry.config].needs,
            directory=directory,
            memory=self._explorations.begin(entry, directory),
            began_ns=time.time_ns(),
            may_pause=may_pause,
        )
        if stopped:  # Its cost will be counted again when it ends.
            self.budget.spent -= cost_of(read_attempt(stopped, entry)) or 0
            attempt.cost_usd = usage_in(journals.read(stopped)).cost or 0
        else:
            journals.remove(directory)
        return attempt

    def can_rerun(self, attempt: OpenAttempt) -> bool:
        """Return whether an attempt that lost its worker can run again in place, at no cost.

        One that had reached a limit or an error stands as it is.
        """
        result = read_attempt(attempt.directory, attempt.entry) or attempt.last
        if result and result.termination_reason not in (None, "finish"):
            return False
        return cost_of(result) == 0 or bool(journals.read(attempt.directory))

    def close(self, attempt: OpenAttempt, fault: str | None) -> Result:
        """Keep an attempt, or set it aside and perhaps queue a retry.

        If the run has no termination reason, it gets the error `fault`, or with None is `stopped`.
        A stopped attempt keeps its journal.
        """
        self.store.require_in_place()
        entry, directory = attempt.entry, attempt.directory
        fault = fault and self.redact(fault)
        result = conclude(directory, entry, self.configs[entry.config], attempt.last, fault)
        self.budget.add(entry.config, result)
        is_stopped = result.termination_reason == "stopped"
        if not (is_stopped and attempt.may_pause and journals.read(directory)):
            journals.remove(directory)
        if is_stopped:
            self._set_aside(attempt)
            self.hooks.add_attempt(entry, result, attempt.began_ns, attempt.spans, None)
            self.queue.put_back(entry, 0)
            return result
        if not is_finished(result):
            self._errors[entry] += 1
        self.warnings[entry.config].update(result.warnings)
        may_retry = self._errors[entry] <= self.settings.episode_retries
        if result.provider_fault == "quota":
            self.given_up[entry.config] = result.planner_error or ""
            may_retry = False
        kept = None
        if not is_finished(result) and may_retry:
            self._set_aside(attempt)
            delay_s = min(2 ** self._errors[entry], _MAX_RETRY_DELAY_S)
            self.queue.put_back(entry, delay_s if result.error_kind == "provider" else 0)
        else:
            self.store.keep(entry, directory)
            if self._explorations.goes_on(entry):
                del self._errors[entry]
                self.queue.put_back(entry, 0)
            else:
                kept = self.store.place(entry)
                self.progress.add(entry, result)
        self.hooks.add_attempt(entry, result, attempt.began_ns, attempt.spans, kept)
        self._count_streak(entry, result)
        return result

    def close_after_fault(self, attempt: OpenAttempt, fault: str) -> None:
        """Close an attempt whose worker failed. If its run had ended by then, only warn."""
        if is_finished(self.close(attempt, fault)):  # Such as a video that could not be written.
            self.warnings[attempt.entry.config].add(f"After a run had ended: {self.redact(fault)}")

    def redact(self, text: str) -> str:
        """Mask the keys of every configuration."""
        return redaction.redact(text, [key for r in self.configs.values() for key in r.secrets])

    def _set_aside(self, attempt: OpenAttempt) -> None:
        self.store.set_aside(attempt.directory)
        self._explorations.learn_from(attempt.entry, attempt.directory)

    def _count_streak(self, entry: Entry, result: Result) -> None:
        """Give up on a configuration whose episodes keep failing, as with a wrong key.

        The errors must span several tasks or fork points, so that one bad one does not stop
        the rest.
        """
        streak = self._streaks[entry.config]
        if is_finished(result):
            streak.clear()
        elif self._errors[entry] > self.settings.episode_retries:
            streak.append(entry.problem)
            if len(streak) >= _MAX_ERRORS_IN_A_ROW and len(set(streak)) > 1:
                self.given_up[entry.config] = result.planner_error or ""
