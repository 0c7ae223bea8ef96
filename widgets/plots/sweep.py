"""Matplotlib plots of a sweep. Each draws on `ax`, or on a new figure, and returns the axes."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from rpent_nb.sweeps.results import ATTEMPT, Sweep
from rpent_nb.widgets.plots.attempts import plot_success_by_attempt
from rpent_nb.widgets.plots.episode import new_axes
from rpent_nb.widgets.plots.series import as_plain_text, error_bars, plot_series

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_RATE = "Success rate, with its 95% interval"


def success_size(sweep: Sweep, by: str = "suite") -> tuple[float, float]:
    """Return the width and height of the figure that `plot_success` needs, in inches."""
    return 7, 1.4 + 0.2 * len(sweep.summary(by)) + 0.2 * len(sweep.configs)


def plot_success(sweep: Sweep, by: str = "suite", *, ax: Axes | None = None) -> Axes:
    """Plot each configuration's success rate, with 95% Wilson intervals.

    Args:
        sweep: The sweep to plot.
        by: `config` for one bar each, or `suite` or `task` for a bar for each of those.
            Or an option or a perturbation, as for `Sweep.summary`, to plot success against its
            values: numbers as a line for each series, and words as categories. Or `attempt`.
        ax: The axes to draw on, by default new ones.

    Returns:
        The axes.

    Raises:
        UsageError: If `by` is no grouping of this sweep.
    """
    from rpent_nb.sweeps.tables import LEVELS

    if by == ATTEMPT and sweep.explored:
        return plot_success_by_attempt(sweep, _labels(sweep), ax=ax)
    if by not in LEVELS:
        return plot_series(sweep, by, ax=ax)
    table = sweep.summary(by)
    names = table.suite if by != "config" else table.config.map(lambda _: "all")
    if by == "task":
        names = names + " " + table.task.astype(str)
    places = {name: n for n, name in enumerate(dict.fromkeys(names))}
    ax = ax or new_axes(size=success_size(sweep, by))
    height = 0.8 / len(sweep.configs)
    for n, (config, label) in enumerate(_labels(sweep).items()):
        rows = table[table.config == config]
        y = names[rows.index].map(places) - 0.4 + (n + 0.5) * height
        ax.barh(y, rows.success_rate, height, xerr=error_bars(rows), label=label, ecolor="0.25")
    ax.set_yticks(list(places.values()), list(places))
    ax.set(xlim=(0, 1.01), ylim=(len(places) - 0.5, -0.5), xlabel=_RATE)
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), frameon=False)
    return ax


def plot_cost(sweep: Sweep, *, ax: Axes | None = None) -> Axes:
    """Plot each configuration's success rate against its mean cost for an episode.

    Args:
        sweep: The sweep to plot.
        ax: The axes to draw on, by default new ones.

    Returns:
        The axes. Cost is in dollars, or in seconds if no configuration has a price.
    """
    table = sweep.summary("config")
    ax = ax or new_axes(size=(7, 3.2))
    priced = bool((table.cost_usd > 0).any())
    x = table.cost_usd / table.episodes.replace(0, np.nan) if priced else table.mean_s
    for config, label in _labels(sweep).items():
        rows = table[table.config == config]
        if priced and rows.cost_usd.isna().any():
            label += ", cost unknown"
        ax.errorbar(x[rows.index], rows.success_rate, error_bars(rows), fmt="o", label=label)
    ax.set(xlabel=f"{'Dollars' if priced else 'Seconds'} an episode", ylabel="Success rate")
    ax.set(ylim=(-0.03, 1.03), xlim=(0, 1.15 * x.fillna(0).max() or 1))
    ax.legend()
    return ax


def _labels(sweep: Sweep) -> dict[str, str]:
    """Return each configuration's label in a legend, with marks such as "privileged"."""
    from rpent_nb.sweeps.formatting import marks

    labels = {}
    for row in sweep.summary("config").to_dict("records"):
        config = row["config"]
        damaged = f"{row['damaged']} damaged" if row["damaged"] else ""
        only_errors = "all in error" if 0 < row["errors"] == row["episodes"] else ""
        notes = ", ".join(filter(None, (marks(row), only_errors, damaged)))
        labels[config] = as_plain_text(f"{config} ({notes})") if notes else config
    return labels
