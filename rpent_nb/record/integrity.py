"""A quick check that a run directory's files are whole, which parses none of them."""

import os
from pathlib import Path

from rpent_nb._util.files import relative_to_cwd
from rpent_nb.errors import UsageError
from rpent_nb.record.result import Result
from rpent_nb.record.writer import (
    ACTIONS,
    NPY_HEADER_BYTES,
    ROW_TYPE,
    SPEC,
    STATES,
    TOOLS,
    TRACE,
    TRANSCRIPT,
    V1_TRANSCRIPT,
)


def require_whole(directory: Path, result: Result) -> None:
    """Check that the files of a run that has ended are there, and as long as its result says.

    It takes about as long as reading the result. Bytes that were changed in place are not noticed.

    Raises:
        UsageError: If a file is missing, unreadable or cut short. The message names it.
    """
    storage = result.storage
    if not storage.state_size:  # The scene never loaded, so nothing else was written.
        return
    action_bytes = storage.action_size * ROW_TYPE.itemsize
    row_bytes = action_bytes + storage.state_size * ROW_TYPE.itemsize
    actions = storage.settling_steps + result.steps
    try:
        size = os.stat(directory / STATES).st_size
        if size < (result.steps + 1) * row_bytes or size % row_bytes:
            raise _cut_short(directory / STATES)
        if os.stat(directory / ACTIONS).st_size < NPY_HEADER_BYTES + actions * action_bytes:
            raise _cut_short(directory / ACTIONS)
        if result.schema_version == 1:
            # It does not count lines, but calls are numbered from 0, and each has one.
            _require_lines(directory / TRACE, max(storage.last_calls, default=-1) + 1)
            if result.planner:
                _require_ending(directory / V1_TRANSCRIPT, b"]}")
        else:
            for name in (TRACE, TRANSCRIPT, TOOLS):
                _require_lines(directory / name, storage.lines.get(name, 0))
            _require_ending(directory / SPEC, b"}")
        if result.task_file and not os.stat(directory / result.task_file).st_size:
            raise _cut_short(directory / result.task_file)
    except FileNotFoundError as error:
        raise UsageError(f"{relative_to_cwd(Path(error.filename))} is missing.") from None
    except OSError as error:
        name = relative_to_cwd(Path(error.filename or directory))
        raise UsageError(f"Can't read {name}: {error.strerror}.") from None


def _require_lines(path: Path, count: int) -> None:
    if count and path.read_bytes().count(b"\n") < count:
        raise _cut_short(path)


def _require_ending(path: Path, ending: bytes) -> None:
    if not path.read_bytes().rstrip().endswith(ending):
        raise _cut_short(path)


def _cut_short(path: Path) -> UsageError:
    return UsageError(f"{relative_to_cwd(path)} is cut short.")
