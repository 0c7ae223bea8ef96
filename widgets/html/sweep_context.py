"""What the templates need to show a sweep."""

from typing import Any, get_args

from rpent_nb.record.result import MARKS
from rpent_nb.sweeps.analysis.episodes import EpisodeAnalysis
from rpent_nb.sweeps.results import Sweep
from rpent_nb.sweeps.store import Outcome, Record
from rpent_nb.widgets.html.sweep_failures import clip, disagreements, failures, filters_of

_MOST_CELLS = 10_000  # Later episodes count in the tables, but get no cell.
_MOST_DAMAGED = 100  # The most damaged episodes that are listed.
_DAMAGE_BYTES = 1000
_TOOLTIP_BYTES = 1000
_ALL_TOOLTIPS_BYTES = 2_400_000  # In a large sweep, each tooltip gets an equal share of this.
_ALWAYS_IN_LEGEND = ("solved", "failed", "error", "not_run", "privileged", "intervened")


def overview(sweep: Sweep, *, for_report: bool = False) -> dict[str, Any]:
    """Return a sweep's tables, and its grid: a cell for each seed, by suite, task and config."""
    from rpent_nb.sweeps import formatting

    grid: dict[str, dict[int, dict[str, Any]]] = {}
    shared = episodes(sweep)
    for cell in shared.pop("cells"):
        config, suite, task, _ = sweep.records[cell["index"]].entry
        row = grid.setdefault(suite, {}).setdefault(task, {"cells": {}, "filters": []})
        row["cells"].setdefault(config, []).append(cell)
        row["filters"] += [name for name in cell["filters"] if name not in row["filters"]]
    return {
        "summary": formatting.summary(sweep, "suite"),
        "comparisons": formatting.comparisons(sweep, name_episodes=False),
        "disagreements": disagreements(sweep, unfold=for_report),
        "grid": grid,
        **shared,
    }


def episodes(sweep: Sweep) -> dict[str, Any]:
    """Return what does not depend on how episodes are grouped: their cells, causes and damage."""
    shown = sweep.analyses[:_MOST_CELLS]
    tooltip_bytes = min(_TOOLTIP_BYTES, _ALL_TOOLTIPS_BYTES // len(shown))
    return {
        "cells": [_cell(index, episode, tooltip_bytes) for index, episode in enumerate(shown)],
        "failures": failures(sweep),
        "damaged": [
            {
                "Damaged episode": str(record.entry),
                "What is wrong": clip(record.damage or "", _DAMAGE_BYTES),
            }
            for record in sweep.damaged[:_MOST_DAMAGED]
        ],
        "more_damaged": len(sweep.damaged[_MOST_DAMAGED:]),
        "legend": _legend(sweep),
        "configs": sweep.configs,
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


def _cell(index: int, episode: EpisodeAnalysis, tooltip_bytes: int) -> dict[str, Any]:
    record, result = episode.record, episode.record.result
    summary = f"{result.headline}; {result.effort}\n{result.instruction}" if result else "not run"
    if diagnosis := episode.diagnosis:
        summary = f"{diagnosis.cause}: {diagnosis.summary}\n{summary}"
    if record.damage:
        summary = f"damaged: {record.damage}"
    return {
        "index": index,
        "seed": record.entry.seed,
        "outcome": record.outcome,
        "marks": _marks(record),
        "title": clip(f"{record.entry}\n{summary}", tooltip_bytes),
        "filters": filters_of(episode),
    }
