"""A sweep's report: one HTML page, with no script and nothing to fetch."""

import base64
import io
import json
from collections.abc import Callable
from typing import Any

from matplotlib.figure import Figure

from rpent_nb.sweeps import formatting
from rpent_nb.sweeps.analysis.episodes import EpisodeAnalysis
from rpent_nb.sweeps.manifest import Configuration
from rpent_nb.sweeps.results import Sweep
from rpent_nb.widgets.html import render
from rpent_nb.widgets.html.sweep_context import overview
from rpent_nb.widgets.html.sweep_failures import clip, filters_of
from rpent_nb.widgets.plots.sweep import plot_cost, plot_success, success_size

_MOST_ROWS = 2000  # The most unsolved episodes that are listed, and the most tasks.
_TEXT_BYTES = 4000  # The most for one text in a table.
_COLUMN_BYTES = 400_000  # With many unsolved episodes, each text gets an equal share of this.


def page(sweep: Sweep) -> str:
    """Return a sweep's report as HTML, with the diagnoses at hand. It loads no scene."""
    plots = {"Success by suite": plot_url(sweep, plot_success, success_size(sweep))}
    if len(sweep.configs) > 1:
        plots["Success against cost"] = plot_url(sweep, plot_cost, (7, 3.2))
    unsolved = [
        episode
        for kind in ("error", "failed")
        for episode in sweep.analyses
        if episode.record.outcome == kind
    ]
    listed, tasks = unsolved[:_MOST_ROWS], formatting.summary(sweep, "task")
    text_bytes = min(_TEXT_BYTES, _COLUMN_BYTES // max(len(listed), 1))
    return render.render(
        "report.html",
        name=sweep.output_dir.name,
        plots=plots,
        tasks=tasks[:_MOST_ROWS],
        more_tasks=len(tasks[_MOST_ROWS:]),
        unsolved=[_unsolved_row(episode, text_bytes) for episode in listed],
        unsolved_filters=[filters_of(episode) for episode in listed],
        more_unsolved=len(unsolved[_MOST_ROWS:]),
        setups=[config_row(sweep, *item) for item in sweep.manifest.configs.items()],
        **overview(sweep, for_report=True),
    )


def _unsolved_row(episode: EpisodeAnalysis, text_bytes: int) -> dict[str, str]:
    """Return an episode's row in the table of errors and failures."""
    result, diagnosis = episode.record.result, episode.diagnosis
    assert result
    outcome: str = diagnosis.cause if diagnosis and diagnosis.cause else "failed"
    if episode.record.outcome == "error":
        outcome = f"{result.error_kind} error"
    return {
        "Episode": str(episode.record.entry),
        "Outcome": outcome,
        "Diagnosis": clip(diagnosis.summary, text_bytes) if diagnosis else "",
        "Ending": result.headline,
        "Words": clip(result.planner_error or result.finish_summary or "", text_bytes),
    }


def config_row(sweep: Sweep, name: str, config: Configuration) -> dict[str, str]:
    """Return a configuration's row in the table of options and versions."""
    results = (r.result for r in sweep.records if r.result and r.entry.config == name)
    used = sorted({item for result in results for item in result.versions.items()})
    options = {"planner": config.options.get("planner")} | config.identity()
    options |= {name: f"sha256:{digest[:12]}" for name, digest in config.hashes.items()}
    options |= {
        name: clip(text, _TEXT_BYTES) for name, text in options.items() if isinstance(text, str)
    }
    if "planner" in config.hashes:
        options["planner"] = f"{config.options.get('planner')} {options['planner']}"
    return {
        "Config": name,
        "Options that are not the defaults": json.dumps(options, ensure_ascii=False),
        "Versions": ", ".join(f"{package} {version}" for package, version in used),
    }


def plot_url(sweep: Sweep, plot: Callable[..., Any], size: tuple[float, float]) -> str:
    """Draw a plot of `size` inches, and return it as the data URL of an SVG."""
    figure, file = Figure(size, layout="constrained"), io.BytesIO()
    plot(sweep, ax=figure.add_subplot())
    figure.savefig(
        file, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Type", "Format"))
    )
    return f"data:image/svg+xml;base64,{base64.b64encode(file.getvalue()).decode()}"
