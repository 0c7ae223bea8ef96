"""Assign episodes to workers, watch the workers, and store or retry each attempt."""

import contextlib
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from rpent_nb._util import redaction
from rpent_nb._util.versions import version
from rpent_nb.errors import SetupError
from rpent_nb.record.result import Result
from rpent_nb.record.spans.writers import SpanData
from rpent_nb.sweeps.attempt import conclude
from rpent_nb.sweeps.hooks import EpisodeHooks
from rpent_nb.sweeps.learning.explorations import SweepExplorations
from rpent_nb.sweeps.manifest import Entry
from rpent_nb.sweeps.progress import SweepProgress
from rpent_nb.sweeps.protocol import WorkerConfigs, WorkerHandle, WorkerMessage
from rpent_nb.sweeps.schedule import Budget, Queue, Scene
from rpent_nb.sweeps.settings import Settings
from rpent_nb.sweeps.store import Store, cost_of, is_finished

_POLL_INTERVAL_S = 0.02
_START_TIMEOUT_S = 600  # The sweep fails if no worker is ready for this long.
_MAX_FAILED_STARTS = 3  # It also fails if this many workers in a row die before they are ready.
_MAX_RETRY_DELAY_S = 60  # The cap on the exponential back-off after a provider's error.
_MAX_ERRORS_IN_A_ROW = 10  # A configuration is given up after this many failed episodes.


@dataclass
class _Slot:
    """A worker and its current episode.

    Attributes:
        worker: The handle on it.
        ready: Whether it has started up.
        scene: The scene that it has loaded.
        entry: The episode that it is running, or None if it is idle.
        directory: The run directory of that attempt.
        last: The result in its latest heartbeat.
        waiting: Whether it is waiting out a rate limit.
        silent_s: The time since its last message.
        began_ns: When it was given that attempt, since the Unix epoch.
        spans: The spans that it has sent for that attempt.
    """

    worker: WorkerHandle
    ready: bool = False
    scene: Scene | None = None
    entry: Entry | None = None
    directory: Path = Path()
    last: Result | None = None
    waiting: bool = False
    silent_s: float = 0.0
    began_ns: int = 0
    spans: list[SpanData] = field(default_factory=list)


