"""Hand episodes to workers, watch them, and file what comes back."""

import contextlib
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from rpent_nb._util import redaction
from rpent_nb._util.versions import version
from rpent_nb.errors import SetupError
from rpent_nb.record.result import Result
from rpent_nb.sweeps import attempt as attempts
from rpent_nb.sweeps.manifest import Entry
from rpent_nb.sweeps.progress import SweepProgress
from rpent_nb.sweeps.protocol import Recipes, WorkerLink, WorkerMessage
from rpent_nb.sweeps.schedule import Budget, Queue, Scene
from rpent_nb.sweeps.settings import Settings
from rpent_nb.sweeps.store import Store, cost_of, is_finished

_TICK_S = 0.02
_START_S = 600
_FALSE_STARTS = 3
_LONGEST_DELAY_S = 60
_ERRORS_IN_A_ROW = 10


@dataclass
class _Slot:
    """A worker, and what it is doing."""

    link: WorkerLink
    ready: bool = False
    scene: Scene | None = None
    entry: Entry | None = None
    directory: Path = Path()
    last: Result | None = None
    waiting: bool = False
    silent_s: float = 0.0


class Driver:
    """Runs a queue until it is empty, the money is spent, or what is left keeps failing.

    Attributes:
        given_up: The last error of each configuration that failed too often in a row, or whose
            quota is spent.
        warnings: What the runs warned of, by configuration.
    """

    def __init__(
        self,
        store: Store,
        recipes: Recipes,
        settings: Settings,
        budget: Budget,
        progress: SweepProgress,
    ) -> None:
        self._store, self._recipes, self._settings = store, recipes, settings
        self._budget, self._progress = budget, progress
        self._slots: list[_Slot] = []
        self._errors = Counter[Entry]()
        self._streaks: dict[str, list[Scene]] = defaultdict(list)
        self._false_starts, self._unready_s = 0, 0.0
        self.given_up: dict[str, str] = {}
        self.warnings: dict[str, set[str]] = defaultdict(set)

    def run(self, entries: Sequence[Entry], start: Callable[[], WorkerLink], workers: int) -> None:
        """Whatever ends it, no worker is left, and the episodes under way are set aside."""
        self._queue, then = Queue(entries), time.monotonic()
        try:
            while self._busy() or self._wanted():
                while self._wanted() and len(self._slots) < min(workers, len(entries)):
                    self._slots.append(_Slot(start()))
                # A laptop that slept, or a job that was suspended, has no hung workers.
                passed_s, then = min(time.monotonic() - then, 1), time.monotonic()
                for slot in list(self._slots):
                    self._hear(slot, passed_s)
                self._require_a_worker(passed_s)
                self._hand_out()
                running = sum(cost_of(slot.last) or 0 for slot in self._busy())
                self._progress.show(self._budget, running, any(s.waiting for s in self._busy()))
                time.sleep(_TICK_S)
        finally:
            with contextlib.ExitStack() as stack:
                for slot in self._busy():
                    stack.callback(self._settle, slot, None)
                for slot in self._slots:
                    stack.callback(slot.link.close)

    def _busy(self) -> list[_Slot]:
        return [slot for slot in self._slots if slot.entry]

    def _wanted(self) -> set[str]:
        return set() if self._budget.is_spent else self._queue.configs - self.given_up.keys()

    def _hand_out(self) -> None:
        for slot in (slot for slot in self._slots if slot.ready and not slot.entry):
            running = {s.entry: cost_of(s.last) or 0 for s in self._slots if s.entry}
            limited = {s.entry.config for s in self._slots if s.entry and s.waiting}
            configs = {c for c in self._wanted() - limited if self._budget.allows(c, running)}
            entry = self._queue.take(slot.scene, [s.scene for s in self._slots], configs)
            if entry is None:
                return
            slot.directory, slot.scene = self._store.new_attempt(entry), entry.scene
            slot.entry, slot.last, slot.waiting, slot.silent_s = entry, None, False, 0
            slot.link.run(entry, slot.directory)

    def _hear(self, slot: _Slot, passed_s: float) -> None:
        messages, limit_s = slot.link.poll(), self._settings.hang_timeout_s
        slot.silent_s = 0 if messages else slot.silent_s + passed_s
        if slot.entry and slot.silent_s > limit_s:
            text = f"The worker gave no sign of life for {limit_s:g} s."
            messages = [WorkerMessage(kind="lost", text=text)]
        for message in messages:
            if message.kind == "ready":
                if message.text != (ours := version("rpent-nb")):
                    raise SetupError(f"A worker has rpent-nb {message.text}. Install {ours} there.")
                slot.ready, self._false_starts = True, 0
            elif message.kind == "beat":
                slot.waiting = message.waiting
                if message.result:
                    slot.last = Result(**message.result, output_dir=slot.directory)
            elif message.kind == "lost" or message.text:
                return self._lose(slot, message.text)
            elif self._settle(slot, "The run left no result.").error_kind == "machine":
                return self._lose(slot, "")

    def _lose(self, slot: _Slot, why: str) -> None:
        slot.link.close()
        if slot.entry:
            self._settle(slot, why)
        self._slots.remove(slot)
        self._false_starts += not slot.ready
        if self._false_starts >= _FALSE_STARTS and not any(s.ready for s in self._slots):
            raise SetupError(f"Workers don't start. {self._public(why)}")

    def _require_a_worker(self, passed_s: float) -> None:
        self._unready_s = 0 if any(s.ready for s in self._slots) else self._unready_s + passed_s
        if self._unready_s > _START_S:
            raise SetupError(f"No worker has started in {_START_S} s. Is a core free?")

    def _public(self, text: str) -> str:
        return redaction.redact(text, [key for r in self._recipes.values() for key in r.secrets])

    def _settle(self, slot: _Slot, fault: str | None) -> Result:
        """File a slot's attempt. If it has no ending, that is `fault`, or else it was stopped."""
        assert slot.entry
        entry, slot.entry = slot.entry, None
        recipe, fault = self._recipes[entry.config], fault and self._public(fault)
        result = attempts.conclude(slot.directory, entry, recipe, slot.last, fault)
        self._budget.add(entry.config, result)
        if result.termination_reason == "stopped":
            self._store.set_aside(slot.directory)
            return result
        self._errors[entry] += not is_finished(result)
        self.warnings[entry.config].update(result.warnings)
        may_retry = self._errors[entry] <= self._settings.episode_retries
        if result.provider_fault == "quota":
            self.given_up[entry.config], may_retry = result.planner_error or "", False
        if not is_finished(result) and may_retry:
            self._store.set_aside(slot.directory)
            delay_s = min(2 ** self._errors[entry], _LONGEST_DELAY_S)
            self._queue.put_back(entry, delay_s if result.error_kind == "provider" else 0)
        else:
            self._store.keep(entry, slot.directory)
            self._progress.add(entry, result)
        self._count_streak(entry, result)
        return result

    def _count_streak(self, entry: Entry, result: Result) -> None:
        """A wrong key would fail every episode in turn. One bad task does not stop the rest."""
        streak = self._streaks[entry.config]
        if is_finished(result):
            streak.clear()
        elif self._errors[entry] > self._settings.episode_retries:
            streak.append(entry.scene)
            if len(streak) >= _ERRORS_IN_A_ROW and len(set(streak)) > 1:
                self.given_up[entry.config] = result.planner_error or ""
