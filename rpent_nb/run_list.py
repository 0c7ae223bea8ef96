"""`rp.runs`, which lists the runs and sweeps under a folder."""

from __future__ import annotations

import contextlib
import dataclasses
import datetime
import io
import math
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, overload

from rpent_nb._util import display, files
from rpent_nb._util.sanitize import printable, replace_surrogates
from rpent_nb.errors import UsageError, pluralize
from rpent_nb.record.result import MARKS
from rpent_nb.record.writer import ATTEMPT, FRAMES, IMAGES, RESULT, SCRATCH, SWEEP, TRACE, WORKSPACE
from rpent_nb.session.output_location import EPISODES, RUNS
from rpent_nb.session.saved_run import SavedRun
from rpent_nb.sweeps.manifest import Manifest
from rpent_nb.sweeps.results import Sweep, load_sweep
from rpent_nb.sweeps.store import FINISHED, LOCK, TABLE

if TYPE_CHECKING:
    import pandas as pd

Kind = Literal["run", "sweep"]

_REPR_ROWS = 20  # The most entries that a `repr` shows.
_MAX_TABLE_BYTES = 2**30
# The folders that belong to a run or a sweep. Its other folders may hold further runs.
_OWN_FOLDERS = {"run": {FRAMES, IMAGES, SCRATCH, WORKSPACE}, "sweep": {EPISODES}}


@dataclasses.dataclass(frozen=True, repr=False)
class ListedRun:
    """A run or a sweep that `rp.runs` found. What does not apply, or can't be read, is None.

    Attributes:
        name: Its path within the folder that was listed.
        kind: `run` or `sweep`.
        modified: When its result was last written, in local time.
        verdict: A run's `Result.headline`, a sweep's counts and marks, or `damaged`.
        directory: Its absolute path.
        robot: The robot's name.
        suite: A run's suite, or a sweep's suites.
        task: A run's task number, or that of the run that a sweep of rollouts forks.
        seed: Likewise, the seed.
        instruction: Likewise, the task in natural language.
        planner: The planner of a run's latest run, or a sweep's planners.
        model: Likewise, the model or models.
        episodes: 1 for a run. For a sweep, how many episodes were asked for.
        solved: How many of those are solved.
        cost_usd: The dollars spent, a sweep's retries included. None if a price is unknown.
        damage: Why it can't be read, if it can't.
    """

    name: str
    kind: Kind
    modified: datetime.datetime
    verdict: str
    directory: Path
    robot: str | None = None
    suite: str | None = None
    task: int | None = None
    seed: int | None = None
    instruction: str | None = None
    planner: str | None = None
    model: str | None = None
    episodes: int | None = None
    solved: int | None = None
    cost_usd: float | None = None
    damage: str | None = None

    def open(self) -> SavedRun | Sweep:
        """Open it, as `rp.load` or `rp.load_sweep` does.

        Raises:
            UsageError: If it is damaged, or has gone.
        """
        return load_sweep(self.directory) if self.kind == "sweep" else SavedRun(self.directory)

    def cells(self) -> dict[str, str]:
        """Return its row in a displayed table: one line of text for each heading."""
        episode = self.suite or ""
        if self.task is not None:
            episode += f" task {self.task} seed {self.seed}"
        cells = {
            "Name": self.name,
            "Kind": self.kind,
            "Modified": f"{self.modified:%Y-%m-%d %H:%M}",
            "Task": episode,
            "Planner": self.model or self.planner or "",
            "Verdict": f"damaged: {self.damage}" if self.damage else self.verdict,
        }
        return {heading: printable(text) for heading, text in cells.items()}

    def __repr__(self) -> str:
        cells = self.cells()
        return f"<{self.kind.capitalize()} {cells['Name']}: {cells['Verdict']}>"


class RunList(Sequence[ListedRun], display.RichDisplay):
    """The runs and sweeps under a folder, newest first, as `rp.runs` returns them.

    Attributes:
        folder: The folder that was listed.
    """

    def __init__(self, folder: Path, entries: Sequence[ListedRun]) -> None:
        self.folder = folder
        self._entries = list(entries)

    @overload
    def __getitem__(self, index: int) -> ListedRun: ...
    @overload
    def __getitem__(self, index: slice) -> RunList: ...
    def __getitem__(self, index: int | slice) -> ListedRun | RunList:
        if isinstance(index, slice):
            return RunList(self.folder, self._entries[index])
        return self._entries[index]

    def __len__(self) -> int:
        return len(self._entries)

    @property
    def heading(self) -> str:
        """What was found, such as "2 runs and 1 sweep in runs"."""
        kinds = [entry.kind for entry in self._entries]
        counts = " and ".join(pluralize(kinds.count(kind), kind) for kind in ("run", "sweep"))
        return f"{counts} in {printable(files.relative_to_cwd(self.folder))}"

    def to_dataframe(self) -> pd.DataFrame:
        """Return a table with a row for each entry, and a column for each of its attributes."""
        import pandas as pd

        columns = [field.name for field in dataclasses.fields(ListedRun)]
        rows = [[_table_value(getattr(entry, name)) for name in columns] for entry in self._entries]
        integers = dict.fromkeys(("task", "seed", "episodes", "solved"), "Int64")
        return pd.DataFrame(rows, columns=columns).astype({**integers, "cost_usd": float})

    def __repr__(self) -> str:
        shown = enumerate(self._entries[:_REPR_ROWS])
        rows = [[str(index), *entry.cells().values()] for index, entry in shown]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        if more := len(self._entries[_REPR_ROWS:]):
            lines.append(f"... and {more} more")
        return "\n".join([f"<{self.heading}>", *lines])


