"""What the driver knows of each worker, and of each attempt in flight."""

from dataclasses import dataclass, field
from pathlib import Path

from rpent_nb.memory.snapshot import Snapshot
from rpent_nb.record.result import Result
from rpent_nb.record.spans.writers import SpanData
from rpent_nb.sweeps.concurrency.needs import EpisodeNeeds
from rpent_nb.sweeps.manifest import Entry
from rpent_nb.sweeps.protocol import WorkerHandle
from rpent_nb.sweeps.schedule import Scene


@dataclass(eq=False)
class OpenAttempt:
    """An attempt that has begun and not ended. It may move on to another worker.

    Attributes:
        id: Its number in the messages to and from its worker.
        entry: The episode.
        needs: Those of its configuration.
        directory: Its run directory.
        memory: In an exploration, its copy of the memory.
        began_ns: When it began, since the Unix epoch.
        may_pause: Whether the cost limit may stop it, for a later command to go on with.
        cost_usd: What it has cost so far.
        last: The result in its latest heartbeat.
        spans: The spans that its worker has sent.
        waiting: Whether it is waiting to send a failed request again.
        awaits_reply: Whether its journal is about to gain a reply that is being paid for.
        asked_at: When it asked for a permit that it still waits for, by `time.monotonic`.
        permitted_at_usd: Its cost when it got its last permit.
        silent_s: The time since its last message.
    """

    id: int
    entry: Entry
    needs: EpisodeNeeds
    directory: Path
    memory: Snapshot | None
    began_ns: int
    may_pause: bool
    cost_usd: float = 0.0
    last: Result | None = None
    spans: list[SpanData] = field(default_factory=list)
    waiting: bool = False
    awaits_reply: bool = False
    asked_at: float | None = None
    permitted_at_usd: float | None = None
    silent_s: float = 0.0

    def leave_worker(self) -> None:
        """Forget what was true only of the worker that it had."""
        self.waiting = self.awaits_reply = False
        self.asked_at = self.permitted_at_usd = None
        self.silent_s = 0


@dataclass(eq=False)
class WorkerSlot:
    """A worker and its attempts.

    Attributes:
        worker: The handle on it.
        ready: Whether it has started up.
        retiring: Whether it gets no more episodes, and is closed once it has none.
        attempts: Those that it is running, by id.
        scenes: The memory of each scene that it has loaded.
        busy: The ids of the attempts that were using a scene when it last fell silent.
        held: The providers whose requests it has been told to hold, or None if that is unsure.
        age_s: The time since it was started.
        silent_s: The time since its last message.
        draining_s: Once an attempt has hung, how long the others' replies have been waited for.
    """

    worker: WorkerHandle
    ready: bool = False
    retiring: bool = False
    attempts: dict[int, OpenAttempt] = field(default_factory=dict)
    scenes: dict[Scene, float] = field(default_factory=dict)
    busy: list[int] = field(default_factory=list)
    held: frozenset[str] | None = frozenset()
    age_s: float = 0.0
    silent_s: float = 0.0
    draining_s: float | None = None

    @property
    def scenes_in_use(self) -> set[Scene]:
        """The scenes that its attempts are on."""
        return {attempt.entry.scene for attempt in self.attempts.values()}
