"""Format a sweep's tables as text, for the terminal, the notebook and the HTML report."""

import itertools
import math
from typing import Any

import pandas as pd

from rpent_nb.record.result import MARKS, PRIVILEGED_PLAN
from rpent_nb.sweeps.analysis import failure_tables
from rpent_nb.sweeps.analysis.episodes import CAUSES, UNDIAGNOSED
from rpent_nb.sweeps.manifest import Entry
from rpent_nb.sweeps.results import ATTEMPT, Sweep
from rpent_nb.sweeps.store import OUTCOME_LABELS
from rpent_nb.sweeps.tables import LEVELS, distinct_conditions
from rpent_nb.sweeps.vary.names import format_value
from rpent_nb.sweeps.vary.series import value_of

Rows = list[dict[str, str]]
"""A table: for each row, the text of each cell by its column heading."""

CONFIG = "Configuration"
"""The heading over the names of configurations."""
CAVEATS = "Caveats"
"""The heading over counts of the marks that make episodes unfair to compare."""

_KEY_HEADINGS = {"config": CONFIG, "suite": "Suite", "task": "Task"}
_MOST_VALUE_CHARS = 200  # The longest value or list of conditions in a cell.
_MOST_NAMED = 6  # The most episodes that a cell of a comparison names.


def summary(sweep: Sweep, by: str) -> Rows:
    """Format `Sweep.summary`. By `suite`, a configuration with several gets an `all` row too."""
    rows = sweep.summary(by).to_dict("records")
    totals = sweep.summary("config").to_dict("records") if by == "suite" else []
    for total in totals:
        positions = [n for n, row in enumerate(rows) if row["config"] == total["config"]]
        if len(positions) > 1:
            rows.insert(positions[-1] + 1, {**total, "suite": "all"})
    has_damage, has_unknown = bool(sweep.damaged), any(row["unknown"] for row in rows)
    return [
        {
            **{_KEY_HEADINGS[key]: str(row[key]) for key in LEVELS[by]},
            "Solved": f"{row['solved']}/{row['episodes']}",
            "Success rate": _number(row["success_rate"], "{:.1%}"),
            "95% interval": _interval(row, "{:.1%}"),
            "Errors": _errors(row),
            "Retries": str(row["retries"]),
            **({"Damaged": str(row["damaged"])} if has_damage else {}),
            **({"No verdict": str(row["unknown"])} if has_unknown else {}),
            "Not run": str(row["not_run"]),
            "Cost": _number(row["cost_usd"], "${:.2f}") or "unknown",
            CAVEATS: marks(row),
        }
        for row in rows
    ]


def success_against(sweep: Sweep, name: str) -> Rows:
    """Format `Sweep.summary` for an option, given by its main name."""
    table, configs = sweep.summary(name), sweep.manifest.configs
    return [
        {
            "Series": row["series"],
            name: _shortened(format_value(value_of(configs[row["config"]], name))),
            "Solved": f"{row['solved']}/{row['episodes']}",
            "Success rate": _number(row["success_rate"], "{:.1%}"),
            "95% interval": _interval(row, "{:.1%}"),
            "Errors": _errors(row),
            "Not run": str(row["not_run"]),
            CAVEATS: marks(row),
        }
        for row in table.to_dict("records")
    ]


def success_by_attempt(sweep: Sweep) -> Rows:
    """Format `Sweep.summary` by attempt. If the sweep did not explore, it is empty."""
    return [
        {
            CONFIG: row["config"],
            "Attempt": str(row["attempt"]),
            "Tried": str(row["tried"]),
            "Solved by then": f"{row['solved']}/{row['episodes']}",
            "Success rate": _number(row["success_rate"], "{:.1%}"),
            "95% interval": _interval(row, "{:.1%}"),
            "Cost by then": _number(row["cost_usd"], "${:.2f}") or "unknown",
        }
        for row in (sweep.summary(ATTEMPT).to_dict("records") if sweep.explored else ())
    ]


def causes(sweep: Sweep) -> Rows:
    """Format `Sweep.failures` with the diagnoses at hand. If nothing went wrong, it is empty."""
    table = failure_tables.failures(sweep.analyses, LEVELS["config"])
    if not (table.failed.any() or table.tool_errors.any()):
        return []
    occurring = [cause for cause in (*CAUSES, UNDIAGNOSED) if table[cause].any()]
    return [
        {
            CONFIG: row["config"],
            "Failed": str(row["failed"]),
            **{cause: str(row[cause]) for cause in occurring},
            "False claims": f"{row['false_claims']}/{row['claims']}"
            + _number(row["false_claim_rate"], " ({:.1%})"),
            "Tool errors": str(row["tool_errors"]),
        }
        for row in table.to_dict("records")
    ]


