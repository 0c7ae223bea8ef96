"""Read a CSV of `suite,task,instruction`, as an editor or a spreadsheet saves it."""

import contextlib
import csv
import io
import re
from collections.abc import Iterator
from pathlib import Path

from rpent_nb._util import files
from rpent_nb.config.fields.core import MAX_INSTRUCTION_CHARS
from rpent_nb.config.spelling import name_key, unquoted
from rpent_nb.env.robot import Robot, Task
from rpent_nb.errors import UsageError, short_repr

MAX_CSV_BYTES = 2_000_000

_COLUMNS = ("suite", "task", "instruction")
_SEPARATORS = ",;\t|"
_WHOLE_NUMBER = re.compile(r"(\d{1,9})(?:[.,]0*)?")  # A spreadsheet may save 2 as 2.0.


def read_wording(robot: Robot, task: Task, path: Path) -> str:
    """Return a task's instruction in a CSV file.

    Raises:
        UsageError: If the file is malformed, or has no row for the task. Falling back to the
            task's own words would mix two conditions in one score.
    """
    name = files.relative_to_cwd(path)
    if not path.exists():
        raise UsageError(f"No file {name}. --instructions takes task-file, file-name or a CSV.")
    suites: dict[str, str] = {}
    wordings: dict[tuple[str, int], str] = {}
    for line, (suite, number, text) in _rows(files.read_text(path, MAX_CSV_BYTES, name), name):
        where = f"{name}, line {line}"
        if not (index := _WHOLE_NUMBER.fullmatch(number)):
            raise UsageError(f"{where}: the task {short_repr(number)} is no whole number.")
        if not (suite and text):
            raise UsageError(f"{where}: the {'instruction' if suite else 'suite'} is empty.")
        if len(text) > MAX_INSTRUCTION_CHARS:
            raise UsageError(f"{where}: the instruction is over {MAX_INSTRUCTION_CHARS:,} letters.")
        if suite not in suites:
            suites[suite] = suite  # It may be a task file's suite, or another robot's.
            with contextlib.suppress(UsageError):
                suites[suite] = robot.suite(suite)
        if wordings.setdefault((name_key(suites[suite]), int(index[1])), text) != text:
            raise UsageError(f"{where}: {suite} task {index[1]} has another wording further up.")
    if (wording := wordings.get((name_key(task.suite), task.index))) is None:
        listed = short_repr(", ".join(dict.fromkeys(suites.values())), 300)
        raise UsageError(
            f"{name} has no row for {task.suite} task {task.index}. Its suites are {listed}."
        )
    return wording


def _rows(text: str, name: str) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number, and the suite, task and instruction, of each row below the header."""
    lines = io.StringIO(text).readlines()
    above, separator, header = _find_header(lines, name)
    reader = csv.reader(lines[above:], delimiter=separator, skipinitialspace=True, strict=True)
    try:
        for row in reader:
            line, cells = above + reader.line_num, [" ".join(cell.split()) for cell in row]
            if any(cells[len(header) :]):
                raise UsageError(
                    f"{name}, line {line}: it has more cells than the header. Put quotes around "
                    f"an instruction that holds {separator!r}."
                )
            by_column = dict(zip(header, cells, strict=False))
            if any(cells):
                yield line, [unquoted(by_column.get(column, "")) for column in _COLUMNS]
    except csv.Error as error:
        raise UsageError(f"{name}, line {above + reader.line_num}: {error}.") from None


def _find_header(lines: list[str], name: str) -> tuple[int, str, list[str]]:
    """Return how many lines the header ends after, its separator, and its columns' names."""
    for number, line in enumerate(lines, 1):
        for separator in _SEPARATORS:
            cells = line.rstrip().rstrip(separator).split(separator)
            columns = [name_key(cell) for cell in cells]
            if all(columns.count(column) == 1 for column in _COLUMNS):
                return number, separator, columns
    raise UsageError(f"{name} needs a header with the columns {', '.join(_COLUMNS)}.")
