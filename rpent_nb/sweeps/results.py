"""Read a sweep's directory, whether the sweep has ended, is still going or was killed."""

from __future__ import annotations

import dataclasses
import functools
import os
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from rpent_nb._util import display, files
from rpent_nb._util.sanitize import printable
from rpent_nb.config.spelling import find_name
from rpent_nb.env.task_lookup import canonical_suite
from rpent_nb.errors import UsageError, pluralize, unknown_name_message
from rpent_nb.export.training_set import TrainingSet, export_training_set
from rpent_nb.record.result import MARKS
from rpent_nb.session.saved_run import SavedRun
from rpent_nb.sweeps.analysis.calls import count_shared
from rpent_nb.sweeps.analysis.episodes import EpisodeAnalysis, EpisodeComparison, diagnose_missing
from rpent_nb.sweeps.manifest import Entry, Manifest
from rpent_nb.sweeps.store import FINISHED, OUTCOME_LABELS, Record, Store
from rpent_nb.sweeps.vary import series

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

ATTEMPT = "attempt"
"""The grouping of an exploration's results by attempt."""
_REPORT = "report.html"
_MOST_NAMED = 10  # The most damaged episodes that a message names.


class Sweep(display.RichDisplay):
    """The results of a sweep, as returned by `rp.sweep` and `rp.load_sweep`.

    It is a snapshot: load it again to see episodes that have ended since. In a notebook it displays
    as a grid of episodes. docs/sweeps.md explains the columns of its tables.

    Args:
        directory: The sweep's directory.

    Attributes:
        output_dir: The sweep's directory.
        manifest: The robot, and each configuration's options and episodes.
        records: One for each episode that was asked for, whether it has run or not.

    Raises:
        UsageError: If the directory is not a sweep's, or is damaged.
    """

    def __new__(cls, directory: Path | None = None) -> Sweep:
        """Choose the subclass `Rollouts` for their directory, however that is opened."""
        from rpent_nb.sweeps.rollouts.results import Rollouts

        is_rollouts = cls is Sweep and directory and Manifest.read(directory).rollouts
        return super().__new__(Rollouts if is_rollouts else cls)

    def __init__(self, directory: Path) -> None:
        self.output_dir = directory
        self.manifest = Manifest.read(directory)
        self.records = Store(directory).records(self.manifest.entries())
        if not self.records:
            raise UsageError(f"{files.relative_to_cwd(directory)} is damaged: it lists no episode.")

    @property
    def configs(self) -> list[str]:
        """The names of the sweep's planner configurations."""
        return list(self.manifest.configs)

    @property
    def varied(self) -> dict[str, list[Any]]:
        """The values of each option or perturbation that was varied, by its name."""
        return series.varied_values(self.manifest)

    @property
    def explored(self) -> bool:
        """Whether any configuration had several attempts at an episode, with `explore`."""
        return any(config.options.get("explore") for config in self.manifest.configs.values())

    @property
    def complete(self) -> bool:
        """Whether every episode has run, and none ended in an error or is damaged."""
        return all(record.outcome in FINISHED for record in self.records)

    @property
    def damaged(self) -> list[Record]:
        """The records of the episodes whose files are missing, cut short or unreadable."""
        return [record for record in self.records if record.damage]

    @functools.cached_property
    def analyses(self) -> list[EpisodeAnalysis]:
        """For each of `records`, its diagnosis and its tool errors, which are read on first use."""
        return [EpisodeAnalysis(record) for record in self.records]

    @functools.cached_property
    def _episodes(self) -> pd.DataFrame:
        from rpent_nb.sweeps import tables

        return tables.episodes(self.records, self.output_dir)

    def to_dataframe(self) -> pd.DataFrame:
        """Return a new table with a row for each episode, whether it has run or not.

        It loads no scene. A failed episode that was saved without a diagnosis has no `cause` until
        `diagnose` is called.

        Returns:
            The columns begin with `config`, each varied name, `suite`, `task`, `seed` and
            `outcome`, which is `solved`, `failed`, `error`, `unknown`, `damaged` or `not_run`.
            Others give the marks, `conditions`, steps, time, tokens and cost, and `damage` says
            what is wrong with a damaged episode.
            The last are `cause`, `false_claim`, `goal_fraction`, `tool_errors`, `failing_call` and
            `diagnosis`, which is a sentence. Only a `failed` episode has a cause.
        """
        from rpent_nb.sweeps.analysis import failure_tables

        return self._with_varied(self._episodes.join(failure_tables.findings(self.analyses)))

    def _with_varied(self, table: pd.DataFrame) -> pd.DataFrame:
        from rpent_nb.sweeps.vary.tables import with_varied

        return with_varied(table, self.manifest)

    def diagnose(self) -> Self:
        """Work out the diagnosis of each failed episode that was saved without one.

        It loads each of their tasks' scenes once. The diagnoses are kept in this object, and the
        directory does not change. A warning says if any could not be worked out.

        Returns:
            This sweep.
        """
        _diagnose(self.analyses)
        return self

    def failures(self, by: str = "config") -> pd.DataFrame:
        """Count the causes of failure, false claims and tool errors. It calls `diagnose` first.

        Args:
            by: `config` for a row for each configuration, or `suite` or `task` to split it further.

        Returns:
            A table in which `failed` is the sum of a column for each cause, and of `undiagnosed`.
            Episodes that ended in an error, are damaged or have no verdict are in none of these.
            `claims` counts the solved and failed episodes whose planner said `success`,
            `false_claims` the failed ones among them, and `false_claim_rate` is their ratio.
            `tool_errors` counts calls, in all the episodes that have run.

        Raises:
            UsageError: If `by` is none of these.
        """
        from rpent_nb.sweeps.analysis import failure_tables

        keys = _group_columns(by)
        _diagnose(self.analyses)
        return failure_tables.failures(self.analyses, keys)

    def calls(self) -> pd.DataFrame:
        """Return a new table with a row for each call of each episode. It loads no scene.

        Damaged episodes are left out, and so, with a warning, is one whose trace can't be read.

        Returns:
            The episode's `config`, varied values, `suite`, `task`, `seed` and `outcome`; the call's
            number `n`; the columns of `Trace.to_dataframe`; `tool_error`, whether it counts as one;
            `ok`, if the tool reported that; and `went_wrong`, whether the episode's diagnosis names
            it. A call that Claude Code or Codex refused by itself is not in the trace, and has no
            `n`.
        """
        from rpent_nb.sweeps.analysis import failure_tables

        table, problems = failure_tables.calls(self.analyses)
        if problems:
            count = pluralize(len(problems), "episode")
            warnings.warn(f"The calls of {count} are left out. {problems[0]}", stacklevel=2)
        return self._with_varied(table)

    def attempts(self) -> pd.DataFrame:
        """Return a new table with a row for each attempt of each episode's exploration.

        Returns:
            The episode's `config`, varied values, `suite`, `task` and `seed`, and the columns of
            `Exploration.to_dataframe`. A run that was retried after an error has no row.
        """
        from rpent_nb.sweeps.learning import tables

        table = tables.attempts(self.records)
        return table if table.empty else self._with_varied(table)

    def tool_errors(self) -> pd.DataFrame:
        """Count the calls that gave an error in place of a result, the most frequent kind first.

        Such a call named an unknown or disabled tool, had bad arguments, or raised. A tool that ran
        and reported `ok: false` made no tool error.

        Returns:
            A row for each `config`, `tool` and `message`, with how many `calls` gave it, in how
            many `episodes`. Messages that differ only in their numbers share the row of the first.
        """
        from rpent_nb.sweeps.analysis import failure_tables

        return failure_tables.tool_errors(self.analyses)

    def summary(self, by: str = "suite") -> pd.DataFrame:
        """Return success rates, with their 95% Wilson intervals.

        Args:
            by: `config` for a row for each configuration, or `suite` or `task` to split it further.
                Or an option or a perturbation, such as `depth_noise_m`, that was varied or in which
                the configurations differ. Or `attempt`, for an exploration.

        Returns:
            A table of counts, `success_rate` from 0 to 1, and its interval `low` to `high`. Errors
            count as unsolved, but a row with nothing else has no rate. Episodes that are damaged,
            have no verdict or have not run are in no rate. `retries` counts the attempts that were
            discarded. For an option, it has a row for each configuration, and begins with `series`
            and the option's value. The configurations of a series differ only in that value.
            For `attempt`, `solved`, the rate and `cost_usd` are of all attempts up to the row's.

        Raises:
            UsageError: If `by` is none of these.
        """
        from rpent_nb.sweeps import tables
        from rpent_nb.sweeps.learning.tables import success_by_attempt
        from rpent_nb.sweeps.vary.tables import success_against

        if by in tables.LEVELS:
            return tables.summary(self._episodes, tables.LEVELS[by])
        if by == ATTEMPT and self.explored:
            return success_by_attempt(self.records)
        return success_against(self._episodes, self.manifest, series.find_axis(self.manifest, by))

    def plot(self, by: str | None = None, *, ax: Axes | None = None) -> Axes:
        """Plot success rates with their 95% Wilson intervals, as `plot_success` does.

        Args:
            by: As for `summary`. By default `attempt` if the sweep explored, or else a varied name,
                with numbers before words, or `suite`.
            ax: The Matplotlib axes to draw on, by default new ones.

        Returns:
            The axes.

        Raises:
            UsageError: If `by` is no grouping of this sweep.
        """
        return display.front_end().sweep_plot(self, by, ax)

    def compare(self, a: str, b: str, by: str = "suite") -> pd.DataFrame:
        """Compare two configurations on the episodes that both have run.

        Args:
            a: The name of one configuration.
            b: The name of the configuration to compare it with.
            by: `suite` or `task` for a row for each, or `config` for the total alone.

        Returns:
            A table whose last row is the total. `difference` is the success rate of `a` minus that
            of `b`, `low` to `high` is its 95% interval, and `p_value` is from McNemar's exact test.

        Raises:
            UsageError: If a configuration or `by` is unknown.
        """
        from rpent_nb.sweeps import tables

        return tables.comparison(
            self._episodes, self._check_config(a), self._check_config(b), _group_columns(by)[1:]
        )

    def disagreements(self, a: str, b: str) -> pd.DataFrame:
        """List the episodes that one of two configurations solved, and the other did not.

        They are those that `compare` counts as `only_a` and `only_b`. Any of them that failed and
        has no diagnosis is diagnosed first.

        Args:
            a: The name of one configuration.
            b: The name of the configuration to compare it with.

        Returns:
            A row for each `suite`, `task` and `seed`, with `outcome_a`, `outcome_b`, `cause_a` and
            `cause_b`. `first_difference` is the number of the first call that differs, in what was
            asked or in how it went, and `call_a` and `call_b` are each side's call there.

        Raises:
            UsageError: If a configuration is unknown.
        """
        from rpent_nb.sweeps.analysis import failure_tables

        pairs = failure_tables.disagreeing(
            self.analyses, self._check_config(a), self._check_config(b)
        )
        _diagnose(episode for pair in pairs for episode in pair)
        return failure_tables.disagreements(pairs)

    def side_by_side(self, suite: str, task: int, seed: int, a: str, b: str) -> EpisodeComparison:
        """Compare one episode under two configurations, from the first call that differs.

        Args:
            suite: The suite's name.
            task: The task's number in the suite.
            seed: The episode's seed.
            a: The name of one configuration.
            b: The name of the other.

        Returns:
            The two episodes and their diagnoses. A notebook shows them side by side, with pictures.

        Raises:
            UsageError: If a configuration is unknown, or either episode has no run or is damaged.
        """
        runs = self.load(suite, task, seed, a), self.load(suite, task, seed, b)
        pair = [self.analyses[self._index(suite, task, seed, name)] for name in (a, b)]
        _diagnose(pair)
        one, other = (
            dataclasses.replace(saved.branches.current, name=name)
            for saved, name in zip(runs, (a, b), strict=True)
        )
        shared = count_shared(one.trace, other.trace)
        return EpisodeComparison(one, other, shared, runs, (pair[0].diagnosis, pair[1].diagnosis))

    def to_csv(self, path: str | os.PathLike[str]) -> Path:
        """Write `to_dataframe()` as CSV, escaping text that a spreadsheet would take for a formula.

        Args:
            path: The file to write or replace. Its folder is made if need be.

        Returns:
            The file's absolute path.

        Raises:
            UsageError: If the file can't be written.
        """
        from rpent_nb.sweeps import tables

        return _write(path, tables.csv(self.to_dataframe()))

    def report(self, path: str | os.PathLike[str] | None = None) -> Path:
        """Write the sweep's tables and plots as one self-contained HTML page.

        It calls `diagnose` first.

        Args:
            path: The file to write or replace, or a folder for `report.html`. A missing folder is
                made. By default, the sweep's directory.

        Returns:
            The file's absolute path.

        Raises:
            UsageError: If the file can't be written.
        """
        _diagnose(self.analyses)
        path = path or self.output_dir
        if os.fspath(path).endswith(os.sep) or os.path.isdir(os.path.expanduser(path)):
            path = Path(path, _REPORT)
        return _write(path, display.front_end().sweep_report(self))

    def export(self, path: str | os.PathLike[str], **settings: Any) -> TrainingSet:
        """Write the episodes as a training set: by default, those that are solved and unassisted.

        Args:
            path: A new folder with `format="lerobot"`, or a new `.jsonl` file with `format="chat"`.
            **settings: The flags of `rpent export` as keywords, such as `format`, `include`,
                `config` and `workers`. docs/training-sets.md explains them.

        Returns:
            The `path`, with what was written and what was left out.

        Raises:
            UsageError: If the path exists, a setting is invalid, an episode is damaged, the robots
                differ, or there is nothing to export.
            StorageError: If the disk is full. No part of the training set is left.
        """
        return export_training_set(self.output_dir, path, settings)

    def load(self, suite: str, task: int, seed: int, config: str | None = None) -> SavedRun:
        """Open the saved run of one episode.

        Args:
            suite: The suite's name.
            task: The task's number in the suite.
            seed: The episode's seed.
            config: The configuration's name. It is needed only if there are several.

        Returns:
            The run, as `rp.load` would return it.

        Raises:
            UsageError: If `config` is missing or unknown, or the episode has no run or is damaged.
        """
        return SavedRun(self.records[self._index(suite, task, seed, config)].directory)

    def load_entry(self, entry: Entry) -> SavedRun:
        """Open the saved run of the `entry` of one of `records`, as `load` does."""
        return self.load(entry.suite, entry.task, entry.seed, entry.config)

    def _index(self, suite: str, task: int, seed: int, config: str | None) -> int:
        """Return the place in `records` of an episode that has a run, as `load` finds it."""
        config = self._choose_config(config)
        suites = {record.entry.suite for record in self.records}
        suite = find_name(suite, suites) or canonical_suite(suite)
        entry = Entry(config, suite, task, seed)
        record = next((record for record in self.records if record.entry == entry), None)
        if record and record.damage:
            raise UsageError(f"The episode {entry} is damaged. {printable(record.damage)}")
        if record is None or record.result is None:
            raise UsageError(f"The sweep has no run of {entry}. See to_dataframe().")
        return self.records.index(record)

    def _choose_config(self, config: str | None) -> str:
        """Return the named configuration, or the only one if none is named."""
        if config is None and len(self.configs) > 1:
            raise UsageError(f"Say which config: {', '.join(self.configs)}.")
        return self._check_config(config or self.configs[0])

    def _check_config(self, config: str) -> str:
        if config not in self.configs:
            raise UsageError(unknown_name_message("configuration", config, self.configs))
        return config

    def _repr_mimebundle_(self, **_: object) -> dict[str, Any]:
        return display.front_end().to_mimebundle(self)

    def __repr__(self) -> str:
        outcomes: list[str] = [record.outcome for record in self.records]
        parts = [f"{outcomes.count('solved')} of {len(outcomes)} solved"]
        for outcome, label in OUTCOME_LABELS.items():
            if outcome in outcomes and outcome != "damaged":  # Those are named below.
                parts.append(f"{outcomes.count(outcome)} {label}")
        if damaged := self.damaged:
            others = ", ..." if len(damaged) > 1 else ""
            parts.append(f"{len(damaged)} damaged ({damaged[0].entry}{others})")
        results = [r.result for r in self.records if r.result and not r.damage]
        if unanswered := sum(result.provider_fault == "no_answer" for result in results):
            parts.append(f"{unanswered} never answered")
        parts += [
            words
            for mark, words in MARKS.items()
            if any(getattr(result, mark) for result in results)
        ]
        if conditions := dict.fromkeys(c for result in results for c in result.conditions):
            parts.append(f"under {printable(', '.join(conditions))}")
        return f"<Sweep of {', '.join(self.configs)}: {', '.join(parts)}>"


