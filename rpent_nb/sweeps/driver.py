"""Give episodes to workers, answer their messages, and replace the workers that fail."""

import contextlib
import time
from collections import Counter
from collections.abc import Callable, Collection

from rpent_nb._util.sanitize import printable
from rpent_nb._util.versions import version
from rpent_nb.errors import SetupError, pluralize
from rpent_nb.record.result import Result
from rpent_nb.sweeps.concurrency import journals
from rpent_nb.sweeps.concurrency.attempt_book import AttemptBook
from rpent_nb.sweeps.concurrency.blame import Blame
from rpent_nb.sweeps.concurrency.capacity import Capacity
from rpent_nb.sweeps.concurrency.permits import RateLimits, SpendingGuard
from rpent_nb.sweeps.concurrency.placement import WorkerPlacement
from rpent_nb.sweeps.concurrency.slots import OpenAttempt, WorkerSlot
from rpent_nb.sweeps.protocol import (
    Assignment,
    FreeScenes,
    HoldRequests,
    PermitAnswer,
    WorkerHandle,
    WorkerMessage,
)
from rpent_nb.sweeps.store import cost_of

_POLL_INTERVAL_S = 0.02
_START_TIMEOUT_S = 600  # The sweep fails if no worker is ready for this long.
_MAX_FAILED_STARTS = 3  # It also fails if this many workers in a row die before they are ready.
_DRAIN_TIMEOUT_S = 120  # How long a worker with a hung episode lives on for the others' replies.
_HOLD_S = 1  # The least that it does, so that it has been told to send no further request.


