"""`rp.runs`, and the `RunList` that it returns."""

from __future__ import annotations

import collections
import dataclasses
import os
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, SupportsIndex, overload

from rpent_nb._util import display, files
from rpent_nb._util.sanitize import printable, replace_surrogates
from rpent_nb.env import ground_truth
from rpent_nb.errors import UsageError, format_error, pluralize, short_repr, unknown_name_message
from rpent_nb.run_list.entry import ListedRun
from rpent_nb.run_list.examiner import Examiner, checked
from rpent_nb.run_list.reading import read_again, read_folder
from rpent_nb.run_list.search import matching
from rpent_nb.session.output_location import RUNS

if TYPE_CHECKING:
    import pandas as pd

SHOWN_ROWS = 20
"""How many entries a `repr` or the terminal shows by default."""

_MOST_INTEGER = 2**63 - 1  # The largest that a DataFrame's column holds.


class NoSuchEntryError(UsageError, IndexError):
    """A list of runs has no entry with some number."""


class RunList(Sequence[ListedRun], display.LiveDisplay):
    """The runs and sweeps under a folder, newest first, as `rp.runs` returns them.

    It is a snapshot. Index it by number, by slice or by an entry's name. In a notebook it displays
    as a browser.

    Attributes:
        folder: The folder that was listed.
        query: What the entries were searched for, or an empty string.
    """

    def __init__(self, folder: Path, entries: Sequence[ListedRun], query: str = "") -> None:
        self.folder, self.query = folder, query
        self._entries = list(entries)

    @overload
    def __getitem__(self, index: int | str) -> ListedRun: ...
    @overload
    def __getitem__(self, index: slice) -> RunList: ...
    def __getitem__(self, index: int | str | slice) -> ListedRun | RunList:
        if isinstance(index, slice):
            return RunList(self.folder, self._entries[index], self.query)
        if not isinstance(index, SupportsIndex):
            by_name = {entry.name: entry for entry in self._entries}
            if not isinstance(index, str) or index.rstrip("/") not in by_name:
                raise UsageError(printable(unknown_name_message("run", index, by_name)))
            return by_name[index.rstrip("/")]
        if not -len(self) <= int(index) < len(self):
            valid = f" Choose from 0-{len(self) - 1}." if self._entries else ""
            raise NoSuchEntryError(f"No entry {index} among {self.heading}.{valid}")
        return self._entries[index]

    def __iter__(self) -> Iterator[ListedRun]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    @property
    def heading(self) -> str:
        """What was found, such as "2 runs and 1 sweep in runs"."""
        kinds = collections.Counter[str](entry.kind for entry in self._entries)
        counts = " and ".join(pluralize(kinds[kind], kind) for kind in ("run", "sweep"))
        searched = f", matching {short_repr(self.query)}" if self.query else ""
        return printable(f"{counts} in {files.relative_to_cwd(self.folder)}{searched}")

    def search(self, query: str) -> RunList:
        """Return the entries that have every word of a query, as the browser's search box does.

        Args:
            query: Such as `failed milk -flash`. A word may be the start of one in an entry's name,
                date, task, instruction, model, outcome, verdict or cause, in any letter case. A
                minus leaves out the entries that have it. Double quotes make a phrase, and
                `task 2`, `seed 0` and `not solved` need none.

        Returns:
            A new list.

        Raises:
            UsageError: If the query is not text.
        """
        if not isinstance(query, str):
            raise UsageError(f"search takes some text, not {short_repr(query)}.")
        return RunList(self.folder, matching(self._entries, query), f"{self.query} {query}".strip())

    def diagnose(self) -> Self:
        """Work out each cause that is `undiagnosed`, and parse every run's files for damage.

        It loads each of their scenes once. The causes are remembered in the user's cache, and no
        directory changes. A warning says if any could not be worked out.

        Returns:
            This list.
        """
        ground_truth.note_read("asked for a diagnosis")
        self._entries = [checked(entry) for entry in self._entries]
        lacking = [index for index, entry in enumerate(self._entries) if entry._missing_causes]
        examiner, problems = Examiner(), []
        try:
            for index in sorted(lacking, key=lambda index: self._entries[index].episode):
                entry = self._entries[index]
                for directory, key in entry._missing_causes:
                    try:
                        known = examiner.diagnose(directory, key)
                    except Exception as error:  # A robot's plug-in may raise anything as it loads.
                        problems.append(
                            f"{files.relative_to_cwd(directory)}: {format_error(error)}"
                        )
                    else:
                        self._entries[index] = entry._with_cause(known.cause, known.summary)
                if entry.kind == "sweep":
                    self._entries[index] = read_again(entry)
        finally:
            examiner.free_scene()
        if problems:
            count = pluralize(len(problems), "run")
            message = f"{count} could not be diagnosed. The first is {problems[0]}"
            warnings.warn(printable(message), stacklevel=2)
        return self

    def to_dataframe(self) -> pd.DataFrame:
        """Return a new table with a row for each entry, and a column for each of its attributes.

        It loads no scene, so call `diagnose` first if any cause is `undiagnosed`.
        """
        import pandas as pd

        names = [field.name for field in dataclasses.fields(ListedRun) if field.name[0] != "_"]
        types = dict.fromkeys(("task", "seed", "episodes", "solved"), "Int64") | {
            "cost_usd": "float"
        }
        columns = {
            name: pd.Series(
                [_table_value(getattr(entry, name)) for entry in self._entries],
                dtype=types.get(name),
            )
            for name in names
        }
        return pd.DataFrame(columns)

    def to_csv(self, path: str | os.PathLike[str]) -> Path:
        """Write `to_dataframe()` as CSV, escaping text that a spreadsheet would take for a formula.

        Args:
            path: The file to write or replace.

        Returns:
            The file's absolute path.

        Raises:
            UsageError: If the file can't be written.
        """
        from rpent_nb.sweeps import tables
        from rpent_nb.sweeps.results import _write

        frame = self.to_dataframe()
        return _write(path, tables.csv(frame.astype({"modified": str})))

    def table(self, limit: int = SHOWN_ROWS) -> str:
        """Return the first `limit` entries as lines of text, numbered, under their headings."""
        rows = [
            {"#": str(n), **checked(one).cells()} for n, one in enumerate(self._entries[:limit])
        ]
        lines = [list(rows[0]), *(list(row.values()) for row in rows)] if rows else []
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        text = ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]
        if more := len(self._entries[limit:]):
            text.append(f"... and {more} more")
        return "\n".join(text)

    def __repr__(self) -> str:
        return f"<{self.heading}>\n{self.table()}".rstrip()


def runs(folder: str | os.PathLike[str] = RUNS) -> RunList:
    """List the runs and sweeps under a folder, at any depth, newest first.

    A sweep is one entry. Hidden folders are not searched. It loads no scene, and writes nothing.

    Args:
        folder: Where to look.

    Returns:
        A sequence of entries: `rp.runs()[0].open()` opens the newest. It has `search` and
        `to_dataframe`, and displays as a browser. It is empty if `runs/` does not exist yet.

    Raises:
        UsageError: If another folder is given that does not exist.
    """
    if not isinstance(folder, str | os.PathLike):
        raise UsageError(f"Give a folder's path, not {short_repr(folder)}.")
    root = Path(os.path.expanduser(folder)).absolute()
    if not os.path.isdir(root) and (root != Path(RUNS).absolute() or os.path.lexists(root)):
        raise UsageError(f"No folder {printable(files.relative_to_cwd(root))}.")
    return RunList(root, read_folder(root))


def _table_value(value: Any) -> Any:
    if isinstance(value, int) and abs(value) > _MOST_INTEGER:
        return None
    return replace_surrogates(str(value)) if isinstance(value, str | Path) else value
