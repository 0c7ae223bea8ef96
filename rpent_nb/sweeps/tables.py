"""A sweep's records as DataFrames, and those as CSV."""

import math
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from rpent_nb._util.sanitize import printable, replace_surrogates
from rpent_nb.record.result import MARKS, Result
from rpent_nb.record.run_record import PlannerStats
from rpent_nb.sweeps import statistics
from rpent_nb.sweeps.store import Record, cost_of

LEVELS = {"config": ["config"], "suite": ["config", "suite"], "task": ["config", "suite", "task"]}
"""The columns to group by, for each value of `by`."""

_WITHOUT_RESULT = ["damaged", "not_run"]
UNCOUNTED = [*_WITHOUT_RESULT, "unknown"]  # The outcomes that are in no rate.
_RESULT_COLUMNS = (
    "robot_model",
    "termination_reason",
    "finish_status",
    "error_kind",
    "provider_fault",
    "steps",
    "steps_to_success",
    "elapsed_s",
)
_TEXT_COLUMNS = ("instruction", "finish_summary", "planner_error")
_INTEGER_COLUMNS = (
    "steps",
    "steps_to_success",
    "turns",
    "input_tokens",
    "output_tokens",
    "attempt",
)
_FLOAT_COLUMNS = ("elapsed_s", "cost_usd", "retry_cost_usd", "earlier_cost_usd")
# Where a formula could start: at the start of a cell, or after a semicolon, at which some
# spreadsheets split a line.
_FORMULA = re.compile(r"(^|;)(?=[\s\"]*[=+\-@\uff1d\uff0b\uff0d\uff20])")


def episodes(records: Sequence[Record], root: Path) -> pd.DataFrame:
    """Return a row for each episode, run or not. Its `directory` is relative to `root`."""
    frame = pd.DataFrame([_row(record, root) for record in records])
    if frame.environment_success.isna().any():  # A robot gave no verdict.
        frame = frame.astype({"environment_success": "boolean"})
    return frame.astype(
        dict.fromkeys(_INTEGER_COLUMNS, "Int64") | dict.fromkeys(_FLOAT_COLUMNS, float)
    )


def _row(record: Record, root: Path) -> dict[str, Any]:
    result = None if record.outcome in _WITHOUT_RESULT else record.result
    stats = result.planner if result else None
    directory = record.directory.relative_to(root).as_posix()
    return {
        **record.entry._asdict(),
        "outcome": record.outcome,
        "environment_success": result.environment_success if result else False,
        **{mark: getattr(result, mark, False) for mark in MARKS},
        "conditions": printable(", ".join(result.conditions)) if result else "",
        **{name: getattr(result, name, None) for name in _RESULT_COLUMNS},
        **_planner_columns(stats),
        "cost_usd": record.result and cost_of(record.result),
        "retries": len(record.attempts),
        "retry_cost_usd": total_cost_of(record.attempts),
        "attempt": result and result.attempt,
        "earlier_cost_usd": total_cost_of(record.earlier),
        **{
            name: (text := getattr(result, name, None)) and replace_surrogates(text)
            for name in _TEXT_COLUMNS
        },
        "directory": directory if result or record.damage else None,
        "damage": record.damage and replace_surrogates(record.damage),
    }


def total_cost_of(results: Iterable[Result | None]) -> float:
    """Return some runs' cost in dollars, or NaN if any one's is unknown."""
    return math.fsum(math.nan if cost is None else cost for cost in map(cost_of, results))


def _planner_columns(stats: PlannerStats | None) -> dict[str, Any]:
    return {
        "planner": stats and stats.name,
        "model": stats and stats.model,
        "turns": stats and stats.turns,
        "input_tokens": stats and stats.tokens.input,
        "output_tokens": stats and stats.tokens.output,
    }