class Driver:
    """Runs episodes on workers until all are done, the budget is spent, or the rest keep failing.

    Args:
        book: Has the episodes to run, and takes each attempt that ends.
        capacity: How many workers and episodes to have at a time.
        start_worker: Starts one worker.
    """

    def __init__(
        self, book: AttemptBook, capacity: Capacity, start_worker: Callable[[], WorkerHandle]
    ) -> None:
        self._book, self._start_worker = book, start_worker
        self._needs = {name: config.needs for name, config in book.configs.items()}
        self._slots: list[WorkerSlot] = []
        self._parked: list[OpenAttempt] = []  # The open attempts that wait for a worker.
        self._placement = WorkerPlacement(capacity, self._needs, self._slots)
        self._blame = Blame(self._placement.group_limits)
        self._rate_limits = RateLimits()
        self._spending = SpendingGuard(book.budget)
        self._failed_starts = 0
        self._unready_s = 0.0

    @property
    def shortfall(self) -> str | None:
        """Why fewer episodes than the concurrency were in flight, if that ever happened."""
        return self._placement.shortfall

    def run(self) -> None:
        """Run the episodes. However this ends, workers are closed and open attempts set aside.

        Raises:
            SetupError: If workers don't start, or have another version of rpent-nb.
            StorageError: If the sweep's directory vanishes.
            OSError: If one of the driver's own writes fails.
        """
        book = self._book
        last_poll = time.monotonic()
        try:
            while self._open_attempts() or book.runnable_configs():
                book.store.require_in_place()
                # Count at most 1 s a poll, so that workers don't look hung after a suspend.
                elapsed_s = min(time.monotonic() - last_poll, 1)
                last_poll = time.monotonic()
                for slot in list(self._slots):
                    self._poll(slot, elapsed_s)
                self._start_and_close_workers()
                self._require_a_worker(elapsed_s)
                self._answer_requests()
                self._assign_episodes()
                self._free_scenes()
                book.hooks.call_back(book.progress.say)  # Now, so that no worker waits for it.
                self._show_progress()
                time.sleep(_POLL_INTERVAL_S)
        finally:
            with contextlib.ExitStack() as stack:
                stack.callback(book.hooks.call_back, book.progress.say)
                for attempt in self._open_attempts():
                    stack.callback(self._stop_attempt, attempt)
                for slot in self._slots:
                    stack.callback(slot.worker.close)

    def _stop_attempt(self, attempt: OpenAttempt) -> None:
        """Record that an attempt was stopped. If that can't be written, a resume does it."""
        with contextlib.suppress(OSError):
            self._book.close(attempt, None)

    def _open_attempts(self) -> list[OpenAttempt]:
        return [*(one for slot in self._slots for one in slot.attempts.values()), *self._parked]

    def _show_progress(self) -> None:
        attempts, now = self._open_attempts(), time.monotonic()
        limited = any(
            one.waiting or self._rate_limits.is_waiting(one.needs.provider, now) for one in attempts
        )
        in_flight, cost_usd = len(attempts) - len(self._parked), sum(a.cost_usd for a in attempts)
        self._book.progress.show(self._book.budget, in_flight, cost_usd, limited)

    # Workers

    def _start_and_close_workers(self) -> None:
        wanted = self._placement.wanted_workers(self._book.queue, self._parked)
        for slot in [slot for slot in self._slots if not slot.attempts]:
            if slot.retiring or self._working_count() > wanted:
                self._close_worker(slot)
        if self._parked or self._book.runnable_configs():
            while self._working_count() < wanted and self._placement.has_room_for_worker():
                self._slots.append(WorkerSlot(self._start_worker()))

    def _working_count(self) -> int:
        return sum(not slot.retiring for slot in self._slots)

    def _close_worker(self, slot: WorkerSlot) -> None:
        slot.worker.close()
        self._slots.remove(slot)

    def _require_a_worker(self, elapsed_s: float) -> None:
        self._unready_s = 0 if any(s.ready for s in self._slots) else self._unready_s + elapsed_s
        if self._unready_s > _START_TIMEOUT_S:
            raise SetupError(f"No worker has started in {_START_TIMEOUT_S} s. Is a core free?")

    # Handing out episodes and permits

    def _assign_episodes(self) -> None:
        """Place the parked attempts, and then new ones as far as budget and rate limits allow."""
        book, placement = self._book, self._placement
        for attempt in placement.in_order(self._parked):
            if slot := placement.slot_for(attempt.entry):
                self._launch(attempt, slot)
        while taken := placement.take(book.queue, self._startable_configs()):
            slot, entry = taken
            self._parked.append(attempt := book.open(entry))
            if entry not in placement.group_limits:
                self._launch(attempt, slot)

    def _startable_configs(self) -> list[str]:
        book, attempts, now = self._book, self._open_attempts(), time.monotonic()
        costs = {attempt.entry: attempt.cost_usd for attempt in attempts}
        retrying = {attempt.entry.config for attempt in attempts if attempt.waiting}
        queueing = {a.needs.provider for a in attempts if a.asked_at is not None}
        return [
            config
            for config in book.runnable_configs() - retrying
            if (provider := self._needs[config].provider) not in queueing
            and not self._rate_limits.is_waiting(provider, now)
            and book.budget.allows(config, costs, may_pause=book.may_pause(config))
        ]

    def _launch(self, attempt: OpenAttempt, slot: WorkerSlot) -> None:
        """Move a parked attempt to a worker."""
        entry = attempt.entry
        attempt.directory = self._book.store.clear_attempt(entry, attempt.directory)
        if entry.scene not in slot.scenes:  # The worker frees the idle ones before it loads.
            slot.scenes = {scene: slot.scenes[scene] for scene in slot.scenes_in_use}
        slot.scenes[entry.scene] = attempt.needs.scene_mb
        self._parked.remove(attempt)
        slot.attempts[attempt.id], slot.silent_s = attempt, 0
        assignment = Assignment(
            attempt.id,
            entry,
            attempt.directory,
            attempt.memory,
            journals.read(attempt.directory),
            is_alone=self._placement.is_alone(entry),
            always_asks=attempt.may_pause and self._book.budget.limit is not None,
        )
        slot.worker.send(assignment)

    def _free_scenes(self) -> None:
        """Have the workers free the scenes whose episodes are over."""
        for slot in self._slots:
            idle = slot.scenes.keys() - slot.scenes_in_use
            over = {scene for scene in idle if not self._book.queue.count(self._needs, scene)}
            # A worker's only scene stays, for a retry. The next one to be loaded replaces it.
            if over and len(slot.scenes) > 1:
                slot.worker.send(FreeScenes(frozenset(over)))
                slot.scenes = {scene: mb for scene, mb in slot.scenes.items() if scene not in over}

    def _answer_requests(self) -> None:
        """Tell the workers which requests need a permit, and answer those that wait for one."""
        attempts, now = self._open_attempts(), time.monotonic()
        runs = Counter(attempt.needs.provider for attempt in attempts)
        asking = []
        for slot in self._slots:
            held = self._rate_limits.held if slot.draining_s is None else frozenset(runs)
            if slot.ready and slot.held != held:
                slot.worker.send(HoldRequests(held))
                slot.held = held
            if slot.draining_s is None:
                asking += [(a, slot) for a in slot.attempts.values() if a.asked_at is not None]
        for attempt, slot in sorted(asking, key=lambda pair: pair[0].asked_at or 0):
            provider = attempt.needs.provider
            if not self._spending.allows(attempt, attempts):
                if self._spending.is_exhausted(attempts):
                    attempt.asked_at = None
                    slot.worker.send(PermitAnswer(attempt.id, granted=False))
            elif self._rate_limits.take_permit(provider, now, is_only_run=runs[provider] == 1):
                attempt.asked_at, attempt.permitted_at_usd = None, attempt.cost_usd
                attempt.awaits_reply = attempt.needs.resumes
                slot.worker.send(PermitAnswer(attempt.id, granted=True))

    # The workers' messages

    def _poll(self, slot: WorkerSlot, elapsed_s: float) -> None:
        """Handle a worker's messages, and drop the worker if it has hung or died."""
        slot.age_s += elapsed_s
        slot.silent_s += elapsed_s
        for attempt in slot.attempts.values():
            attempt.silent_s += elapsed_s
        for message in slot.worker.poll():
            if message.kind == "lost":
                return self._drop_worker(slot, message.text)
            slot.busy = message.busy
            if message.kind == "ready":
                self._note_ready(slot, message.text)
            elif message.attempt in slot.attempts:
                self._handle(slot, slot.attempts[message.attempt], message)
        self._check_for_hang(slot, elapsed_s)

    def _note_ready(self, slot: WorkerSlot, worker_version: str) -> None:
        if worker_version != (own := version("rpent-nb")):
            raise SetupError(f"A worker has rpent-nb {worker_version}. Install {own} there.")
        slot.ready = True
        self._failed_starts = 0

    def _handle(self, slot: WorkerSlot, attempt: OpenAttempt, message: WorkerMessage) -> None:
        slot.silent_s = attempt.silent_s = 0
        if message.result:
            self._note_result(attempt, Result(**message.result, output_dir=attempt.directory))
        match message.kind:
            case "loaded":
                self._placement.note_scene(attempt.entry.config, message.can_share)
            case "beat":
                attempt.waiting = message.waiting
            case "request":
                attempt.awaits_reply = attempt.needs.resumes
            case "ask":
                attempt.asked_at, attempt.awaits_reply = time.monotonic(), False
                self._spending.note_request(attempt)
            case "rate_limit":
                self._rate_limits.note_refusal(attempt.needs, message.wait_s, time.monotonic())
                slot.held = None
            case "journal" if message.entry:
                self._book.store.require_in_place()
                journals.append(attempt.directory, message.entry)
                attempt.awaits_reply &= message.entry.kind not in ("turn", "retry")
            case "done":
                del slot.attempts[attempt.id]
                attempt.spans = message.spans
                if message.text:
                    slot.retiring = True
                    self._book.close_after_fault(attempt, message.text)
                else:
                    result = self._book.close(attempt, "The run left no result.")
                    slot.retiring |= result.error_kind == "machine"
                    self._note_result(attempt, result)

    def _note_result(self, attempt: OpenAttempt, result: Result) -> None:
        if not attempt.entry.owns(result):
            return
        earlier = attempt.last.planner if attempt.last else None
        if result.planner and result.planner.turns > (earlier.turns if earlier else 0):
            self._rate_limits.note_reply(attempt.needs.provider)
        attempt.last = result
        attempt.cost_usd = max(attempt.cost_usd, cost_of(result) or 0)

    def _check_for_hang(self, slot: WorkerSlot, elapsed_s: float) -> None:
        """Drop a worker that is frozen, or has a hung episode and expects no reply for another."""
        limit_s = self._book.settings.hang_timeout_s
        if not (hung := [one for one in slot.attempts.values() if one.silent_s > limit_s]):
            slot.draining_s = None
            return
        why = f"The worker gave no sign of life for {limit_s:g} s."
        if slot.silent_s > limit_s / 2:  # No episode is heard from, so any may be the cause.
            return self._drop_worker(slot, why)
        slot.retiring, slot.draining_s = True, (slot.draining_s or 0) + elapsed_s
        expects_reply = any(one.awaits_reply for one in slot.attempts.values() if one not in hung)
        if slot.draining_s > _DRAIN_TIMEOUT_S or (slot.draining_s > _HOLD_S and not expects_reply):
            self._drop_worker(slot, why, hung)

    def _drop_worker(self, slot: WorkerSlot, why: str, hung: Collection[OpenAttempt] = ()) -> None:
        """Close a worker. `why` is the error of any episode to blame, and the rest go on."""
        attempts = list(slot.attempts.values())
        self._parked += attempts
        self._close_worker(slot)
        if hung:
            blamed = [attempt.entry for attempt in hung]
            for entry in blamed:
                self._blame.set_apart(entry)
        else:
            blamed = self._blame.note_death(
                [attempt.entry for attempt in attempts],
                [attempt.entry for attempt in attempts if attempt.id in slot.busy],
                [attempt.entry for attempt in attempts if journals.read(attempt.directory)],
            )
        for attempt in attempts:
            attempt.leave_worker()
            self._spending.note_departure(attempt)
            if attempt.entry in blamed:
                self._parked.remove(attempt)
                self._book.close_after_fault(attempt, why)
            elif not self._book.can_rerun(attempt):
                self._parked.remove(attempt)
                self._book.close(attempt, None)
        if len(blamed) < len(attempts):
            count = pluralize(len(attempts) - len(blamed), "episode")
            self._book.progress.say(f"{printable(self._book.redact(why))} ({count} will go on.)")
        if not slot.ready:
            self._failed_starts += 1
        if self._failed_starts >= _MAX_FAILED_STARTS and not any(s.ready for s in self._slots):
            raise SetupError(f"Workers don't start. {self._book.redact(why)}")
