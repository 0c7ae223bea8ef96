"""Success by attempt and against each varied option, for a notebook and for a report."""

import functools
from typing import Any

from rpent_nb.sweeps.results import ATTEMPT, Sweep
from rpent_nb.sweeps.vary.series import main_axes
from rpent_nb.widgets.html import render
from rpent_nb.widgets.html.sweep_context import overview
from rpent_nb.widgets.plots import attempts
from rpent_nb.widgets.plots.series import series_size
from rpent_nb.widgets.plots.sweep import plot_success


@render.to_html.register
def _(sweep: Sweep) -> str:
    return render.render("sweep.html", against=sections(sweep), **overview(sweep))


def sections(sweep: Sweep, *, for_report: bool = False) -> list[dict[str, Any]]:
    """Return the `name`, a `plot` and the `rows` of a table for any attempts, and each option."""
    from rpent_nb.sweeps import formatting

    found = [
        {
            "name": name,
            "plot": _plot(sweep, name, series_size(sweep, name), for_report=for_report),
            "rows": formatting.success_against(sweep, name),
            "note": f"The configurations of a series differ only in {name}.",
        }
        for name in main_axes(sweep.manifest)
    ]
    if sweep.explored:
        by_attempt = {
            "name": ATTEMPT,
            "plot": _plot(sweep, ATTEMPT, attempts.SIZE, for_report=for_report),
            "rows": formatting.success_by_attempt(sweep),
            "note": "A later attempt has learned on its own seed, so it is no fair test.",
        }
        found.insert(0, by_attempt)
    return found


def _plot(
    sweep: Sweep, name: str, size: tuple[float, float], *, for_report: bool
) -> dict[str, str]:
    from rpent_nb.widgets.sweep.report import plot_url, plot_urls

    plot = functools.partial(plot_success, by=name)
    return plot_urls(sweep, plot, size) if for_report else {"wide": plot_url(sweep, plot, size)}
