"""Read a run's result and check its files: at a glance for every run, and in full for a few.

The glance works on strings and file descriptors, because `pathlib` alone would double its time.
"""

import contextlib
import os
import stat
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import pydantic_core
from pydantic import BaseModel, Field

from rpent_nb._util.files import relative_to_cwd
from rpent_nb.errors import SimulatorError, UsageError, format_error
from rpent_nb.record.call_tree import CallTree
from rpent_nb.record.migration import V1RunFiles
from rpent_nb.record.result import SCHEMA_VERSION, Result, StorageInfo
from rpent_nb.record.run_files import Line, damage_error, read_stored_result
from rpent_nb.record.run_record import RunRecord
from rpent_nb.record.transcript import Message
from rpent_nb.record.writer import (
    ACTIONS,
    FRAMES,
    LOG,
    NPY_HEADER_BYTES,
    RESULT,
    ROW_TYPE,
    SPEC,
    STATES,
    TOOLS,
    TRACE,
    TRANSCRIPT,
    V1_TRANSCRIPT,
)
from rpent_nb.session.saved_run import SavedRun

_MOST_SMALL_BYTES = 2**24  # A larger result is left to the ordinary reader, which has a limit.
_NPY_START = b"\x93NUMPY"
_OPEN_FLAGS = os.O_RDONLY | os.O_NONBLOCK  # Or a named pipe in a file's place would never open.


class _Unread(BaseModel, frozen=True):
    """Any JSON object, read as an empty one. A run's options are most of its result's bytes."""


class _BriefRunRecord(RunRecord, frozen=True):
    options: _Unread = Field(default_factory=_Unread)  # type: ignore[assignment]


class _BriefResult(Result, frozen=True):
    """A result of the current format, straight from its bytes, without options or `output_dir`."""

    schema_version: int = Field(ge=SCHEMA_VERSION, le=SCHEMA_VERSION, strict=True)
    options: _Unread = Field(default_factory=_Unread)  # type: ignore[assignment]
    runs: list[_BriefRunRecord] = Field(default_factory=list)  # type: ignore[assignment]
    output_dir: Path = Field(default=Path(), exclude=True)


class _V1ResultOnly(V1RunFiles):
    """Migrates a version 1 result without its trace and transcript. That is right for one run."""

    def tree(self, images_of: Callable[[Line], Mapping[str, Any]]) -> CallTree:
        return CallTree(StorageInfo(branch=self._stored.storage.branch))

    def messages(self) -> tuple[list[Message], bool]:
        return [], True


class Glance(NamedTuple):
    """What a quick look at a run directory finds.

    Attributes:
        result: Its result, or None if that can't be read. It may lack options and `output_dir`.
        written_ns: When `result.json` was written, in nanoseconds since 1970. 0 if it is missing.
        looks_whole: Whether nothing suggests damage. If something does, ask `find_damage`.
    """

    result: Result | None
    written_ns: int
    looks_whole: bool


def glance(directory: str) -> Glance:
    """Read a run's result, and look at the length, the date and the last byte of its other files.

    The result is written last, so a file that is newer has been changed since, and is parsed.
    """
    written_ns = 0
    try:
        try:
            content, written_ns = read_small_file(f"{directory}/{RESULT}")
            result: Result = _BriefResult.model_validate_json(content)
        except (OSError, ValueError):
            result = _read_any_version(Path(directory))
    except Exception:  # Whatever is wrong, `find_damage` says it.
        return Glance(None, written_ns, looks_whole=False)
    return _glance_at(directory, result, written_ns)


def read_small_file(path: str) -> tuple[bytes, int]:
    """Return a file's bytes, cut if they are very many, and when it was written, in nanoseconds."""
    file = os.open(path, _OPEN_FLAGS)
    try:
        status = os.fstat(file)
        return os.read(file, min(status.st_size, _MOST_SMALL_BYTES)), status.st_mtime_ns
    finally:
        os.close(file)


