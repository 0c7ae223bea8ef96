"""Decide which episode a worker gets next, and whether the budget allows it."""

import heapq
import itertools
import math
import time
from collections import Counter, defaultdict, deque
from collections.abc import Collection, Iterable, Mapping

from rpent_nb.record.result import Result
from rpent_nb.record.run_record import COST_DECIMALS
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

    def count(self, configs: Collection[str], scene: Scene | None = None) -> int:
        """Return how many episodes of some configurations are due, on one scene or on any."""
        scenes = self._scenes.values() if scene is None else [self._scenes.get(scene, {})]
        return sum(len(queues[name]) for queues in scenes for name in queues if name in configs)

    def put_back(self, entry: Entry, delay_s: float) -> None:
        """Queue an episode to run again, no sooner than `delay_s` seconds from now."""
        heapq.heappush(self._delayed, (time.monotonic() + delay_s, entry))

    def take(
        self,
        loaded: Collection[Scene],
        others: Collection[Scene],
        configs: Collection[str],
        *,
        may_load: bool = True,
    ) -> Entry | None:
        """Remove and return the next episode for a worker, or None if none can start now.

        The worker's loaded scenes come first, then a scene that no other worker has, then the one
        with the most episodes left. Configurations alternate, so that they can still be compared if
        the sweep stops early.

        Args:
            loaded: The scenes that this worker has loaded.
            others: The scenes that workers have loaded.
            configs: The configurations to choose from.
            may_load: Whether the episode may be on a scene that this worker has yet to load.
        """
        while self._delayed and self._delayed[0][0] <= time.monotonic():
            entry = heapq.heappop(self._delayed)[1]
            self._queue_for(entry).appendleft(entry)
        sizes = {}
        for scene in self._scenes if may_load else loaded:
            if size := self.count(configs, scene):
                sizes[scene] = size
        if not sizes:
            return None
        own = (scene for scene in loaded if scene in sizes)
        free = (scene for scene in sizes if scene not in others)
        scene = next(itertools.chain(own, free), max(sizes, key=sizes.__getitem__))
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

    To keep the overshoot near the cost of one episode, further episodes start beside the first only
    while their mean cost fits the limit. `SpendingGuard` deals with those that cost more than that.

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
        self._finished = Counter[str]()
        self._finished_usd: dict[str, float] = defaultdict(float)

    @property
    def is_spent(self) -> bool:
        """Whether no episode may start: the limit is reached, or a cost is unknown."""
        return self.limit is not None and (self.room_usd() <= 0 or bool(self.unpriced))

    def room_usd(self, running_usd: float = 0) -> float:
        """Return what is left of the limit, after the running episodes' cost so far."""
        if self.limit is None:
            return math.inf
        return round(self.limit - self.spent - running_usd, COST_DECIMALS)

    def add(self, config: str, result: Result | None) -> None:
        """Count an attempt that has ended."""
        if (cost := cost_of(result)) is None:
            self.unpriced.add(config)
        elif is_finished(result):
            self._finished[config] += 1
            self._finished_usd[config] += cost
        self.spent += cost or 0

    def mean_cost(self, config: str) -> float:
        """Return the mean cost of a configuration's finished episodes, or 0 if it has none."""
        return self._finished_usd[config] / max(self._finished[config], 1)

    def allows(
        self, config: str, running: Mapping[Entry, float], *, may_pause: bool = False
    ) -> bool:
        """Return whether an episode of a configuration may start now.

        Args:
            config: The configuration's name.
            running: The running episodes, each with its cost so far in dollars.
            may_pause: Whether its episodes can be stopped at the limit, and go on later.
        """
        if self.limit is None or not running:
            return not self.is_spent
        # The mean is unknown until an episode has finished. If nothing can stop those that start,
        # it is trusted for no more of them than it rests on.
        finished = self._finished[config]
        if not (may_pause and finished) and sum(e.config == config for e in running) > finished:
            return False
        committed = sum(max(cost, self.mean_cost(e.config)) for e, cost in running.items())
        return not self.is_spent and self.spent + committed + self.mean_cost(config) <= self.limit
