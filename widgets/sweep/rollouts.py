"""Rollouts as HTML: the view that a notebook's `Grid` holds, and the report."""

from typing import Any

from rpent_nb.sweeps.manifest import RolloutEntry
from rpent_nb.sweeps.rollouts.results import Rollouts
from rpent_nb.widgets.html import render, sweep_context
from rpent_nb.widgets.plots.rollouts import SIZE, plot_rollouts


@render.to_html.register
def _(rollouts: Rollouts) -> str:
    from rpent_nb.widgets.sweep.report import plot_url

    plot = {"wide": plot_url(rollouts, plot_rollouts, SIZE)}
    return render.render("rollouts.html", plot=plot, **_overview(rollouts))


def page(rollouts: Rollouts) -> str:
    """Return the report of rollouts, as a whole HTML page with no script."""
    from rpent_nb.widgets.sweep import history
    from rpent_nb.widgets.sweep.report import config_row, plot_urls

    return render.render(
        "rollouts_report.html",
        name=rollouts.output_dir.name,
        dates=history.dates(rollouts),
        retries=history.retries(rollouts),
        plot=plot_urls(rollouts, plot_rollouts, SIZE),
        setups=[config_row(rollouts, *item) for item in rollouts.manifest.configs.items()],
        **_overview(rollouts),
    )


def _overview(rollouts: Rollouts) -> dict[str, Any]:
    """Return the tables, and a grid with a cell for each repeat, by call and config."""
    from rpent_nb.sweeps.rollouts import formatting

    grid: dict[int, dict[str, Any]] = {}
    shared = sweep_context.episodes(rollouts)
    for cell in shared.pop("cells"):
        entry = rollouts.records[cell["index"]].entry
        assert isinstance(entry, RolloutEntry)
        after = formatting.last_call(rollouts, entry.at)
        row = grid.setdefault(entry.at, {"after": after, "cells": {}})
        row["cells"].setdefault(entry.config, []).append({**cell, "repeat": entry.repeat})
    return {
        **shared,
        "heading": formatting.heading(rollouts),
        "instruction": rollouts.source.instruction,
        "summary": formatting.summary(rollouts),
        "notes": formatting.notes(rollouts),
        "comparisons": formatting.comparisons(rollouts),
        "grid": grid,
    }
