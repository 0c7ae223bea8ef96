"""Which episode a free worker gets next, and whether there is money for it."""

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
    """Episodes by scene, so that a scene is loaded as seldom as may be."""

    def __init__(self, entries: Iterable[Entry]) -> None:
        self._scenes: dict[Scene, dict[str, deque[Entry]]] = {}
        self._later: list[tuple[float, Entry]] = []
        for entry in entries:
            self._line(entry).append(entry)

    @property
    def configs(self) -> set[str]:
        """Those that have episodes left."""
        now = {config for lines in self._scenes.values() for config in lines}
        return now | {entry.config for _, entry in self._later}

    def put_back(self, entry: Entry, delay_s: float) -> None:
        """Have an episode run again."""
        heapq.heappush(self._later, (time.monotonic() + delay_s, entry))

    def take(
        self, loaded: Scene | None, others: Collection[Scene | None], configs: Collection[str]
    ) -> Entry | None:
        """One of the loaded scene, or of one that no other worker has, or else of the fullest.

        Configurations take turns, so that a sweep that stops early can still be compared.
        """
        while self._later and self._later[0][0] <= time.monotonic():
            entry = heapq.heappop(self._later)[1]
            self._line(entry).appendleft(entry)
        sizes = {
            scene: size
            for scene, lines in self._scenes.items()
            if (size := sum(len(line) for config, line in lines.items() if config in configs))
        }
        if not sizes:
            return None
        free = (scene for scene in sizes if scene not in others)
        scene = loaded if loaded in sizes else next(free, max(sizes, key=sizes.__getitem__))
        lines = self._scenes[scene]
        config = max((name for name in lines if name in configs), key=lambda n: len(lines[n]))
        entry = lines[config].popleft()
        if not lines[config]:
            del lines[config]
        return entry

    def _line(self, entry: Entry) -> deque[Entry]:
        return self._scenes.setdefault(entry.scene, {}).setdefault(entry.config, deque())


class Budget:
    """Counts every attempt, those of earlier sittings too.

    An episode that has begun is paid for, so it runs to its end. To keep the excess near the cost
    of one episode, others join it only while their usual cost fits.

    Attributes:
        unpriced: The configurations that have used tokens with no known price.
    """

    def __init__(self, limit: float | None) -> None:
        self.limit, self.spent = limit, 0.0
        self.unpriced: set[str] = set()
        self._costs: dict[str, list[float]] = defaultdict(list)

    @property
    def is_spent(self) -> bool:
        """Whether no episode may begin any more."""
        return self.limit is not None and (self.spent >= self.limit or bool(self.unpriced))

    def add(self, config: str, result: Result | None) -> None:
        """Count an attempt that has ended."""
        if (cost := cost_of(result)) is None:
            self.unpriced.add(config)
        elif is_finished(result):
            self._costs[config].append(cost)
        self.spent += cost or 0

    def allows(self, config: str, running: Mapping[Entry, float]) -> bool:
        """Whether an episode may begin beside these, with what each has cost so far."""
        if self.limit is None or not running:
            return not self.is_spent
        if not self._costs[config] and any(entry.config == config for entry in running):
            return False
        usual = {name: statistics.fmean(costs) for name, costs in self._costs.items() if costs}
        promised = sum(max(cost, usual.get(entry.config, 0)) for entry, cost in running.items())
        return not self.is_spent and self.spent + promised + usual.get(config, 0) <= self.limit
