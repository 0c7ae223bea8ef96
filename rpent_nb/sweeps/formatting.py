"""A sweep's tables as short texts, for the terminal, the notebook and the report alike."""

import math
from typing import Any

from rpent_nb.sweeps.results import Sweep
from rpent_nb.sweeps.tables import LEVELS, MARKS

Rows = list[dict[str, str]]
"""Each row's texts, by heading."""


def summary(sweep: Sweep, by: str) -> Rows:
    """With `suite`, a configuration of several suites has a last row for all of them."""
    rows = sweep.summary(by).to_dict("records")
    for total in sweep.summary("config").to_dict("records") if by == "suite" else ():
        own = [n for n, row in enumerate(rows) if row["config"] == total["config"]]
        if len(own) > 1:
            rows.insert(own[-1] + 1, {**total, "suite": "all"})
    return [
        {
            **{key.capitalize(): str(row[key]) for key in LEVELS[by]},
            "Solved": f"{row['solved']}/{row['episodes']}",
            "Rate": _number(row["success_rate"], "{:.1%}"),
            "95% interval": _interval(row, "{:.1%}"),
            "Errors": _errors(row),
            "Not run": str(row["not_run"]),
            "Cost": _number(row["cost_usd"], "${:.2f}") or "unknown",
            "Marks": marks(row),
        }
        for row in rows
    ]


def comparisons(sweep: Sweep) -> Rows:
    """Each further configuration against the first."""
    first, *others = sweep.configs
    rows: list[dict[str, Any]] = []
    for other in others:
        *suites, total = sweep.compare(other, first).to_dict("records")
        rows += [*suites, total] if len(suites) > 1 else suites
    return [
        {
            "A": row["a"],
            "B": row["b"],
            "Suite": row["suite"],
            "Pairs": str(row["pairs"]),
            "Only A": str(row["only_a"]),
            "Only B": str(row["only_b"]),
            "A less B": _number(row["difference"], "{:+.1%}"),
            "95% interval": _interval(row, "{:+.1%}"),
            "p": _number(row["p_value"], "{:.2g}"),
            "Errors": f"{row['errors_a']}, {row['errors_b']}",
            "Marks": "; ".join(
                f"{side.upper()}: {text}"
                for side in "ab"
                if (text := marks({mark: row[f"{mark}_{side}"] for mark in MARKS}))
            ),
        }
        for row in rows
    ]


def marks(row: dict[str, Any]) -> str:
    """How many of a row's episodes can't be set beside plain ones."""
    return ", ".join(f"{row[mark]} {mark}" for mark in MARKS if row[mark])


def _errors(row: dict[str, Any]) -> str:
    unanswered = f" ({row['no_answer']} never answered)" if row["no_answer"] else ""
    return f"{row['errors']}{unanswered}"


def _number(value: float, form: str) -> str:
    return "" if math.isnan(value) else form.format(value)


def _interval(row: dict[str, Any], form: str) -> str:
    return " to ".join(filter(None, (_number(row[end], form) for end in ("low", "high"))))
