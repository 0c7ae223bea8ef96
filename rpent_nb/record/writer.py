"""Write a run directory. `result.json` goes last, so all that it refers to is on disk by then."""

import contextlib
import datetime
import functools
import json
import os
import shutil
import threading
import uuid
import weakref
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rpent_nb._util.arrays import Floats
from rpent_nb._util.files import (
    can_make,
    copy_plain,
    plain_paths,
    read_text,
    relative_to_cwd,
    write_atomically,
)
from rpent_nb._util.lazy_path import LazyPath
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
MEMORY_COPY = "memory-used"
"""The folder that has the memory as it was when a run, or a sweep, began."""
NOTEBOOK = "episode.ipynb"
POLICY = "policy.py"
TASK_SUFFIX = ".bddl"
"""The suffix of the copy of a custom task's file, which is named after its suite."""
ROW_TYPE = np.dtype("<f8")
NPY_HEADER_BYTES = 128
"""The length of the header of `actions.npy`. NumPy pads it so that the number of rows can grow."""

folder_listeners: list[Callable[[Path], object]] = []
"""Each is called with every deferred directory that this process makes. None may block or raise."""

_MAX_HELD_BYTES = 256 * 2**20  # A copy of a run with more in its files than this is not deferred.
_RUN_FILES = (RESULT, ATTEMPT, TRACE, TRANSCRIPT, V1_TRANSCRIPT, TOOLS, SPEC, ACTIONS, STATES, LOG)
_COPIED = (LOG, IMAGES, FRAMES, SCRATCH, WORKSPACE, MEMORY_COPY)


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


def _claim(path: Path) -> None:
    """Make a directory this process's own, in a step that only one of several can win.

    Raises:
        Occupied: If it holds a run, a workspace or a notebook already.
        OSError: If it can't be written.
    """
    # Not the error itself: in a local, it would form a cycle that keeps the session open.
    taken = f"{relative_to_cwd(path)} already holds a run. Choose another output directory."
    path.mkdir(parents=True, exist_ok=True)
    if any((path / name).exists() for name in _RUN_FILES):
        raise Occupied(taken)
    # Code would be free to read and delete what is in a workspace.
    for name in (WORKSPACE, NOTEBOOK):
        if os.path.lexists(path / name):
            raise Occupied(
                f"{relative_to_cwd(path)} has its own {name}. Choose another output directory."
            )
    try:
        (path / TRACE).touch(exist_ok=False)
    except FileExistsError:
        raise Occupied(taken) from None


