"""The messages between a sweep's driver and its workers, whether local or on Ray."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Protocol

from pydantic import BaseModel

from rpent_nb.memory.snapshot import Snapshot
from rpent_nb.record.spans.writers import SpanData
from rpent_nb.sweeps.manifest import Entry
from rpent_nb.sweeps.worker_config import WorkerConfig

HEARTBEAT_S = 0.5
"""The time between a busy worker's heartbeats."""
WorkerConfigs = Mapping[str, WorkerConfig]
"""What a worker needs for each configuration, by the configuration's name."""


class WorkerMessage(BaseModel):
    """A message from a worker to the driver.

    Attributes:
        kind: `ready` comes once, at start-up. `beat` is a heartbeat during an episode, and `done`
            ends the episode. `lost` means that the worker can't be used any more.
        text: With `ready`, the worker's rpent-nb version. Otherwise, what went wrong, if anything.
        result: With a heartbeat, the episode's result so far.
        waiting: With a heartbeat, whether the run is waiting out a rate limit.
        spans: With `done`, the run's spans, if the driver asked for them.
    """

    kind: Literal["ready", "beat", "done", "lost"]
    text: str = ""
    result: dict[str, Any] | None = None
    waiting: bool = False
    spans: list[SpanData] = []


class WorkerHandle(Protocol):
    """The driver's handle on one worker. No method blocks for long."""

    def run(self, entry: Entry, directory: Path, memory: Snapshot | None = None) -> None:
        """Start an episode. Its files are in `directory` by the time that `done` arrives.

        An attempt of an exploration is given its copy of the `memory`.
        """

    def poll(self) -> list[WorkerMessage]:
        """Return the messages that have arrived since the last poll."""

    def close(self) -> None:
        """End the worker, whatever it is doing."""
