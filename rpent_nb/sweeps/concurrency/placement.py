"""Choose the worker for each episode, so that few scenes are loaded and every core has work."""

import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from rpent_nb.sweeps.concurrency.capacity import WORKER_MB, Capacity
from rpent_nb.sweeps.concurrency.needs import EpisodeNeeds
from rpent_nb.sweeps.concurrency.slots import OpenAttempt, WorkerSlot
from rpent_nb.sweeps.manifest import Entry
from rpent_nb.sweeps.schedule import Queue, Scene

_START_GRACE_S = 10  # For this long, a worker that is starting has its share of episodes kept.
_NO_MEMORY = "the free memory allowed no more"
_NO_SHARING = "this robot or policy needs a worker for each"


class WorkerPlacement:
    """Applies a sweep's `Capacity` to its workers as they are now.

    Args:
        capacity: The limits.
        needs: Those of each configuration, by its name.
        slots: The driver's list of workers, which is read and never changed.

    Attributes:
        group_limits: For episodes that were on a worker that died, the most episodes that their
            next worker may have.
        shortfall: Why fewer episodes than the concurrency were in flight, if that ever happened.
    """

    def __init__(
        self, capacity: Capacity, needs: Mapping[str, EpisodeNeeds], slots: Sequence[WorkerSlot]
    ) -> None:
        self._capacity, self._needs, self._slots = capacity, needs, slots
        self._can_share: dict[str, bool] = {}  # By process key, once a scene has been loaded.
        self.group_limits: dict[Entry, int] = {}
        self.shortfall: str | None = None

    def note_scene(self, config: str, can_share: bool) -> None:
        """Learn whether episodes can take turns on a scene that a worker has loaded."""
        key = self._needs[config].process_key
        self._can_share[key] = can_share and self._can_share.get(key, True)

    def is_alone(self, entry: Entry) -> bool:
        """Return whether an episode will have its worker to itself."""
        return self.group_limits.get(entry) == 1 or self._runs_alone(entry.config)

    def wanted_workers(self, queue: Queue, parked: Collection[OpenAttempt]) -> int:
        """Return how many workers to have, with more for the episodes that need their own."""
        capacity, attempts = self._capacity, [*self._running(), *parked]
        if not capacity.is_chosen:
            extra = sum(self.group_limits.get(attempt.entry) == 1 for attempt in attempts)
            return min(capacity.workers + extra, capacity.max_workers)
        alone = sum(self.is_alone(attempt.entry) for attempt in attempts)
        alone += queue.count(list(filter(self._runs_alone, self._needs)))
        if alone < len(attempts) + queue.count(self._needs):
            alone += capacity.workers
        return min(max(alone, capacity.workers), capacity.max_workers)

    def has_room_for_worker(self) -> bool:
        """Return whether another worker may start, beside any that are retiring."""
        if len(self._slots) >= self._capacity.max_workers:
            return False
        if len(self._slots) < self._capacity.workers:
            return True
        one_mb = WORKER_MB + max(n.scene_mb + n.episode_mb for n in self._needs.values())
        used_mb = sum(max(_memory_mb(slot), one_mb) for slot in self._slots)
        return used_mb + one_mb <= self._capacity.memory_mb

    def in_order(self, parked: Collection[OpenAttempt]) -> list[OpenAttempt]:
        """Sort attempts that wait for a worker. Suspects come first only if one is spare."""
        return sorted(
            parked,
            key=lambda attempt: self.group_limits.get(attempt.entry, math.inf),
            reverse=len(self._slots) <= self._capacity.workers,
        )

    def slot_for(self, entry: Entry) -> WorkerSlot | None:
        """Return the worker for an episode that has begun, or None if none can take it now."""
        limit = self.group_limits.get(entry, math.inf)
        if self._awaits_worker():
            limit = min(limit, self._capacity.concurrency / self._capacity.workers)
        fitting = [
            slot
            for slot in self._open_slots()
            if len(slot.attempts) < limit
            and self._admits(slot, entry.config)
            and self._has_memory(slot, entry.config, loads=entry.scene not in slot.scenes)
        ]
        return min(fitting, key=lambda slot: entry.scene not in slot.scenes, default=None)

    def take(self, queue: Queue, configs: Collection[str]) -> tuple[WorkerSlot, Entry] | None:
        """Remove the next episode from the queue, and return it with its worker.

        The scenes that are loaded are used up before another is loaded. Only a worker that has far
        less than its share of the episodes loads one sooner.

        Args:
            queue: The episodes that have not begun.
            configs: The configurations to choose from.
        """
        if not (slots := self._open_slots()):
            return None
        running = self._running()
        by_provider = Counter(attempt.needs.provider for attempt in running)
        configs = [c for c in configs if by_provider[self._needs[c].provider] < self._most(c)]
        in_flight = min(self._capacity.concurrency, len(running) + queue.count(configs))
        share = in_flight / len(self._slots)
        if self._awaits_worker():
            slots = [slot for slot in slots if len(slot.attempts) < share]
        loaded: set[Scene] = {scene for slot in self._slots for scene in slot.scenes}
        reason = None
        for must_load in (False, True):
            for slot in slots:
                admitted = [config for config in configs if self._admits(slot, config)]
                loads = must_load or len(slot.attempts) < share / 2
                for may_load in (True, False) if loads else (False,):
                    fitting = [c for c in admitted if self._has_memory(slot, c, loads=may_load)]
                    if entry := queue.take(slot.scenes, loaded, fitting, may_load=may_load):
                        return slot, entry
                    if must_load and len(fitting) < len(admitted):
                        reason = _NO_MEMORY
        cannot_share = self._capacity.shares_workers and any(map(self._runs_alone, configs))
        if cannot_share and not self.has_room_for_worker():
            is_capped = len(self._slots) >= self._capacity.max_workers
            reason = _NO_SHARING if is_capped else _NO_MEMORY
        if reason and all(slot.ready for slot in self._slots) and queue.count(configs):
            self.shortfall = reason
        return None

    def _awaits_worker(self) -> bool:
        """Return whether a worker is starting, so that the others take only their own share."""
        return any(not slot.ready and slot.age_s < _START_GRACE_S for slot in self._slots)

    def _running(self) -> list[OpenAttempt]:
        return [attempt for slot in self._slots for attempt in slot.attempts.values()]

    def _open_slots(self) -> list[WorkerSlot]:
        """Return the workers that may get an episode, the least busy first."""
        if sum(len(slot.attempts) for slot in self._slots) >= self._capacity.concurrency:
            return []
        slots = (slot for slot in self._slots if slot.ready and not slot.retiring)
        return sorted(slots, key=lambda slot: len(slot.attempts))

    def _most(self, config: str) -> int:
        """Return the most episodes that may be in flight for a configuration's provider."""
        if self._capacity.is_chosen:
            return self._capacity.concurrency
        return max(self._needs[config].default_in_flight or 0, self._capacity.workers)

    def _runs_alone(self, config: str) -> bool:
        needs, capacity = self._needs[config], self._capacity
        if needs.needs_own_worker or self._can_share.get(needs.process_key) is False:
            return True
        return not (capacity.shares_workers and (capacity.is_chosen or needs.default_in_flight))

    def _admits(self, slot: WorkerSlot, config: str) -> bool:
        """Return whether an episode may run beside those that a worker has."""
        key, count = self._needs[config].process_key, len(slot.attempts)
        if count and (self._runs_alone(config) or key not in self._can_share):
            return False
        return all(
            other.needs.process_key == key
            and count < self.group_limits.get(other.entry, math.inf)
            and not self._runs_alone(other.entry.config)
            for other in slot.attempts.values()
        )

    def _has_memory(self, slot: WorkerSlot, config: str, *, loads: bool) -> bool:
        """Return whether another episode fits, with a new scene or not. The first always does."""
        if not slot.attempts:
            return True
        needs = self._needs[config]
        more_mb = needs.episode_mb + (needs.scene_mb if loads else 0)
        return (
            _memory_mb(slot) + more_mb <= self._capacity.worker_memory_mb
            and sum(map(_memory_mb, self._slots)) + more_mb <= self._capacity.memory_mb
        )


def _memory_mb(slot: WorkerSlot) -> float:
    episodes_mb = sum(attempt.needs.episode_mb for attempt in slot.attempts.values())
    return WORKER_MB + sum(slot.scenes.values()) + episodes_mb
