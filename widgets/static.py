"""Plain HTML with the pictures inside, so that a saved notebook shows them without a kernel."""

import base64
import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2

from rpent_nb.branches import Branch, Branches, Comparison
from rpent_nb.proposal import Proposal
from rpent_nb.result import Result
from rpent_nb.robot import Image
from rpent_nb.saved import SavedRun
from rpent_nb.session import Session
from rpent_nb.tool_result import ToolResult
from rpent_nb.trace import Trace
from rpent_nb.transcript import jpeg

_SHOWN_CALLS = 100

_templates = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
    undefined=jinja2.StrictUndefined,
)


def _pictures(images: Mapping[str, Image] | None) -> dict[str, str]:
    return {name: base64.b64encode(jpeg(image)).decode() for name, image in (images or {}).items()}


def _page(
    result: Result | None = None,
    images: Mapping[str, Image] | None = None,
    trace: Trace | None = None,
    answer: ToolResult | None = None,
) -> str:
    calls = None if trace is None else list(enumerate(trace, 1))
    return _templates.get_template("view.html").render(
        result=result,
        pictures=_pictures(images),
        calls=calls and calls[-_SHOWN_CALLS:],
        answer=answer,
    )


@functools.singledispatch
def to_html(thing: Any) -> str:
    """The HTML for anything that has `RichDisplay`."""
    raise TypeError(f"No view for {type(thing).__name__}.")


@to_html.register
def _(session: Session) -> str:
    result = session.result
    return _page(result, None if result.options["no_images"] else session.images, session.trace)


@to_html.register
def _(saved: SavedRun) -> str:
    return _page(saved.result, trace=saved.trace)  # Pictures would mean loading the scene.


@to_html.register
def _(result: Result) -> str:
    return _page(result)


@to_html.register
def _(trace: Trace) -> str:
    return _page(trace=trace)


@to_html.register
def _(answer: ToolResult) -> str:
    return _page(images=answer.images, answer=answer)


@to_html.register
def _(branch: Branch) -> str:
    return _page(images=branch.images, trace=branch.trace)


@to_html.register
def _(branches: Branches) -> str:
    return _templates.get_template("branches.html").render(branches=branches.values())


@to_html.register
def _(comparison: Comparison) -> str:
    ends = [(branch, _pictures(branch.images)) for branch in (comparison.one, comparison.other)]
    pairs = comparison.pairs
    return _templates.get_template("comparison.html").render(
        ends=ends,
        shared=comparison.shared,
        pairs=pairs[:_SHOWN_CALLS],
        left_out=len(pairs[_SHOWN_CALLS:]),
    )


@to_html.register
def _(proposal: Proposal) -> str:
    return _templates.get_template("proposal.html").render(proposal=proposal)
