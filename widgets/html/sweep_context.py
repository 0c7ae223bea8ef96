"""What the templates need to show a sweep."""

from typing import Any

from rpent_nb.sweeps.results import Sweep
from rpent_nb.sweeps.store import Record

_MOST_CELLS = 10_000  # Later episodes count in the tables, but get no cell.
_MOST_DAMAGED = 100  # The most damaged episodes that are listed.


def overview(sweep: Sweep) -> dict[str, Any]:
    """Return a sweep's tables, and its grid: a cell for each seed, by suite, task and config."""
    from rpent_nb.sweeps import formatting

    grid: dict[str, dict[int, dict[str, list[dict[str, Any]]]]] = {}
    for index, record in enumerate(sweep.records[:_MOST_CELLS]):
        config, suite, task, _ = record.entry
        row = grid.setdefault(suite, {}).setdefault(task, {})
        row.setdefault(config, []).append(_cell(index, record))
    return {
        "summary": formatting.summary(sweep, "suite"),
        "comparisons": formatting.comparisons(sweep),
        "damaged": [
            {"Damaged episode": str(record.entry), "What is wrong": record.damage}
            for record in sweep.damaged[:_MOST_DAMAGED]
        ],
        "more_damaged": len(sweep.damaged[_MOST_DAMAGED:]),
        "configs": sweep.configs,
        "grid": grid,
        "left_out": len(sweep.records[_MOST_CELLS:]),
    }


def _cell(index: int, record: Record) -> dict[str, Any]:
    result = record.result
    summary = f"{result.instruction}\n{result.verdict}; {result.effort}" if result else "not run"
    if record.damage:
        summary = f"damaged: {record.damage}"
    return {
        "index": index,
        "seed": record.entry.seed,
        "outcome": record.outcome,
        "marks": [mark for mark in ("privileged", "intervened") if getattr(result, mark, False)],
        "title": f"{record.entry}\n{summary}",
    }
