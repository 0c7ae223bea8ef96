"""What the templates need to show a sweep."""

from typing import Any, get_args

from rpent_nb.record.result import MARKS
from rpent_nb.sweeps.results import Sweep
from rpent_nb.sweeps.store import Outcome, Record

_MOST_CELLS = 10_000  # Later episodes count in the tables, but get no cell.
_MOST_DAMAGED = 100  # The most damaged episodes that are listed.
_ALWAYS_IN_LEGEND = ("solved", "failed", "error", "not_run", "privileged", "intervened")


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
        "legend": _legend(sweep),
        "configs": sweep.configs,
        "grid": grid,
        "left_out": len(sweep.records[_MOST_CELLS:]),
    }


def _legend(sweep: Sweep) -> dict[str, str]:
    """Return the words for each outcome and mark, by name. A rare one must occur."""
    legend = {outcome: outcome.replace("_", " ") for outcome in get_args(Outcome)} | MARKS
    shown = set(_ALWAYS_IN_LEGEND)
    for record in sweep.records:
        shown |= {record.outcome, *_marks(record)}
    return {name: words for name, words in legend.items() if name in shown}


def _marks(record: Record) -> list[str]:
    return [mark for mark in MARKS if getattr(record.result, mark, False)]


def _cell(index: int, record: Record) -> dict[str, Any]:
    result = record.result
    summary = f"{result.instruction}\n{result.headline}; {result.effort}" if result else "not run"
    if record.damage:
        summary = f"damaged: {record.damage}"
    return {
        "index": index,
        "seed": record.entry.seed,
        "outcome": record.outcome,
        "marks": _marks(record),
        "title": f"{record.entry}\n{summary}",
    }
