"""What passes between the driver and a worker, wherever that runs."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Protocol

from pydantic import BaseModel

from rpent_nb.sweeps.manifest import Entry
from rpent_nb.sweeps.worker_config import WorkerConfig

BEAT_S = 0.5
Recipes = Mapping[str, WorkerConfig]


class WorkerMessage(BaseModel):
    """From a worker.

    Attributes:
        kind: It is `ready` once, and gives a `beat` while an episode goes on, until that is `done`.
            One that is `lost` is of no more use.
        text: With `ready`, its version. Otherwise, what went wrong, if anything.
        result: With a beat, the episode's so far.
        waiting: With a beat, whether the run is waiting out a rate limit.
    """

    kind: Literal["ready", "beat", "done", "lost"]
    text: str = ""
    result: dict[str, Any] | None = None
    waiting: bool = False


class WorkerLink(Protocol):
    """The driver's end. No method waits long for the worker."""

    def run(self, entry: Entry, directory: Path) -> None:
        """Begin an episode, whose files are in `directory` by the time that it is `done`."""

    def poll(self) -> list[WorkerMessage]:
        """Those that have come."""

    def close(self) -> None:
        """End the worker, whatever it is doing."""
