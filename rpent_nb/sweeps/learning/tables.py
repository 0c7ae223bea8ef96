"""The attempts of a sweep's explorations as DataFrames."""

import math
from collections.abc import Sequence

import pandas as pd

from rpent_nb.session.exploring.exploration import attempt_row
from rpent_nb.sweeps import statistics
from rpent_nb.sweeps.store import Record
from rpent_nb.sweeps.tables import UNCOUNTED, total_cost_of


def attempts(records: Sequence[Record]) -> pd.DataFrame:
    """Return a row for each attempt at each episode. A run that did not explore is attempt 1."""
    rows = [
        {**record.entry._asdict(), **attempt_row(result), "attempt": result.attempt or 1}
        for record in records
        for result in (*record.earlier, None if record.damage else record.result)
        if result
    ]
    return pd.DataFrame(rows)


def success_by_attempt(records: Sequence[Record]) -> pd.DataFrame:
    """Return a row for each configuration and attempt, with the episodes solved by then.

    Its episodes are those of `Sweep.summary`, so a configuration's last row has its overall rate.
    """
    rows = []
    for config in dict.fromkeys(record.entry.config for record in records):
        counted = [r for r in records if r.entry.config == config and r.outcome not in UNCOUNTED]
        has_rate = any(record.outcome != "error" for record in counted)
        for attempt in range(1, max(map(_last_attempt, counted), default=1) + 1):
            ends = [_last_attempt(record) for record in counted if record.outcome == "solved"]
            solved = sum(end <= attempt for end in ends)
            low, high = statistics.wilson(solved, len(counted) if has_rate else 0)
            runs = (run for record in counted for run in record.runs if run)
            rows.append(
                {
                    "config": config,
                    "attempt": attempt,
                    "episodes": len(counted),
                    "tried": sum(_last_attempt(record) >= attempt for record in counted),
                    "newly_solved": ends.count(attempt),
                    "solved": solved,
                    "success_rate": solved / len(counted) if has_rate else math.nan,
                    "low": low,
                    "high": high,
                    "cost_usd": total_cost_of(run for run in runs if (run.attempt or 1) <= attempt),
                }
            )
    return pd.DataFrame(rows)


def _last_attempt(record: Record) -> int:
    return (record.result and record.result.attempt) or len(record.earlier) + 1