class RunWriter:
    """Writes one episode's run directory.

    The `add_` and `set_` methods only queue a write, and `flush` makes them. Call these on one
    thread. Any thread may call `log` and read `path`.

    Args:
        path: The directory, which is claimed at once.
        deferred: Write nothing until `keep` is called or `path` is read. Then claim `path`, or else
            the first free one of `path-2`, `path-3` and so on.

    Attributes:
        parent: The folder that holds the directory, or is to.
        lines: How many lines have been queued for each JSON Lines file, by its name.
        saved_result: The result that is on disk.
        original: The run directory that this one begins as a copy of, if any.

    Raises:
        Occupied: If the directory holds a run, a workspace or a notebook already.
        StorageError: If the disk is full.
        UsageError: If it can't be written.
    """

    def __init__(self, path: Path, *, deferred: bool = False) -> None:
        self.parent = path.parent
        self.lines: dict[str, int] = {}
        self.saved_result: Result | None = None
        self.original: Path | None = None
        self._path = path  # Until it is claimed, the name that is wanted.
        self._may_renumber = deferred
        self._is_kept = not deferred
        self._is_claimed = self._created_folder = False
        self._has_caught_up = False  # Whether all that was queued before the claim is written.
        self._lazy_path = LazyPath(lambda: self.path, lambda: self.folder) if deferred else None
        self._on_made: Callable[[], Callable[[], object] | None] = lambda: None
        self._queue = WriteQueue()
        self._sizes: dict[str, int] = {}  # Of each JSON Lines file in bytes, with queued lines.
        self._added: list[str] = []  # What `release` removes besides the run's own files.
        self._saved_spec: bytes | None = None
        self._lock = threading.RLock()
        self._log_size: int | None = None  # Where `_unlogged` goes, once a write of it has begun.
        self._unlogged = b""
        if deferred and can_make(path.parent):
            return
        try:  # A deferred one that is bound to fail does so now, before any work can be lost.
            self._claim()
        except Occupied:
            raise
        except (OSError, ValueError) as error:
            if isinstance(error, OSError) and is_disk_fault(error):
                raise self._storage_error(error) from error
            reason = getattr(error, "strerror", error)
            raise UsageError(
                f"Can't write to {relative_to_cwd(path)!r}: {reason}. "
                "Choose another output directory."
            ) from error
        self._is_kept = self._has_caught_up = True

    @property
    def path(self) -> Path:
        """The run directory. A deferred one is made now, with all that is queued.

        Raises:
            StorageError: If that fails.
        """
        if not self._has_caught_up:
            self._is_kept = True
            self.flush()
        return self._path

    @property
    def folder(self) -> Path | None:
        """The run directory, or None while nothing is saved. Reading this never makes it."""
        return self._path if self._has_caught_up else None

    @property
    def location(self) -> Path | LazyPath:
        """The run directory, or else a stand-in that makes it when it is used as a path."""
        return self.folder or self._lazy_path or self._path

    def find(self, name: str = "") -> Path | None:
        """Return where to read a file from: the directory or, until that is made, its original."""
        if self.original and not self._has_caught_up:
            return self.original / name
        return self._path / name if self._is_claimed else None

    def keep(self) -> None:
        """Make a deferred directory, since something has happened. `flush` reports a failure."""
        if not self._is_kept:
            self._is_kept = True
            with contextlib.suppress(StorageError):
                self.flush()

    def on_made(self, method: Callable[[], object]) -> None:
        """Call a bound method once a deferred directory is made, unless its object has gone."""
        self._on_made = weakref.WeakMethod(method)

    def release(self) -> None:
        """Give up a directory in which no episode began, removing what this writer created.

        Later writes are only queued.
        """
        self._queue, self._unlogged = WriteQueue(), b""
        self._is_kept = self._has_caught_up = False
        if not self._is_claimed:
            return
        for name in (*_RUN_FILES, *self._added):
            shutil.rmtree(self._path / name, ignore_errors=True)
            with contextlib.suppress(OSError):
                (self._path / name).unlink()
        self._remove_created_folder(self._path)

    # Writes that are flushed at once, while the episode opens. They raise `StorageError`.

    def write_task(self, name: str | None, text: str | None) -> None:
        """Copy in a custom task's file, if any, so that the run opens without the original."""
        if name is None or text is None:
            return
        if not (self._is_claimed and os.path.lexists(self._path / name)):
            self._added.append(name)
            self.add(lambda: write_atomically(self._path / name, text.encode()))
            self.flush()
        elif read_text(self._path / name, len(text.encode()) * 4) != text:
            raise Occupied(
                f"{relative_to_cwd(self._path)} has its own {name}. "
                "Choose another output directory."
            )

    def write_result(self, result: Result) -> None:
        """Replace `result.json`."""
        self.set_result(result)
        self.flush()

    def copy_files(self, source: Path) -> None:
        """Copy in another run directory's log, images, frames, scratch folder and workspace.

        A deferred directory holds them in memory, since the original may change before it is made.
        """
        self.original = source
        held = None if self._is_kept else _read_copied_files(source)
        if held is None:
            self.keep()
        for name in _COPIED:
            if not (self._is_claimed and os.path.lexists(self._path / name)):
                self._added.append(name)
            if held is None:
                self.add(functools.partial(self._copy, source, name))
        for path, content in (held or {}).items():
            self.add(functools.partial(self._restore, path, content))
        self.flush()

    # Queued writes

    def add(self, write: Callable[[], object]) -> None:
        """Queue any write to the directory. It must be safe to repeat."""
        self._queue.add(write)

    def add_in(self, write: Callable[[Path], object]) -> None:
        """As `add`, for a write that is given the directory, whose name may not be known yet."""
        self.add(lambda: write(self._path))

    def set_spec(self, spec: EnvSpec) -> None:
        """Write `spec.json`, with a random id that tells this directory from any at its path."""
        cameras = {name: vars(camera) for name, camera in spec.cameras.items()}
        fields = {**vars(spec), "cameras": cameras, "directory_id": uuid.uuid4().hex}
        content = f"{json.dumps(to_jsonable(fields), indent=2)}\n".encode()

        def write() -> None:
            write_atomically(self._path / SPEC, content)
            self._saved_spec = content

        self.add(write)

    def add_line(self, name: str, content: Mapping[str, Any]) -> None:
        """Append a line to a JSON Lines file."""
        line, offset = f"{json.dumps(content)}\n".encode(), self._sizes.get(name, 0)
        self._sizes[name] = offset + len(line)
        self.lines = {**self.lines, name: self.lines.get(name, 0) + 1}
        self.add(lambda: write_at(self._path / name, offset, line))

    def add_rows(self, first: int, rows: Sequence[Floats]) -> None:
        """Make these (action, state) rows the end of `states.bin`, from row `first` on."""
        table = np.array(rows, dtype=ROW_TYPE)
        self.add(lambda: write_at(self._path / STATES, first * table[0].nbytes, table.tobytes()))

    def set_actions(self, kept: int, actions: Floats) -> None:
        """Keep the first `kept` rows of `actions.npy`, and put `actions` after them."""
        self.add(lambda: _write_actions(self._path / ACTIONS, kept, actions))

    def set_result(self, result: Result) -> None:
        """Replace `result.json`."""

        def write() -> None:
            write_result(self._path, result)
            self.saved_result = result

        self.add(write)

    def add_image(self, name: str, content: bytes) -> str:
        """Save an image file, and return its path within the run directory."""

        def write() -> None:
            (self._path / IMAGES).mkdir(exist_ok=True)
            write_atomically(self._path / IMAGES / name, content)

        self.add(write)
        return f"{IMAGES}/{name}"

    def flush(self) -> None:
        """Make the queued writes, unless the directory is still deferred.

        Raises:
            StorageError: If one fails. It stays queued, with those after it.
        """
        with self._lock:
            if not self._is_kept or (self._has_caught_up and not (self._queue or self._unlogged)):
                return
            try:
                self._claim()
                self._require_own_directory()
                self._queue.flush()
                self._write_log()
            except OSError as error:
                raise self._storage_error(error) from error
            is_new, self._has_caught_up = not self._has_caught_up, True
        if is_new:
            for listener in tuple(folder_listeners):
                listener(self._path)
            if notify := self._on_made():
                notify()

    def try_result(self, result: Result) -> None:
        """Replace `result.json` ahead of the queue, if that is possible."""
        with self._lock, contextlib.suppress(OSError):
            if self._is_claimed:
                self._require_own_directory()
                write_result(self._path, result)

    def log(self, message: str) -> None:
        """Append an entry to `run.log` now or, if that fails, at the next `flush`.

        An entry's further lines are indented, so that none can pose as an entry.
        """
        now = datetime.datetime.now().astimezone().isoformat(timespec="milliseconds")
        entry = f"{now} " + "\n    ".join(message.splitlines()) + "\n"
        with self._lock, contextlib.suppress(OSError):
            self._unlogged += entry.encode(errors="replace")
            if self._has_caught_up:
                self._require_own_directory()
                self._write_log()

    def _claim(self) -> None:
        """Claim the directory, unless that is done. Raises `Occupied` or `OSError`."""
        wanted, number = self._path, 1
        while not self._is_claimed:
            path = wanted if number == 1 else wanted.with_name(f"{wanted.name}-{number}")
            number += 1
            self._created_folder = not os.path.lexists(path)
            if self._may_renumber and not self._created_folder:
                continue
            try:
                _claim(path)
            except Occupied:
                if not self._may_renumber:
                    raise
            except OSError:
                self._remove_created_folder(path)
                raise
            else:
                self._path, self._is_claimed = path, True

    def _copy(self, source: Path, name: str) -> None:
        copy_plain(source / name, self._path / name)

    def _restore(self, path: Path, content: bytes | None) -> None:
        if content is None:
            (self._path / path).mkdir(exist_ok=True)
        else:
            (self._path / path).write_bytes(content)

    def _remove_created_folder(self, path: Path) -> None:
        if self._created_folder:
            with contextlib.suppress(OSError):  # It is not empty.
                path.rmdir()

    def _write_log(self) -> None:
        if not self._unlogged:
            return
        path = self._path / LOG
        if self._log_size is None:
            self._log_size = path.stat().st_size if path.exists() else 0
        write_at(path, self._log_size, self._unlogged)
        self._log_size, self._unlogged = None, b""

    def _require_own_directory(self) -> None:
        """Raise `FileNotFoundError` if the directory is gone, or another run has taken its path."""
        if self._saved_spec and (self._path / SPEC).read_bytes() != self._saved_spec:
            raise FileNotFoundError

    def _storage_error(self, error: OSError) -> StorageError:
        name = relative_to_cwd(self._path)
        if isinstance(error, FileNotFoundError):
            return DirectoryLostError(
                f"Can't write to {name}: its files have been deleted, moved or replaced. "
                "Put them back, or begin another episode with reset()."
            )
        advice = "Free some space" if is_disk_fault(error) else "Put that right"
        return StorageError(
            f"Can't write to {name}: {error.strerror or error}. {advice}, and go on."
        )


def _read_copied_files(source: Path) -> dict[Path, bytes | None] | None:
    """Return what a copy of a run takes over, by relative path. A folder's content is None.

    Returns None if that is too much to hold in memory, or changes as it is read.
    """
    try:
        paths = [path for name in _COPIED for path in plain_paths(source / name)]
        if sum(path.stat().st_size for path in paths) > _MAX_HELD_BYTES:
            return None
        return {p.relative_to(source): None if p.is_dir() else p.read_bytes() for p in paths}
    except OSError:
        return None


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
