"""Read a sweep's directory, whether the sweep has ended, is still going or was killed."""

from __future__ import annotations

import functools
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rpent_nb._util import display, files
from rpent_nb.errors import UsageError, unknown_name_message
from rpent_nb.record.result import MARKS
from rpent_nb.session.saved_run import SavedRun
from rpent_nb.sweeps.manifest import Entry, Manifest
from rpent_nb.sweeps.store import Store

if TYPE_CHECKING:
    import pandas as pd

_REPORT = "report.html"


class Sweep(display.RichDisplay):
    """A sweep as it was when it was opened. docs/sweeps.md explains the tables' columns.

    Attributes:
        records: One for each episode that was asked for, whether it has run or not.
    """

    def __init__(self, directory: Path) -> None:
        self.output_dir, self.manifest = directory, Manifest.read(directory)
        self.records = Store(directory).records(self.manifest.entries())
        if not self.records:
            raise UsageError(f"{files.relative_to_cwd(directory)} is damaged: it lists no episode.")

    @property
    def configs(self) -> list[str]:
        """The names of its planner configurations."""
        return list(self.manifest.configs)

    @property
    def complete(self) -> bool:
        """Whether every episode has run, and none ended in an error."""
        return all(record.outcome in ("solved", "failed") for record in self.records)

    @functools.cached_property
    def _episodes(self) -> pd.DataFrame:
        from rpent_nb.sweeps import tables

        return tables.episodes(self.records, self.output_dir)

    def to_dataframe(self) -> pd.DataFrame:
        """A row for each episode."""
        return self._episodes.copy()

    def summary(self, by: str = "suite") -> pd.DataFrame:
        """Success with its Wilson interval, for each `config`, or its every `suite` or `task`."""
        from rpent_nb.sweeps import tables

        return tables.summary(self._episodes, _keys(by))

    def compare(self, a: str, b: str, by: str = "suite") -> pd.DataFrame:
        """Two configurations on the episodes that both have run: by `suite` or `task`, then all."""
        from rpent_nb.sweeps import tables

        return tables.comparison(self._episodes, self._known(a), self._known(b), _keys(by)[1:])

    def to_csv(self, path: str | os.PathLike[str]) -> Path:
        """Write `to_dataframe()`, such that no text becomes a formula in a spreadsheet."""
        from rpent_nb.sweeps import tables

        return _write(path, tables.csv(self._episodes))

    def report(self, path: str | os.PathLike[str] | None = None) -> Path:
        """Write one self-contained HTML page. By default, `report.html` in the sweep."""
        return _write(path or self.output_dir / _REPORT, display.front_end().sweep_report(self))

    def load(self, suite: str, task: int, seed: int, config: str | None = None) -> SavedRun:
        """One episode. `config` is needed only if there are several."""
        if config is None and len(self.configs) > 1:
            raise UsageError(f"Say which config: {', '.join(self.configs)}.")
        entry = Entry(self._known(config or self.configs[0]), suite, task, seed)
        record = next((record for record in self.records if record.entry == entry), None)
        if record is None or record.result is None:
            raise UsageError(f"The sweep has no run of {entry}. See to_dataframe().")
        return SavedRun(record.directory)

    def _known(self, config: str) -> str:
        if config not in self.configs:
            raise UsageError(unknown_name_message("configuration", config, self.configs))
        return config

    def _repr_mimebundle_(self, **_: object) -> dict[str, Any]:
        return display.front_end().to_mimebundle(self)

    def __repr__(self) -> str:
        outcomes: list[str] = [record.outcome for record in self.records]
        words = [f"{outcomes.count('solved')} of {len(outcomes)} solved"]
        for outcome, label in (("error", "in error"), ("not_run", "not run")):
            words += [f"{outcomes.count(outcome)} {label}"] * (outcome in outcomes)
        results = [record.result for record in self.records if record.result]
        if unanswered := sum(result.provider_fault == "no_answer" for result in results):
            words.append(f"{unanswered} never answered")
        words += [mark for mark in MARKS if any(getattr(result, mark) for result in results)]
        return f"<Sweep of {', '.join(self.configs)}: {', '.join(words)}>"


def _keys(by: str) -> list[str]:
    from rpent_nb.sweeps.tables import LEVELS

    if by not in LEVELS:
        raise UsageError(unknown_name_message("grouping", by, LEVELS))
    return LEVELS[by]


def _write(path: str | os.PathLike[str], text: str) -> Path:
    target = Path(os.path.expanduser(path)).absolute()
    try:
        files.write_atomically(target, text.encode(errors="replace"))
    except OSError as error:
        raise UsageError(
            f"Can't write {files.relative_to_cwd(target)}: {error.strerror}."
        ) from error
    return target


def load_sweep(directory: str | os.PathLike[str]) -> Sweep:
    """Open a sweep's directory."""
    return Sweep(Path(os.path.expanduser(directory)).absolute())