def find_damage(directory: Path) -> str | None:
    """Parse every file of a run, and say what is wrong with the first that is damaged, if any."""
    if damage := find_non_file(directory):
        return damage
    try:
        saved = SavedRun(directory)
        if not saved.began:
            return None
        files, result = saved._files, saved.result
        if not _keeps_frames(result):  # Images would need the robot's plug-in, which may be absent.
            saved.tree = files.tree(lambda _: {})
        _ = saved.row_edits, saved.actions, saved.tools, saved.spec
        saved._state(saved.last_row)
        if not files.messages()[1]:
            raise damage_error(directory / files.transcript_name, "it is cut short.")
        if result.task_file and not (directory / result.task_file).stat().st_size:
            raise damage_error(directory / result.task_file, "it is empty.")
        if _keeps_frames(result):
            with contextlib.suppress(SimulatorError):  # The cameras failed then, as it records.
                saved.frame(saved.last_row, 1).render(result.storage.cameras[0])
    except UsageError as error:
        return str(error)
    except OSError as error:
        return f"Can't read {relative_to_cwd(Path(error.filename or directory))}: {error.strerror}."
    except Exception as error:  # One odd directory must not hide all the others.
        return f"{relative_to_cwd(directory)} is damaged: {format_error(error)}"
    return None


def find_non_file(directory: Path) -> str | None:
    """Say which of a run's files is no file, if any. Reading a named pipe would never end."""
    if not os.path.isdir(directory):
        return None
    for name in (RESULT, TRACE, TRANSCRIPT, V1_TRANSCRIPT, TOOLS, SPEC, STATES, ACTIONS):
        if os.path.lexists(path := directory / name) and not os.path.isfile(path):
            return str(damage_error(path, "it is not a file."))
    return None


def _read_any_version(directory: Path) -> Result:
    """Return a result as `rp.load` would."""
    stored = read_stored_result(directory)
    if stored.schema_version != 1:
        return stored
    result = _V1ResultOnly(stored).result()
    # Only the log says how many runs there were.
    is_right = len(result.runs) <= 1 and os.path.exists(directory / LOG)
    return result if is_right else V1RunFiles(stored).result()


def _keeps_frames(result: Result) -> bool:
    return "redrawable" not in result.storage.capabilities and bool(result.storage.cameras)


def _glance_at(directory: str, result: Result, written_ns: int) -> Glance:
    try:
        is_whole = not result.storage.state_size or (
            _numbers_look_whole(directory, result, written_ns)
            and _texts_look_whole(directory, result, written_ns)
        )
    except (OSError, ValueError):
        is_whole = False
    return Glance(result, written_ns, is_whole)


def _numbers_look_whole(directory: str, result: Result, written_ns: int) -> bool:
    storage = result.storage
    action_bytes = storage.action_size * ROW_TYPE.itemsize
    row_bytes = action_bytes + storage.state_size * ROW_TYPE.itemsize
    states, actions = os.stat(f"{directory}/{STATES}"), os.stat(f"{directory}/{ACTIONS}")
    if row_bytes <= 0 or states.st_size < (result.steps + 1) * row_bytes:
        return False
    if actions.st_size < NPY_HEADER_BYTES + (storage.settling_steps + result.steps) * action_bytes:
        return False
    if states.st_size % row_bytes or not stat.S_ISREG(states.st_mode):
        return False
    if states.st_mtime_ns > written_ns and len(storage.branches) > 1:
        return False  # Only the trace says how many states the other branches have.
    if actions.st_mtime_ns > written_ns:
        with open(f"{directory}/{ACTIONS}", "rb") as file:
            if file.read(len(_NPY_START)) != _NPY_START:
                return False
    return not _keeps_frames(result) or os.stat(f"{directory}/{FRAMES}").st_mtime_ns <= written_ns


def _texts_look_whole(directory: str, result: Result, written_ns: int) -> bool:
    storage = result.storage
    counts: dict[str, int | None]  # How many lines each file has. None is for a JSON document.
    if result.schema_version == 1:
        counts = {TRACE: max(storage.last_calls, default=-1) + 1}
        if result.planner:
            counts[V1_TRANSCRIPT] = None
    else:
        counts = {name: storage.lines.get(name, 0) for name in (TRACE, TRANSCRIPT, TOOLS)}
        counts[SPEC] = None
    if result.task_file and not os.stat(f"{directory}/{result.task_file}").st_size:
        return False
    for name, count in counts.items():
        if count != 0 and not _text_looks_whole(f"{directory}/{name}", count, written_ns):
            return False
    return True


def _text_looks_whole(path: str, count: int | None, written_ns: int) -> bool:
    """Raises `ValueError` if the file has been changed, and no longer parses."""
    file = os.open(path, _OPEN_FLAGS)
    try:
        status = os.fstat(file)
        if status.st_mtime_ns <= written_ns:
            return status.st_size > 0 and os.pread(file, 1, status.st_size - 1) == b"\n"
        content = os.read(file, status.st_size)
    finally:
        os.close(file)
    lines = [content] if count is None else content.splitlines()[:count]
    return len(lines) == (count or 1) and all(map(pydantic_core.from_json, lines))
