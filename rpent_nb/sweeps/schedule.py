"""Decide which episode an idle worker gets next, and whether the budget allows it."""

import heapq
import statistics
import time
from collections import defaultdict, deque
from collections.abc import Collection, Iterable, Mapping

from rpent_nb.record.result import Result
from rpent_nb.sweeps.manifest import Entry
from rpent_nb.sweeps.store import cost_of, is_finished

Scene = tuple[str, int]


class Queue:
    """The episodes left to run, grouped by scene so that workers seldom have to load another."""

    def __init__(self, entries: Iterable[Entry]) -> None:
        self._scenes: dict[Scene, dict[str, deque[Entry]]] = {}
        self._delayed: list[tuple[float, Entry]] = []
        for entry in entries:
            self._queue_for(entry).append(entry)

    @property
    def configs(self) -> set[str]:
        """The names of the configurations that have episodes left, including delayed retries."""
        now = {config for queues in self._scenes.values() for config in queues}
        return now | {entry.config for _, entry in self._delayed}

    def put_back(self, entry: Entry, delay_s: float) -> None:
        """Queue an episode to run again, no sooner than `delay_s` seconds from now."""
        heapq.heappush(self._delayed, (time.monotonic() + delay_s, entry))

    def take(
        self, loaded: Scene | None, others: Collection[Scene | None], configs: Collection[str]
    ) -> Entry | None:
        """Remove and return the next episode for a worker, or None if none can start now.

        The worker's loaded scene comes first, then a scene that no other worker has, then the one
        with the most episodes left. Configurations alternate, so that they can still be compared if
        the sweep stops early.

        Args:
            loaded: The scene that this worker has loaded.
            others: The scenes that workers have loaded.
            configs: The configurations to choose from.
        """
        while self._delayed and self._delayed[0][0] <= time.monotonic():
            entry = heapq.heappop(self._delayed)[1]
            self._queue_for(entry).appendleft(entry)
        sizes = {}
        for scene, queues in self._scenes.items():
            if size := sum(len(queues[config]) for config in queues if config in configs):
                sizes[scene] = size
        if not sizes:
            return None
        free = (scene for scene in sizes if scene not in others)
        scene = loaded if loaded in sizes else next(free, max(sizes, key=sizes.__getitem__))
        queues = self._scenes[scene]
        config = max((name for name in queues if name in configs), key=lambda n: len(queues[n]))
        entry = queues[config].popleft()
        if not queues[config]:
            del queues[config]
        return entry

    def _queue_for(self, entry: Entry) -> deque[Entry]:
        return self._scenes.setdefault(entry.scene, {}).setdefault(entry.config, deque())


class Budget:
    """A sweep's spending limit, which counts every attempt, including those before a resume.

    An episode that has started always runs to its end. To keep the overshoot near the cost of one
    episode, further episodes start beside it only while their mean cost fits the limit.

    Args:
        limit: The limit in US dollars, or None for no limit.

    Attributes:
        spent: The dollars that ended attempts have cost.
        unpriced: The configurations that have used tokens with no known price.
    """

    def __init__(self, limit: float | None) -> None:
        self.limit = limit
        self.spent = 0.0
        self.unpriced: set[str] = set()
        self._costs: dict[str, list[float]] = defaultdict(list)

    @property
    def is_spent(self) -> bool:
        """Whether no episode may start: the limit is reached, or a cost is unknown."""
        return self.limit is not None and (self.spent >= self.limit or bool(self.unpriced))

    def add(self, config: str, result: Result | None) -> None:
        """Count an attempt that has ended."""
        if (cost := cost_of(result)) is None:
            self.unpriced.add(config)
        elif is_finished(result):
            self._costs[config].append(cost)
        self.spent += cost or 0

    def allows(self, config: str, running: Mapping[Entry, float]) -> bool:
        """Return whether an episode of a configuration may start now.

        Args:
            config: The configuration's name.
            running: The running episodes, each with its cost so far in dollars.
        """
        if self.limit is None or not running:
            return not self.is_spent
        if not self._costs[config] and any(entry.config == config for entry in running):
            return False  # Its cost is unknown until its first episode has finished.
        mean_costs = {name: statistics.fmean(costs) for name, costs in self._costs.items() if costs}
        committed = sum(
            max(cost, mean_costs.get(entry.config, 0)) for entry, cost in running.items()
        )
        return (
            not self.is_spent and self.spent + committed + mean_costs.get(config, 0) <= self.limit
        )