def describe_damage(sweep: Sweep) -> str:
    """Return a message that names a sweep's damaged episodes, a line each. It is empty if none."""
    if not (damaged := sweep.damaged):
        return ""
    lines = [
        f"{files.relative_to_cwd(sweep.output_dir)} has "
        f"{pluralize(len(damaged), 'damaged episode')}, which no rate counts. "
        "Resuming the sweep runs such episodes again."
    ]
    lines += [f"  {r.entry}: {printable(r.damage or '')}" for r in damaged[:_MOST_NAMED]]
    if more := len(damaged[_MOST_NAMED:]):
        lines.append(f"  And {more} more: see the column `damage` of to_dataframe().")
    return "\n".join(lines)


def _diagnose(episodes: Iterable[EpisodeAnalysis]) -> None:
    """Diagnose those that lack a diagnosis, and warn the public method's caller of any left."""
    if message := diagnose_missing(episodes):
        warnings.warn(printable(message), stacklevel=3)


def _group_columns(by: str) -> list[str]:
    from rpent_nb.sweeps.tables import LEVELS

    if by not in LEVELS:
        raise UsageError(unknown_name_message("grouping", by, LEVELS))
    return LEVELS[by]


def _write(path: str | os.PathLike[str], text: str) -> Path:
    target = Path(os.path.expanduser(path)).absolute()
    try:
        files.make_parent(target)
        files.write_atomically(target, text.encode(errors="replace"))
    except OSError as error:
        raise UsageError(
            f"Can't write {files.relative_to_cwd(target)}: {error.strerror}."
        ) from error
    return target


def load_sweep(directory: str | os.PathLike[str]) -> Sweep:
    """Read a sweep's results, whether it has ended, is still running or was killed.

    Args:
        directory: The sweep's directory, which holds `sweep.json`.

    Returns:
        The results as they are on disk now. A warning names any episodes that are damaged.

    Raises:
        UsageError: If the directory is not a sweep's, or is damaged.
    """
    sweep = Sweep(Path(os.path.expanduser(directory)).absolute())
    if message := describe_damage(sweep):
        warnings.warn(message, stacklevel=2)
    return sweep