def runs(folder: str | os.PathLike[str] = RUNS) -> RunList:
    """List the runs and sweeps under a folder, at any depth, newest first.

    A sweep is one entry. One whose `result.json` or `sweep.json` can't be read is listed as
    damaged. Hidden folders are not searched.

    Args:
        folder: Where to look.

    Returns:
        A sequence of entries: `rp.runs()[0].open()` opens the newest. It has `to_dataframe()`, and
        displays as a table. It is empty if `runs/` does not exist yet.

    Raises:
        UsageError: If another folder is given that does not exist.
    """
    root = Path(os.path.expanduser(folder)).absolute()
    if not os.path.isdir(root) and (root != Path(RUNS).absolute() or os.path.lexists(root)):
        raise UsageError(f"No folder {printable(files.relative_to_cwd(root))}.")
    entries = [_read_entry(root, directory, kind) for directory, kind in _find(root)]
    # A timestamp, unlike a local time, still increases when the clocks go back.
    entries.sort(key=lambda entry: (entry.modified.timestamp(), entry.name), reverse=True)
    return RunList(root, entries)


def _find(root: Path) -> Iterator[tuple[Path, Kind]]:
    """Yield each run or sweep once, by a path without links if it has one."""
    seen = set()
    folders, links = [root], list[Path]()
    while folders or links:
        folder = (folders or links).pop()
        if (real := os.path.realpath(folder)) in seen:
            continue
        seen.add(real)
        try:
            children = {child.name: child for child in os.scandir(folder)}
        except OSError:  # Gone meanwhile, or another user's.
            continue
        kind: Kind | None = None
        if SWEEP in children or children.keys() >= {LOCK, EPISODES}:
            kind = "sweep"
        elif children.keys() & {RESULT, ATTEMPT, TRACE}:
            kind = "run"
        if kind:
            yield folder, kind
        own = _OWN_FOLDERS[kind] if kind else set()
        for name, child in children.items():
            with contextlib.suppress(OSError):
                if child.is_dir() and name not in own and not name.startswith("."):
                    (links if child.is_symlink() else folders).append(folder / name)


def _read_entry(root: Path, directory: Path, kind: Kind) -> ListedRun:
    try:
        fields = _sweep_fields(directory) if kind == "sweep" else _run_fields(directory)
    except (UsageError, OSError) as error:
        fields = {"verdict": "damaged", "damage": str(error)}
    names = (SWEEP, TABLE) if kind == "sweep" else (RESULT, ATTEMPT)
    written = max(_modified(directory / name) for name in names) or _modified(directory)
    return ListedRun(
        name=root.name if directory == root else directory.relative_to(root).as_posix(),
        kind=kind,
        modified=datetime.datetime.fromtimestamp(written),
        directory=directory,
        **fields,
    )


def _run_fields(directory: Path) -> dict[str, Any]:
    result = SavedRun(directory).result
    return {
        **result.model_dump(include={"robot", "suite", "task", "seed", "instruction"}),
        "verdict": result.headline,
        "planner": result.planner and result.planner.name,
        "model": result.planner and result.planner.model,
        "episodes": 1,
        "solved": int(bool(result.environment_success)),
        "cost_usd": result.total_cost,
    }


def _sweep_fields(directory: Path) -> dict[str, Any]:
    from rpent_nb.sweeps import formatting

    manifest = Manifest.read(directory)
    frame = _saved_table(directory, len(manifest.entries()))
    if frame is None:
        frame = Sweep(directory).to_dataframe()
    counted = frame[frame.outcome.isin([*FINISHED, "error"])]
    cost = counted.cost_usd.sum(skipna=False) + frame.retry_cost_usd.sum(skipna=False)
    verdict = formatting.verdict(frame)
    source = manifest.rollouts and manifest.rollouts.source
    return {
        "verdict": f"rollouts of one episode: {verdict}" if source else verdict,
        **(source.model_dump(include={"task", "seed", "instruction"}) if source else {}),
        "robot": manifest.robot,
        **{
            name: ", ".join(map(str, frame[name].dropna().unique())) or None
            for name in ("suite", "planner", "model")
        },
        "episodes": len(frame),
        "solved": int((frame.outcome == "solved").sum()),
        "cost_usd": None if math.isnan(cost) else float(cost),
    }


def _saved_table(directory: Path, episodes: int) -> pd.DataFrame | None:
    """Read a sweep's `results.csv`, or return None if it is missing, out of date or not whole."""
    import pandas as pd

    # A command writes `sweep.json` when it starts, and the table when it ends.
    if _modified(directory / TABLE) < _modified(directory / SWEEP):
        return None
    types = {
        **dict.fromkeys(("suite", "planner", "model", "outcome"), str),
        **dict.fromkeys(("cost_usd", "retry_cost_usd"), float),
        **dict.fromkeys(MARKS, bool),
    }
    try:
        text = files.read_text(directory / TABLE, _MAX_TABLE_BYTES)
        frame = pd.read_csv(io.StringIO(text), usecols=list(types), dtype=types)
    except ValueError:
        return None
    return frame if len(frame) == episodes and text.endswith("\n") else None


def _modified(path: Path) -> float:
    """Return when a file was last written, or 0 if it is missing."""
    try:
        return path.stat().st_mtime
    except OSError:
        return 0.0


def _table_value(value: Any) -> Any:
    return replace_surrogates(str(value)) if isinstance(value, str | Path) else value
