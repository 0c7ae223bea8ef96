"""What the template needs to show one episode under two configurations, call by call."""

from typing import Any

from rpent_nb.diagnosis.findings import Diagnosis
from rpent_nb.errors import format_error
from rpent_nb.record.trace import CallRecord
from rpent_nb.session.episode_view import EpisodeView
from rpent_nb.session.saved_run import SavedRun
from rpent_nb.sweeps.analysis.episodes import EpisodeComparison
from rpent_nb.widgets.html.tile_images import data_url

_SHOWN_CALLS = 100  # The most rows after the first difference, and the most shared calls.
_PICTURED_CALLS = 12  # On each side, the first so many calls that moved the robot get a picture.
_CALL_SIZE = 224  # The longer side of a picture, in pixels.


class _Illustrator:
    """Draws one run's states through its first camera, and gives up after one fault."""

    def __init__(self, saved: SavedRun) -> None:
        self._view = EpisodeView(saved)
        self.problem = ""

    def draw(self, state: int) -> str | None:
        if not self.problem:
            try:
                frame = self._view.frame(state, _CALL_SIZE, on_copy=False)
                return data_url(frame.render(next(iter(frame))))
            except Exception as error:  # A robot's plug-in may raise anything as it loads.
                self.problem = format_error(error)
        return None


def columns(comparison: EpisodeComparison) -> dict[str, Any]:
    """Return the values for `side_by_side.html`. Drawing the pictures may load the scene."""
    shared = comparison.shared
    branches = comparison.one, comparison.other
    sides = [
        {"branch": branch, **_side(saved, diagnosis, shared)}
        for branch, saved, diagnosis in zip(
            branches, comparison.runs, comparison.diagnoses, strict=True
        )
    ]
    return {
        "result": comparison.runs[0].result,
        "shared": shared,
        "shared_calls": list(enumerate(comparison.one.trace[:shared], 1))[-_SHOWN_CALLS:],
        "sides": sides,
        "numbers": sorted({n for side in sides for n in side["calls"]}),
        "left_out": sum(
            not any(n in side["calls"] for side in sides) for n, *_ in comparison.pairs
        ),
    }


def _side(saved: SavedRun, diagnosis: Diagnosis | None, shared: int) -> dict[str, Any]:
    illustrator, trace = _Illustrator(saved), saved.trace
    fault = diagnosis.call if diagnosis else None
    later = dict(list(enumerate(trace, 1))[shared:])
    pictured = [n for n, call in later.items() if call.moved][:_PICTURED_CALLS]

    def cell(n: int, call: CallRecord) -> dict[str, Any]:
        picture = illustrator.draw(call.state) if n in pictured or n == fault else None
        return {"call": call, "picture": picture, "went_wrong": n == fault}

    moment, caption = saved.last_row, "At the end"
    if diagnosis and diagnosis.state is not None:
        moment, caption = diagnosis.state, "Where it went wrong"
    return {
        "diagnosis": diagnosis,
        "moment": illustrator.draw(moment),
        "caption": caption,
        "before": illustrator.draw(trace[shared - 1].state if shared else 0),
        "calls": {
            n: cell(n, call)
            for n, call in later.items()
            if n <= shared + _SHOWN_CALLS or n == fault
        },
        "problem": illustrator.problem,
    }
