"""Write a run directory. `result.json` goes last, so all that it refers to is on disk by then."""

import contextlib
import datetime
import functools
import itertools
import json
import os
import shutil
import threading
import uuid
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from rpent_nb._util.arrays import Floats
from rpent_nb._util.files import copy_plain, read_text, relative_to_cwd, write_atomically
from rpent_nb._util.sanitize import to_jsonable
from rpent_nb.env.interface import EnvSpec
from rpent_nb.errors import StorageError, UsageError
from rpent_nb.record.result import Result
from rpent_nb.record.write_queue import WriteQueue, is_disk_fault, write_at

RESULT = "result.json"
ATTEMPT = "attempt.json"
"""The result of a run that a sweep has set aside."""
SWEEP = "sweep.json"
"""What a sweep's own directory has in place of a result."""
TRACE = "trace.jsonl"
TRANSCRIPT = "transcript.jsonl"
V1_TRANSCRIPT = "transcript.json"
"""The transcript of a version 1 directory."""
TOOLS = "tools.jsonl"
SPEC = "spec.json"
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
NPY_HEADER_BYTES = 128
"""The length of the header of `actions.npy`. NumPy pads it so that the number of rows can grow."""

_RUN_FILES = (RESULT, ATTEMPT, TRACE, TRANSCRIPT, V1_TRANSCRIPT, TOOLS, SPEC, ACTIONS, STATES, LOG)
_COPIED = (LOG, IMAGES, FRAMES, SCRATCH, WORKSPACE)


class Occupied(UsageError):  # noqa: N818
    """The directory holds a run already."""


class DirectoryLostError(StorageError):
    """A run directory has been deleted, cut or replaced, so that no write to it can be right."""


def write_result(directory: Path, result: Result) -> None:
    """Replace a directory's `result.json`."""
    # One field on each line. `indent` would switch to Python's slow encoder, on every call.
    fields = (f'  "{name}": {json.dumps(value)}' for name, value in result.model_dump().items())
    text = ",\n".join(fields)
    write_atomically(directory / RESULT, f"{{\n{text}\n}}\n".encode())