def summary(frame: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Return a row for each group of episodes by `keys`. Errors stay in the rate's denominator."""
    rows = []
    for values, group in frame.groupby(keys, sort=False):
        ran = group[~group.outcome.isin(UNCOUNTED)]
        damaged = group[group.outcome == "damaged"]
        unknown = group[group.outcome == "unknown"]
        other_usd = group.retry_cost_usd.sum(skipna=False) + unknown.cost_usd.sum(skipna=False)
        other_usd += group.earlier_cost_usd.sum(skipna=False)
        other_usd += damaged.cost_usd.sum()  # It counts if the result can still be read.
        counts = group.outcome.value_counts()
        solved, failed = int(counts.get("solved", 0)), int(counts.get("failed", 0))
        total = len(ran) if solved or failed else 0  # Errors alone say nothing of the planner.
        low, high = statistics.wilson(solved, total)
        rows.append(
            {
                **dict(zip(keys, values, strict=True)),
                "episodes": len(ran),
                "solved": solved,
                "failed": failed,
                "errors": len(ran) - solved - failed,
                "no_answer": int((ran.provider_fault == "no_answer").sum()),
                "not_run": int(counts.get("not_run", 0)),
                "success_rate": solved / total if total else math.nan,
                "low": low,
                "high": high,
                **{mark: int(group[mark].sum()) for mark in MARKS},
                "mean_steps": ran.steps.astype(float).mean(),
                "mean_s": ran.elapsed_s.mean(),
                "cost_usd": ran.cost_usd.sum(skipna=False) + other_usd,
                "damaged": len(damaged),
                "unknown": len(unknown),
                "retries": int(group.retries.sum()),
                "conditions": distinct_conditions(group.conditions),
            }
        )
    return pd.DataFrame(rows)


def distinct_conditions(conditions: Iterable[str]) -> str:
    """Return the conditions that some episodes ran under, once each, or "" if none had any."""
    return "; ".join(dict.fromkeys(filter(None, conditions)))


def comparison(frame: pd.DataFrame, a: str, b: str, keys: list[str]) -> pd.DataFrame:
    """Compare configurations on the episodes that both ran: a row for each group, then a total."""
    rows_a, rows_b = (frame[frame.config == name] for name in (a, b))
    joined = rows_a.merge(rows_b, on=["suite", "task", "seed"], how="outer", suffixes=("_a", "_b"))
    order = {suite: position for position, suite in enumerate(frame.suite.unique())}
    joined = joined.sort_values("suite", key=lambda suites: suites.map(order), kind="stable")
    groups = [(values, group) for values, group in joined.groupby(keys, sort=False)] if keys else []
    rows = []
    for values, group in [*groups, (("all",) * max(len(keys), 1), joined)]:
        outcomes = group[["outcome_a", "outcome_b"]].fillna("not_run")
        pairs = group[~outcomes.isin(UNCOUNTED).any(axis=1)]
        in_a, in_b = pairs.outcome_a == "solved", pairs.outcome_b == "solved"
        sides = (in_a & in_b, in_a & ~in_b, ~in_a & in_b, ~in_a & ~in_b)
        both, only_a, only_b, neither = (int(side.sum()) for side in sides)
        low, high = statistics.paired_interval(both, only_a, only_b, neither)
        rows.append(
            {
                "a": a,
                "b": b,
                **dict(zip(keys or ["suite"], values, strict=True)),
                "pairs": len(pairs),
                "unpaired": len(group) - len(pairs),
                "both": both,
                "only_a": only_a,
                "only_b": only_b,
                "neither": neither,
                "difference": (only_a - only_b) / len(pairs) if len(pairs) else math.nan,
                "low": low,
                "high": high,
                "p_value": statistics.mcnemar(only_a, only_b) if len(pairs) else math.nan,
                **{f"errors_{s}": int((pairs[f"outcome_{s}"] == "error").sum()) for s in "ab"},
                **{f"{m}_{s}": int(pairs[f"{m}_{s}"].sum()) for m in MARKS for s in "ab"},
                **{f"damaged_{s}": int((group[f"outcome_{s}"] == "damaged").sum()) for s in "ab"},
                **{f"conditions_{s}": distinct_conditions(pairs[f"conditions_{s}"]) for s in "ab"},
            }
        )
    return pd.DataFrame(rows)


def csv(frame: pd.DataFrame) -> str:
    """Return a table as CSV, with text on one line and an apostrophe before any formula."""
    escaped = frame.copy()
    for name in frame.select_dtypes(exclude=["number", "bool"]):
        escaped[name] = frame[name].map(
            lambda text: _FORMULA.sub(r"\1'", printable(text)), na_action="ignore"
        )
    return escaped.to_csv(index=False, lineterminator="\n")