class Driver:
    """Runs episodes on workers until all are done, the budget is spent, or the rest keep failing.

    Attributes:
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
    ) -> None:
        self._store = store
        self._configs = configs
        self._settings = settings
        self._budget = budget
        self._progress = progress
        self._hooks = hooks
        self._explorations = explorations
        self._slots: list[_Slot] = []
        self._errors = Counter[Entry]()
        self._streaks: dict[str, list[Hashable]] = defaultdict(list)
        self._failed_starts = 0
        self._unready_s = 0.0
        self.given_up: dict[str, str] = {}
        self.warnings: dict[str, set[str]] = defaultdict(set)

    def run(
        self, entries: Sequence[Entry], start: Callable[[], WorkerHandle], workers: int
    ) -> None:
        """Run the episodes. However this ends, workers are closed and running attempts set aside.

        Args:
            entries: The episodes to run.
            start: Starts one worker.
            workers: The most workers to have at a time.

        Raises:
            SetupError: If workers don't start, or have another version of rpent-nb.
            StorageError: If the sweep's directory vanishes.
            OSError: If one of the driver's own writes fails.
        """
        self._queue = Queue(entries)
        last_poll = time.monotonic()
        try:
            while self._busy() or self._runnable_configs():
                self._store.require_in_place()
                while self._runnable_configs() and len(self._slots) < min(workers, len(entries)):
                    self._slots.append(_Slot(start()))
                # Count at most 1 s a poll, so that workers don't look hung after a suspend.
                elapsed_s = min(time.monotonic() - last_poll, 1)
                last_poll = time.monotonic()
                for slot in list(self._slots):
                    self._poll(slot, elapsed_s)
                self._require_a_worker(elapsed_s)
                self._assign_episodes()
                self._hooks.call_back(self._progress.say)  # Now, so that no worker waits for it.
                running = sum(cost_of(slot.last) or 0 for slot in self._busy())
                self._progress.show(self._budget, running, any(s.waiting for s in self._busy()))
                time.sleep(_POLL_INTERVAL_S)
        finally:
            with contextlib.ExitStack() as stack:
                stack.callback(self._hooks.call_back, self._progress.say)
                for slot in self._busy():
                    stack.callback(self._stop_attempt, slot)
                for slot in self._slots:
                    stack.callback(slot.worker.close)

    def _stop_attempt(self, slot: _Slot) -> None:
        """Record that a slot's attempt was stopped. If that can't be written, a resume does it."""
        with contextlib.suppress(OSError):
            self._finish_attempt(slot, None)

    def _busy(self) -> list[_Slot]:
        return [slot for slot in self._slots if slot.entry]

    def _runnable_configs(self) -> set[str]:
        """Return the configurations that have episodes left and may still start them."""
        return set() if self._budget.is_spent else self._queue.configs - self.given_up.keys()

    def _assign_episodes(self) -> None:
        """Give an episode to each idle worker, as far as the budget and rate limits allow."""
        for slot in (slot for slot in self._slots if slot.ready and not slot.entry):
            running = {s.entry: cost_of(s.last) or 0 for s in self._slots if s.entry}
            rate_limited = {s.entry.config for s in self._slots if s.entry and s.waiting}
            configs = {
                c
                for c in self._runnable_configs() - rate_limited
                if self._budget.allows(c, running)
            }
            entry = self._queue.take(slot.scene, [s.scene for s in self._slots], configs)
            if entry is None:
                return
            slot.directory = self._store.begin_attempt(entry)
            memory = self._explorations.begin(entry, slot.directory)
            slot.scene = entry.scene
            slot.entry = entry
            slot.last = None
            slot.waiting = False
            slot.silent_s = 0
            slot.began_ns, slot.spans = time.time_ns(), []
            slot.worker.run(entry, slot.directory, memory)

    def _poll(self, slot: _Slot, elapsed_s: float) -> None:
        """Handle a worker's messages, and drop the worker if it has hung or failed."""
        messages = slot.worker.poll()
        limit_s = self._settings.hang_timeout_s
        slot.silent_s = 0 if messages else slot.silent_s + elapsed_s
        if slot.entry and slot.silent_s > limit_s:
            text = f"The worker gave no sign of life for {limit_s:g} s."
            messages = [WorkerMessage(kind="lost", text=text)]
        for message in messages:
            slot.spans = message.spans or slot.spans
            if message.kind == "ready":
                if message.text != (driver_version := version("rpent-nb")):
                    raise SetupError(
                        f"A worker has rpent-nb {message.text}. Install {driver_version} there."
                    )
                slot.ready = True
                self._failed_starts = 0
            elif message.kind == "beat":
                slot.waiting = message.waiting
                if message.result:
                    slot.last = Result(**message.result, output_dir=slot.directory)
            elif message.kind == "lost" or message.text:
                return self._drop_worker(slot, message.text)
            elif self._finish_attempt(slot, "The run left no result.").error_kind == "machine":
                return self._drop_worker(slot, "")

    def _drop_worker(self, slot: _Slot, why: str) -> None:
        """Close a worker, and record `why` as the error of any episode that it was running."""
        slot.worker.close()
        if entry := slot.entry:
            result = self._finish_attempt(slot, why)
            if is_finished(result):  # Such as a video that could not be written.
                self.warnings[entry.config].add(f"After a run had ended: {self._redact(why)}")
        self._slots.remove(slot)
        if not slot.ready:
            self._failed_starts += 1
        if self._failed_starts >= _MAX_FAILED_STARTS and not any(s.ready for s in self._slots):
            raise SetupError(f"Workers don't start. {self._redact(why)}")

    def _require_a_worker(self, elapsed_s: float) -> None:
        self._unready_s = 0 if any(s.ready for s in self._slots) else self._unready_s + elapsed_s
        if self._unready_s > _START_TIMEOUT_S:
            raise SetupError(f"No worker has started in {_START_TIMEOUT_S} s. Is a core free?")

    def _redact(self, text: str) -> str:
        return redaction.redact(text, [key for r in self._configs.values() for key in r.secrets])

    def _finish_attempt(self, slot: _Slot, fault: str | None) -> Result:
        """Keep a slot's attempt, or set it aside and perhaps queue a retry.

        If the run has no termination reason, it gets the error `fault`, or with None is `stopped`.
        """
        assert slot.entry
        self._store.require_in_place()
        entry, slot.entry = slot.entry, None
        config = self._configs[entry.config]
        fault = fault and self._redact(fault)
        result = conclude(slot.directory, entry, config, slot.last, fault)
        self._budget.add(entry.config, result)
        if result.termination_reason == "stopped":
            self._set_aside(entry, slot.directory)
            self._hooks.add_attempt(entry, result, slot.began_ns, slot.spans, None)
            return result
        if not is_finished(result):
            self._errors[entry] += 1
        self.warnings[entry.config].update(result.warnings)
        may_retry = self._errors[entry] <= self._settings.episode_retries
        if result.provider_fault == "quota":
            self.given_up[entry.config] = result.planner_error or ""
            may_retry = False
        kept = None
        if not is_finished(result) and may_retry:
            self._set_aside(entry, slot.directory)
            delay_s = min(2 ** self._errors[entry], _MAX_RETRY_DELAY_S)
            self._queue.put_back(entry, delay_s if result.error_kind == "provider" else 0)
        else:
            self._store.keep(entry, slot.directory)
            if self._explorations.goes_on(entry):
                del self._errors[entry]
                self._queue.put_back(entry, 0)
            else:
                kept = self._store.place(entry)
                self._progress.add(entry, result)
        self._hooks.add_attempt(entry, result, slot.began_ns, slot.spans, kept)
        self._count_streak(entry, result)
        return result

    def _set_aside(self, entry: Entry, directory: Path) -> None:
        self._store.set_aside(directory)
        self._explorations.learn_from(entry, directory)

    def _count_streak(self, entry: Entry, result: Result) -> None:
        """Give up on a configuration whose episodes keep failing, as with a wrong key.

        The errors must span several tasks or fork points, so that one bad one does not stop
        the rest.
        """
        streak = self._streaks[entry.config]
        if is_finished(result):
            streak.clear()
        elif self._errors[entry] > self._settings.episode_retries:
            streak.append(entry.problem)
            if len(streak) >= _MAX_ERRORS_IN_A_ROW and len(set(streak)) > 1:
                self.given_up[entry.config] = result.planner_error or ""
