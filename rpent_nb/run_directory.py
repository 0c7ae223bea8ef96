"""Write a run directory. `result.json` goes last: what it names is on disk by then."""

import contextlib
import datetime
import io
import itertools
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from rpent_nb.errors import UsageError
from rpent_nb.files import shown, write_atomically
from rpent_nb.result import Result
from rpent_nb.robot import Floats
from rpent_nb.trace import Call

RESULT = "result.json"
TRACE = "trace.jsonl"
TRANSCRIPT = "transcript.json"
ACTIONS = "actions.npy"
STATES = "states.bin"
LOG = "run.log"
VIDEO = "episode.mp4"
ROW_TYPE = np.dtype("<f8")

_OURS = (RESULT, TRACE, TRANSCRIPT, ACTIONS, STATES, LOG)


class Occupied(UsageError):  # noqa: N818
    """The directory holds a run already."""


class RunDirectory:
    """The files of one episode. Making one claims the directory."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._last_call: int | None = None
        self._last_line = self._trace_end = 0
        taken = Occupied(f"{shown(path)} already holds a run. Choose another output directory.")
        try:
            self._made = not path.exists()
            path.mkdir(parents=True, exist_ok=True)
            if any((path / name).exists() for name in _OURS):
                raise taken
            (path / TRACE).touch(exist_ok=False)
        except (OSError, ValueError) as error:
            if error is taken or os.path.exists(path / TRACE):
                raise taken from None
            reason = getattr(error, "strerror", error)
            raise UsageError(
                f"Can't write to {shown(path)!r}: {reason}. Choose another output directory."
            ) from error

    @classmethod
    def first_free(cls, path: Path) -> Self:
        """Claim `path`, or else the first free one of `path-2`, `path-3` and so on."""
        candidate = path
        for number in itertools.count(2):
            with contextlib.suppress(Occupied):
                return cls(candidate)
            candidate = path.with_name(f"{path.name}-{number}")
        raise AssertionError

    def release(self) -> None:
        """Give back a directory in which no episode began."""
        for name in _OURS:
            (self.path / name).unlink(missing_ok=True)
        if self._made:
            with contextlib.suppress(OSError):
                self.path.rmdir()

    def append_rows(self, rows: Sequence[Floats]) -> None:
        """Add recorded states, each behind the action that led to it."""
        with (self.path / STATES).open("ab") as file:
            file.write(np.array(rows, dtype=ROW_TYPE).tobytes())

    def write_call(self, call: Call) -> None:
        """Add a line to the trace. A series of raw steps that has grown replaces its own line."""
        if call.id != self._last_call:
            self._last_call, self._last_line = call.id, self._trace_end
        with (self.path / TRACE).open("r+b") as file:
            file.seek(self._last_line)
            file.write(json.dumps(call.to_json()).encode() + b"\n")
            self._trace_end = file.truncate()

    def write_actions(self, actions: Floats) -> None:
        """Replace `actions.npy`."""
        buffer = io.BytesIO()
        np.save(buffer, actions, allow_pickle=False)
        write_atomically(self.path / ACTIONS, buffer.getvalue())

    def write_result(self, result: Result) -> None:
        """Replace `result.json`."""
        self.write_json(RESULT, result.model_dump())

    def write_json(self, name: str, content: Any) -> None:
        """Replace a JSON file."""
        write_atomically(self.path / name, json.dumps(content, indent=2).encode() + b"\n")

    def write_image(self, name: str, content: bytes) -> str:
        """Keep an image that was sent to a model, and return its path within the directory."""
        (self.path / "images").mkdir(exist_ok=True)
        write_atomically(self.path / "images" / name, content)
        return f"images/{name}"

    def log(self, message: str) -> None:
        """Add to `run.log`. Further lines are indented, so that none can pose as an entry."""
        now = datetime.datetime.now().astimezone().isoformat(timespec="milliseconds")
        with (self.path / LOG).open("a", encoding="utf-8", errors="replace") as file:
            file.write(f"{now} " + "\n    ".join(message.splitlines()) + "\n")
