"""The messages between a sweep's driver and its workers, whether local or on Ray."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Protocol

from pydantic import BaseModel

from rpent_nb.memory.snapshot import Snapshot
from rpent_nb.record.spans.writers import SpanData
from rpent_nb.runner.journal import JournalEntry
from rpent_nb.sweeps.manifest import Entry
from rpent_nb.sweeps.worker_config import WorkerConfig

HEARTBEAT_S = 0.5
"""The time between an episode's heartbeats."""
WorkerConfigs = Mapping[str, WorkerConfig]
"""What a worker needs for each configuration, by the configuration's name."""

MessageKind = Literal[
    "ready", "loaded", "beat", "request", "ask", "rate_limit", "journal", "done", "busy", "lost"
]


class WorkerMessage(BaseModel):
    """A message from a worker to the driver.

    Attributes:
        kind: Of the worker: `ready` comes once, at start-up, `busy` when it has fallen silent or
            died, and `lost` when it can't be used any more. Of an attempt: `loaded` once it has its
            scene, `beat` as a heartbeat, `request` as it sends a model request, `ask` if that needs
            a permit, `rate_limit` on HTTP 429, `journal` with each entry, and `done` at its end.
        attempt: The id of the attempt that it is about.
        text: With `ready`, the worker's rpent-nb version. Otherwise, what went wrong, if anything.
        result: With `beat` and `ask`, the episode's result so far, unless that is unchanged.
        waiting: With `beat`, whether the run is waiting to send a failed request again.
        can_share: With `loaded`, whether other episodes can take turns on that scene.
        wait_s: With `rate_limit`, how long the provider wants no request.
        entry: With `journal`, the new entry.
        spans: With `done`, the run's spans, if the driver asked for them.
        busy: With `busy`, the ids of the attempts that were using or loading a scene.
    """

    kind: MessageKind
    attempt: int | None = None
    text: str = ""
    result: dict[str, Any] | None = None
    waiting: bool = False
    can_share: bool = False
    wait_s: float = 0.0
    entry: JournalEntry | None = None
    spans: list[SpanData] = []
    busy: list[int] = []


@dataclass(frozen=True)
class Assignment:
    """Tells a worker to run an attempt. Its files are in `directory` by the time of its `done`.

    Attributes:
        id: The attempt's number in later messages.
        entry: The episode.
        directory: The run directory.
        memory: For an attempt of an exploration, its copy of the memory.
        journal: What the run had done when it was cut short, if it was.
        is_alone: Whether the worker will get no other episode meanwhile.
        always_asks: Whether each of its requests needs a permit.
    """

    id: int
    entry: Entry
    directory: Path
    memory: Snapshot | None
    journal: Sequence[JournalEntry]
    is_alone: bool
    always_asks: bool


@dataclass(frozen=True)
class PermitAnswer:
    """Answers an attempt's `ask`. If its request is not `granted`, its run is stopped."""

    attempt: int
    granted: bool


@dataclass(frozen=True)
class HoldRequests:
    """Tells a worker the providers whose requests need a permit from now on."""

    providers: frozenset[str]


@dataclass(frozen=True)
class FreeScenes:
    """Tells a worker to free these scenes, each of which is a suite and a task."""

    scenes: frozenset[tuple[str, int]]


DriverMessage = Assignment | PermitAnswer | HoldRequests | FreeScenes


class WorkerHandle(Protocol):
    """The driver's handle on one worker. No method blocks for long."""

    def send(self, message: DriverMessage) -> None:
        """Pass a message on. They arrive in order."""

    def poll(self) -> list[WorkerMessage]:
        """Return the messages that have arrived since the last poll."""

    def close(self) -> None:
        """End the worker, whatever it is doing."""
