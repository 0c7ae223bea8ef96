"""Render objects as HTML with embedded images, which a saved notebook shows without a kernel."""

import contextlib
import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2

from rpent_nb._util.arrays import Image
from rpent_nb._util.files import relative_to_cwd
from rpent_nb._util.sanitize import abridge
from rpent_nb.diagnosis.findings import Diagnosis
from rpent_nb.env.frame import CameraImages
from rpent_nb.env.sim_thread import find_loaded
from rpent_nb.errors import UsageError
from rpent_nb.record.branches import Branch, Branches, Comparison
from rpent_nb.record.proposal import Proposal
from rpent_nb.record.result import Result
from rpent_nb.record.trace import Trace
from rpent_nb.record.transcript import Message, replies_by_call
from rpent_nb.run_list import RunList
from rpent_nb.session.episode_view import EpisodeView
from rpent_nb.session.exploring.exploration import Exploration
from rpent_nb.session.flash_plans import PlanSummary
from rpent_nb.session.run import Run
from rpent_nb.session.saved_run import SavedRun
from rpent_nb.session.session import Session
from rpent_nb.sweeps.analysis.episodes import EpisodeComparison
from rpent_nb.tools.result import ToolResult
from rpent_nb.widgets.html.plan_map import layout
from rpent_nb.widgets.html.saved_place import SavedPlace
from rpent_nb.widgets.html.side_by_side import columns
from rpent_nb.widgets.html.tile_images import THUMBNAIL, data_url

_SHOWN_CALLS = 100  # The most calls that are listed, which keeps a saved notebook small.
_SHOWN_RUNS = 200  # The most entries of `rp.runs` that are listed.
_PICTURED_CALLS = 8  # Only this many of the last calls get thumbnails.

_templates = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
    undefined=jinja2.StrictUndefined,
)
_templates.filters["abridge"] = abridge


def render(template: str, **values: Any) -> str:
    """Fill a template of `templates/`, escaping all text."""
    return _templates.get_template(template).render(**values)


def cameras(urls: Sequence[str], names: Sequence[str]) -> str:
    """Return the HTML for camera images, given their data URLs and the cameras' names."""
    return _page(pictures=dict(zip(names, urls, strict=False)))


def _pictures(images: Mapping[str, Image], size: int | None = None) -> dict[str, str]:
    if not isinstance(images, CameraImages):
        return {name: data_url(image) for name, image in images.items()}
    # Use any thread that has the scene loaded. A render copy is free even while the robot moves.
    frame = images.with_scene(lambda scene: scene.on(find_loaded(scene.robot, scene.task)))
    return {name: data_url(frame.for_display().render(name, size)) for name in frame}


def _page(
    result: Result | None = None,
    pictures: Mapping[str, str] | None = None,
    trace: Trace | None = None,
    answer: ToolResult | None = None,
    messages: Sequence[Message] = (),
    place: SavedPlace | None = None,
) -> str:
    calls = None if trace is None else list(enumerate(trace, 1))[-_SHOWN_CALLS:]
    pictured = [(n, call.result.images) for n, call in calls or () if call.result.images]
    thumbnails = {n: _pictures(images, THUMBNAIL) for n, images in pictured[-_PICTURED_CALLS:]}
    parts = {"pictures": pictures, "calls": calls, "thumbnails": thumbnails, "answer": answer}
    return render(
        "view.html", result=result, place=place, replies=replies_by_call(messages), **parts
    )


@functools.singledispatch
def to_html(subject: Any) -> str:
    """Return the HTML for any object that has the `RichDisplay` mixin.

    Raises:
        TypeError: If no view is registered for its type.
    """
    raise TypeError(f"No view for {type(subject).__name__}.")


@to_html.register(Session)
@to_html.register(SavedRun)
def _(source: Session | SavedRun) -> str:
    result = source.result
    if isinstance(source, SavedRun) and not source.began:
        return _page(result)
    episode = EpisodeView(source)
    images = (
        {} if result.options.get("no_images") else episode.frame(episode.state_index, on_copy=False)
    )
    place = SavedPlace.of_episode(episode, live=False)
    return _page(result, _pictures(images), source.trace, messages=episode.messages, place=place)


@to_html.register
def _(run: Run) -> str:
    return to_html(run.session)


@to_html.register
def _(result: Result) -> str:
    """Show a result with images of its last state, unless that would mean loading the scene."""
    if result.folder is None:
        return _page(result)
    with contextlib.suppress(UsageError, KeyError):  # Its directory has gone, or is another's.
        saved = SavedRun(result.folder)
        needs_scene = "redrawable" in result.storage.capabilities
        if saved.result.episode == result.episode and (
            not needs_scene or find_loaded(saved.robot, saved.task)
        ):
            head = result.storage.head
            state_index = 0 if head is None else saved.tree.calls[head].state
            if not result.options.get("no_images"):
                return _page(
                    result, _pictures(EpisodeView(saved).frame(state_index, on_copy=False))
                )
    return _page(result)


@to_html.register
def _(trace: Trace) -> str:
    return _page(trace=trace)


@to_html.register
def _(answer: ToolResult) -> str:
    return _page(pictures=_pictures(answer.images), answer=answer)


@to_html.register
def _(branch: Branch) -> str:
    return _page(branch.result, _pictures(branch.images), trace=branch.trace)


@to_html.register
def _(branches: Branches) -> str:
    return render("branches.html", branches=branches.values())


@to_html.register
def _(comparison: Comparison) -> str:
    ends = [(branch, _pictures(branch.images)) for branch in (comparison.one, comparison.other)]
    pairs = comparison.pairs
    return render(
        "comparison.html",
        ends=ends,
        shared=comparison.shared,
        pairs=pairs[:_SHOWN_CALLS],
        left_out=len(pairs[_SHOWN_CALLS:]),
    )


@to_html.register
def _(comparison: EpisodeComparison) -> str:
    return render("side_by_side.html", **columns(comparison))


@to_html.register
def _(diagnosis: Diagnosis) -> str:
    return render("diagnosis.html", diagnosis=diagnosis, most_events=_SHOWN_CALLS)


@to_html.register
def _(runs: RunList) -> str:
    return render(
        "runs.html",
        heading=runs.heading,
        rows=[entry.cells() for entry in runs[:_SHOWN_RUNS]],
        left_out=len(runs[_SHOWN_RUNS:]),
    )


@to_html.register
def _(exploration: Exploration) -> str:
    rows = [
        {
            "Attempt": result.attempt,
            "Outcome": result.headline,
            "Effort": result.effort,
            "Run": relative_to_cwd(result.output_dir),
        }
        for result in exploration.attempts
    ]
    return render("exploration.html", exploration=exploration, rows=rows)


@to_html.register
def _(plan: PlanSummary) -> str:
    return render("plan.html", **layout(plan))


@to_html.register
def _(proposal: Proposal) -> str:
    return render("proposal.html", proposal=proposal)
