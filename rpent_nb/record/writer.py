"""Write a run directory. `result.json` goes last, so all that it refers to is on disk by then."""

import contextlib
import datetime
import itertools
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np

from rpent_nb._util.arrays import Floats
from rpent_nb._util.files import copy_plain, read_text, relative_to_cwd, write_atomically
from rpent_nb.errors import UsageError
from rpent_nb.record.result import Result
from rpent_nb.record.trace import CallRecord

RESULT = "result.json"
ATTEMPT = "attempt.json"
"""The result of a run that a sweep has set aside."""
SWEEP = "sweep.json"
"""What a sweep's own directory has in place of a result."""
TRACE = "trace.jsonl"
TRANSCRIPT = "transcript.json"
ACTIONS = "actions.npy"
STATES = "states.bin"
LOG = "run.log"
VIDEO = "episode.mp4"
IMAGES = "images"
FRAMES = "frames"
"""The folder of captured camera images, for a robot that can't redraw its states."""
SCRATCH = "scratch"
WORKSPACE = "workspace"
NOTEBOOK = "episode.ipynb"
POLICY = "policy.py"
TASK_SUFFIX = ".bddl"
"""The suffix of the copy of a custom task's file, which is named after its suite."""
ROW_TYPE = np.dtype("<f8")

_HEADER_BYTES = 128  # Of actions.npy. NumPy pads it so that the number of rows can grow.
_RUN_FILES = (RESULT, ATTEMPT, TRACE, TRANSCRIPT, ACTIONS, STATES, LOG)


class Occupied(UsageError):  # noqa: N818
    """The directory holds a run already."""


def write_result(directory: Path, result: Result) -> None:
    """Replace a directory's `result.json`."""
    text = json.dumps(result.model_dump(), indent=2)
    write_atomically(directory / RESULT, f"{text}\n".encode())


class RunWriter:
    """Writes one episode's run directory. Creating a writer claims the directory.

    Raises:
        Occupied: If the directory holds a run, a workspace or a notebook already.
        UsageError: If it can't be written.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._last_call: int | None = None
        self._task_file: tuple[str, ...] = ()
        # Byte offsets in the trace: of its last line, its end, and the latest cell's line.
        self._last_line = self._trace_end = self._cell_line = 0
        taken = Occupied(
            f"{relative_to_cwd(path)} already holds a run. Choose another output directory."
        )
        try:
            self._created_folder = not path.exists()
            path.mkdir(parents=True, exist_ok=True)
            if any((path / name).exists() for name in _RUN_FILES):
                raise taken
            # Code would be free to read and delete what is in a workspace.
            for name in (WORKSPACE, NOTEBOOK):
                if os.path.lexists(path / name):
                    raise Occupied(
                        f"{relative_to_cwd(path)} has its own {name}. "
                        "Choose another output directory."
                    )
            (path / TRACE).touch(exist_ok=False)
        except Occupied:
            raise
        except (OSError, ValueError) as error:
            if os.path.exists(path / TRACE):
                raise taken from None
            reason = getattr(error, "strerror", error)
            raise UsageError(
                f"Can't write to {relative_to_cwd(path)!r}: {reason}. "
                "Choose another output directory."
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
        """Give up a directory in which no episode began, removing what this writer created."""
        for name in (*_RUN_FILES, *self._task_file):
            (self.path / name).unlink(missing_ok=True)
        if self._created_folder:
            with contextlib.suppress(OSError):
                self.path.rmdir()

    def write_task(self, name: str | None, text: str | None) -> None:
        """Copy in a custom task's file, if any, so that the run opens without the original."""
        if name is None or text is None:
            return
        if not os.path.lexists(self.path / name):
            self._task_file = (name,)
            write_atomically(self.path / name, text.encode())
        elif read_text(self.path / name, len(text.encode()) * 4) != text:
            raise Occupied(
                f"{relative_to_cwd(self.path)} has its own {name}. Choose another output directory."
            )

    def write_rows(self, first: int, rows: Sequence[Floats]) -> None:
        """Append (action, state) rows to `states.bin`. If `first` is 0, start the file anew."""
        with (self.path / STATES).open("ab" if first else "wb") as file:
            file.write(np.array(rows, dtype=ROW_TYPE).tobytes())

    def write_call(self, call: CallRecord, parent: CallRecord | None) -> None:
        """Append a call to the trace. A growing series of raw steps replaces its own line."""
        if call.id != self._last_call:
            self._last_call, self._last_line = call.id, self._trace_end
        with (self.path / TRACE).open("r+b") as file:
            file.seek(self._last_line)
            file.write(json.dumps(call.to_json(parent)).encode() + b"\n")
            self._trace_end = file.truncate()
        if call.is_cell:
            self._cell_line = self._last_line

    def rewrite_cell(self, call: CallRecord, parent: CallRecord | None) -> None:
        """Replace the latest cell's line, which was written before its code ran."""
        old, start = (self.path / TRACE).read_bytes(), self._cell_line
        line = json.dumps(call.to_json(parent)).encode()
        new = old[:start] + line + old[old.index(b"\n", start) :]
        write_atomically(self.path / TRACE, new)
        if self._last_line > start:
            self._last_line += len(new) - len(old)
        self._trace_end = len(new)

    def write_actions(self, kept: int, actions: Floats) -> None:
        """Keep the first `kept` rows of `actions.npy`, and put `actions` after them.

        It is done in place, so that a long episode costs no more than a short one. The header
        never counts a row that the file lacks.
        """
        (self.path / ACTIONS).touch()
        shape = (kept + len(actions), actions.shape[1])
        with (self.path / ACTIONS).open("r+b") as file:
            file.seek(_HEADER_BYTES + kept * shape[1] * ROW_TYPE.itemsize)
            file.write(actions.astype(ROW_TYPE).tobytes())
            end = file.tell()
            file.seek(0)
            header = {"descr": ROW_TYPE.str, "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(file, header)
            assert file.tell() == _HEADER_BYTES
            file.truncate(end)

    def write_result(self, result: Result) -> None:
        """Replace `result.json`."""
        write_result(self.path, result)

    def write_image(self, name: str, content: bytes) -> str:
        """Save an image file, and return its path within the run directory."""
        (self.path / IMAGES).mkdir(exist_ok=True)
        write_atomically(self.path / IMAGES / name, content)
        return f"{IMAGES}/{name}"

    def copy_files(self, source: Path) -> None:
        """Copy in another run directory's log, images, frames, scratch folder and workspace."""
        for name in (LOG, IMAGES, FRAMES, SCRATCH, WORKSPACE):
            copy_plain(source / name, self.path / name)

    def log(self, message: str) -> None:
        """Append an entry to `run.log`. Further lines are indented, so none can pose as one."""
        now = datetime.datetime.now().astimezone().isoformat(timespec="milliseconds")
        with (self.path / LOG).open("a", encoding="utf-8", errors="replace") as file:
            file.write(f"{now} " + "\n    ".join(message.splitlines()) + "\n")