class RunWriter:
    """Writes one episode's run directory. Creating a writer claims the directory.

    The `add_` and `set_` methods only queue a write, and `flush` makes them. Call these on one
    thread. Any thread may call `log`.

    Attributes:
        path: The run directory.
        lines: How many lines have been queued for each JSON Lines file, by its name.
        saved_result: The result that is on disk.

    Raises:
        Occupied: If the directory holds a run, a workspace or a notebook already.
        StorageError: If the disk is full.
        UsageError: If it can't be written.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.lines: dict[str, int] = {}
        self.saved_result: Result | None = None
        self._created_folder = not os.path.exists(path)
        self._queue = WriteQueue()
        self._sizes: dict[str, int] = {}  # Of each JSON Lines file in bytes, with queued lines.
        self._added: list[str] = []  # What `release` removes besides the run's own files.
        self._saved_spec: bytes | None = None
        self._log_lock = threading.RLock()
        self._log_size, self._unlogged = 0, b""
        # Not the error itself: in a local, it would form a cycle that keeps the session open.
        taken = f"{relative_to_cwd(path)} already holds a run. Choose another output directory."
        try:
            path.mkdir(parents=True, exist_ok=True)
            if any((path / name).exists() for name in _RUN_FILES):
                raise Occupied(taken)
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
                raise Occupied(taken) from None
            if isinstance(error, OSError) and is_disk_fault(error):
                self._remove_created_folder()
                raise self._storage_error(error) from error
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

    @property
    def folder(self) -> Path | None:
        """The run directory, or None while nothing is saved."""
        return self.path

    def release(self) -> None:
        """Give up a directory in which no episode began, removing what this writer created."""
        self._queue = WriteQueue()
        for name in (*_RUN_FILES, *self._added):
            shutil.rmtree(self.path / name, ignore_errors=True)
            with contextlib.suppress(OSError):
                (self.path / name).unlink()
        self._remove_created_folder()

    # Writes that are made at once, while the episode opens. They raise `StorageError`.

    def write_task(self, name: str | None, text: str | None) -> None:
        """Copy in a custom task's file, if any, so that the run opens without the original."""
        if name is None or text is None:
            return
        if not os.path.lexists(self.path / name):
            self._added.append(name)
            self.add(lambda: write_atomically(self.path / name, text.encode()))
            self.flush()
        elif read_text(self.path / name, len(text.encode()) * 4) != text:
            raise Occupied(
                f"{relative_to_cwd(self.path)} has its own {name}. Choose another output directory."
            )

    def write_result(self, result: Result) -> None:
        """Replace `result.json`."""
        self.set_result(result)
        self.flush()

    def copy_files(self, source: Path) -> None:
        """Copy in another run directory's log, images, frames, scratch folder and workspace."""
        for name in _COPIED:
            if not os.path.lexists(self.path / name):
                self._added.append(name)
            self.add(functools.partial(copy_plain, source / name, self.path / name))
        self.flush()

    # Queued writes

    def add(self, write: Callable[[], object]) -> None:
        """Queue any write to the directory. It must be safe to repeat."""
        self._queue.add(write)

    def set_spec(self, spec: EnvSpec) -> None:
        """Write `spec.json`, with a random id that tells this directory from any at its path."""
        cameras = {name: vars(camera) for name, camera in spec.cameras.items()}
        fields = {**vars(spec), "cameras": cameras, "directory_id": uuid.uuid4().hex}
        content = f"{json.dumps(to_jsonable(fields), indent=2)}\n".encode()

        def write() -> None:
            write_atomically(self.path / SPEC, content)
            self._saved_spec = content

        self.add(write)

    def add_line(self, name: str, content: Mapping[str, Any]) -> None:
        """Append a line to a JSON Lines file."""
        line, offset = f"{json.dumps(content)}\n".encode(), self._sizes.get(name, 0)
        self._sizes[name] = offset + len(line)
        self.lines = {**self.lines, name: self.lines.get(name, 0) + 1}
        self.add(lambda: write_at(self.path / name, offset, line))

    def add_rows(self, first: int, rows: Sequence[Floats]) -> None:
        """Make these (action, state) rows the end of `states.bin`, from row `first` on."""
        table = np.array(rows, dtype=ROW_TYPE)
        self.add(lambda: write_at(self.path / STATES, first * table[0].nbytes, table.tobytes()))

    def set_actions(self, kept: int, actions: Floats) -> None:
        """Keep the first `kept` rows of `actions.npy`, and put `actions` after them."""
        self.add(lambda: _write_actions(self.path / ACTIONS, kept, actions))

    def set_result(self, result: Result) -> None:
        """Replace `result.json`."""

        def write() -> None:
            write_result(self.path, result)
            self.saved_result = result

        self.add(write)

    def add_image(self, name: str, content: bytes) -> str:
        """Save an image file, and return its path within the run directory."""

        def write() -> None:
            (self.path / IMAGES).mkdir(exist_ok=True)
            write_atomically(self.path / IMAGES / name, content)

        self.add(write)
        return f"{IMAGES}/{name}"

    def flush(self) -> None:
        """Make the queued writes.

        Raises:
            StorageError: If one fails. It stays queued, with those after it.
        """
        if not (self._queue or self._unlogged):
            return
        try:
            self._require_own_directory()
            self._queue.flush()
            self._write_log()
        except OSError as error:
            raise self._storage_error(error) from error

    def try_result(self, result: Result) -> None:
        """Replace `result.json` ahead of the queue, if that is possible."""
        with contextlib.suppress(OSError):
            self._require_own_directory()
            write_result(self.path, result)

    def log(self, message: str) -> None:
        """Append an entry to `run.log` now or, if that fails, at the next `flush`.

        An entry's further lines are indented, so that none can pose as an entry.
        """
        now = datetime.datetime.now().astimezone().isoformat(timespec="milliseconds")
        entry = f"{now} " + "\n    ".join(message.splitlines()) + "\n"
        with self._log_lock, contextlib.suppress(OSError):
            if not self._unlogged:
                path = self.path / LOG
                self._log_size = path.stat().st_size if path.exists() else 0
            self._unlogged += entry.encode(errors="replace")
            self._require_own_directory()
            self._write_log()

    def _remove_created_folder(self) -> None:
        if self._created_folder:
            with contextlib.suppress(OSError):  # It is not empty.
                self.path.rmdir()

    def _write_log(self) -> None:
        with self._log_lock:
            if self._unlogged:
                write_at(self.path / LOG, self._log_size, self._unlogged)
                self._unlogged = b""

    def _require_own_directory(self) -> None:
        """Raise `FileNotFoundError` if the directory is gone, or another run has taken its path."""
        if self._saved_spec and (self.path / SPEC).read_bytes() != self._saved_spec:
            raise FileNotFoundError

    def _storage_error(self, error: OSError) -> StorageError:
        name = relative_to_cwd(self.path)
        if isinstance(error, FileNotFoundError):
            return DirectoryLostError(
                f"Can't write to {name}: its files have been deleted, moved or replaced. "
                "Put them back, or begin another episode with reset()."
            )
        advice = "Free some space" if is_disk_fault(error) else "Put that right"
        return StorageError(
            f"Can't write to {name}: {error.strerror or error}. {advice}, and go on."
        )


def _write_actions(path: Path, kept: int, actions: Floats) -> None:
    """Change `actions.npy` in place, so that a long episode costs no more than a short one.

    The header never counts a row that the file lacks.
    """
    path.touch()
    shape = (kept + len(actions), actions.shape[1])
    with path.open("r+b") as file:
        offset = NPY_HEADER_BYTES + kept * shape[1] * ROW_TYPE.itemsize
        if kept and file.seek(0, os.SEEK_END) < offset:
            raise FileNotFoundError(path)
        file.seek(offset)
        file.write(actions.astype(ROW_TYPE).tobytes())
        end = file.tell()
        file.seek(0)
        header = {"descr": ROW_TYPE.str, "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
        assert file.tell() == NPY_HEADER_BYTES
        file.truncate(end)