def comparisons(sweep: Sweep, *, name_episodes: bool = True) -> Rows:
    """Format a comparison of each later configuration with the first. With one, it is empty.

    A win is an episode that the configuration solved and that baseline did not. With
    `name_episodes`, a last column names the first few episodes on which the two disagree.
    """
    first, *others = sweep.configs
    rows: list[dict[str, Any]] = []
    for other in others:
        *suites, total = sweep.compare(other, first).to_dict("records")
        pairs = failure_tables.disagreeing(sweep.analyses, other, first)
        winners = [
            one.record.entry for pair in pairs for one in pair if one.record.outcome == "solved"
        ]
        for row in suites:
            in_suite = [entry for entry in winners if entry.suite == row["suite"]]
            row["episodes"] = "; ".join(
                f"only {name}: {_name_episodes(entries)}"
                for name in (other, first)
                if (entries := [entry for entry in in_suite if entry.config == name])
            )
        rows += [*suites, total] if len(suites) > 1 else suites
    has_damage = bool(sweep.damaged)
    return [
        {
            CONFIG: row["a"],
            "Baseline": row["b"],
            "Suite": row["suite"],
            "Episodes": str(row["pairs"]),
            "Wins": str(row["only_a"]),
            "Losses": str(row["only_b"]),
            "Change in success": _number(row["difference"], "{:+.1%}"),
            "95% interval": _interval(row, "{:+.1%}"),
            "p-value": _number(row["p_value"], "{:.2g}"),
            "Errors": f"{row['errors_a']} vs {row['errors_b']}",
            **({"Damaged": f"{row['damaged_a']} vs {row['damaged_b']}"} if has_damage else {}),
            CAVEATS: "; ".join(
                f"{row[side]}: {text}"
                for side in "ab"
                if (text := marks({key: row[f"{key}_{side}"] for key in (*MARKS, "conditions")}))
            ),
            **({"Solved by just one": row.get("episodes", "")} if name_episodes else {}),
        }
        for row in rows
    ]


def verdict(episodes: pd.DataFrame) -> str:
    """Sum up a table of episodes on one line, such as `8 of 10 solved, 1 in error, 2 replayed`."""
    counts = episodes.outcome.value_counts()
    parts = [f"{counts.get('solved', 0)} of {len(episodes)} solved"]
    for outcome, label in OUTCOME_LABELS.items():
        if outcome in counts:
            parts.append(f"{counts[outcome]} {label}")
    totals = {mark: episodes[mark].sum() for mark in MARKS}
    parts.append(marks(totals | {"conditions": distinct_conditions(episodes.conditions)}))
    return ", ".join(filter(None, parts))


def marks(row: dict[str, Any]) -> str:
    """Format a row's marks and any `conditions`, such as `2 privileged, under light=0.5`."""
    words = MARKS | {"privileged_plan": f"with a {PRIVILEGED_PLAN}"}
    parts = [f"{row[mark]} {words[mark]}" for mark in MARKS if row[mark]]
    if conditions := row.get("conditions"):
        parts.append(f"under {_shortened(conditions)}")
    return ", ".join(parts)


def _shortened(text: str) -> str:
    return text if len(text) <= _MOST_VALUE_CHARS else f"{text[: _MOST_VALUE_CHARS - 3]}..."


def _name_episodes(entries: list[Entry]) -> str:
    """Name the first few of one suite's episodes, such as `task 0 seed 1 4, task 2 seed 0`."""
    parts = [
        f"task {task} seed {' '.join(str(entry.seed) for entry in group)}"
        for task, group in itertools.groupby(entries[:_MOST_NAMED], lambda entry: entry.task)
    ]
    if more := len(entries[_MOST_NAMED:]):
        parts.append(f"and {more} more")
    return ", ".join(parts)


def _errors(row: dict[str, Any]) -> str:
    unanswered = f" ({row['no_answer']} never answered)" if row["no_answer"] else ""
    return f"{row['errors']}{unanswered}"


def _number(value: float, template: str) -> str:
    return "" if math.isnan(value) else template.format(value)


def _interval(row: dict[str, Any], template: str) -> str:
    return " to ".join(filter(None, (_number(row[end], template) for end in ("low", "high"))))
