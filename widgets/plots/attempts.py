"""Matplotlib plots of exploration: success by attempt, for one episode and for a sweep."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from rpent_nb.record.result import format_success
from rpent_nb.session.exploring.exploration import Exploration
from rpent_nb.sweeps.results import ATTEMPT, Sweep
from rpent_nb.widgets.plots.episode import new_axes
from rpent_nb.widgets.plots.series import error_bars

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SIZE = (7, 3.4)
"""The width and height of either figure, in inches."""
_GAP = 0.04  # Between the configurations' points at one attempt.
_MOST_SPREAD = 0.4
_COLOURS = {True: "tab:green", False: "tab:red", None: "tab:gray"}


def plot_attempts(exploration: Exploration, *, ax: Axes | None = None) -> Axes:
    """Draw a bar of simulator steps for each attempt, in the colour of its verdict."""
    ax = ax or new_axes(size=SIZE)
    for verdict, colour in _COLOURS.items():
        results = [one for one in exploration.attempts if one.environment_success is verdict]
        if results:
            numbers, steps = [one.attempt or 0 for one in results], [one.steps for one in results]
            ax.bar_label(ax.bar(numbers, steps, color=colour, label=format_success(verdict)))
    ax.set(ylabel="Simulator steps")
    ax.margins(y=0.12)
    return _finish(ax)


def plot_success_by_attempt(
    sweep: Sweep, labels: Mapping[str, str], *, ax: Axes | None = None
) -> Axes:
    """Draw the share of episodes solved by each attempt, as a line for each configuration."""
    from matplotlib.ticker import PercentFormatter

    table = sweep.summary(ATTEMPT)
    ax = ax or new_axes(size=SIZE)
    for n, (config, label) in enumerate(labels.items()):
        rows = table[table.config == config]
        x = rows.attempt + (n - (len(labels) - 1) / 2) * min(_GAP, _MOST_SPREAD / len(labels))
        ax.errorbar(x, rows.success_rate, error_bars(rows), marker="o", capsize=3, label=label)
    ax.set(ylabel="Solved by then, 95% interval", ylim=(-0.04, 1.04))
    ax.set_xlim(0.5, table.attempt.max() + 0.5)
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    return _finish(ax)


def _finish(ax: Axes) -> Axes:
    from matplotlib.ticker import MaxNLocator

    ax.set_xlabel("Attempt")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    if ax.has_data():
        ax.legend(loc="lower left", bbox_to_anchor=(0, 1), frameon=False)
    return ax
