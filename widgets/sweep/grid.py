"""A sweep's tables and a cell for each episode. A click on a cell opens that episode's panel."""

from collections.abc import Mapping, Sequence
from typing import Any

import anywidget
import ipywidgets
import traitlets

from rpent_nb.errors import RPentError, UsageError, short_repr, unknown_name_message
from rpent_nb.session.saved_run import SavedRun
from rpent_nb.sweeps.analysis.episodes import (
    UNDIAGNOSED,
    EpisodeAnalysis,
    EpisodeComparison,
    diagnose_missing,
)
from rpent_nb.sweeps.results import Sweep
from rpent_nb.widgets._base.assets import batch_run_keywords, in_a_terminal, load_script
from rpent_nb.widgets._base.factory import Widget
from rpent_nb.widgets.html import render
from rpent_nb.widgets.html.sweep_failures import FILTERS, filters_of
from rpent_nb.widgets.panel import Panel


class _Cells(anywidget.AnyWidget):
    _esm = load_script("grid.js")

    html = traitlets.Unicode().tag(sync=True)
    chosen = traitlets.List(traitlets.Int()).tag(sync=True)  # Places in the sweep's records.
    cause = traitlets.Unicode().tag(sync=True)
    error = traitlets.Unicode().tag(sync=True)


class Grid(ipywidgets.VBox):
    """A sweep's tables, causes of failure and grid of episodes. Displaying a `Sweep` shows this.

    It loads a scene only to open an episode, or to `diagnose`.

    Args:
        sweep: The sweep to show.

    Attributes:
        panel: The `Panel` of the episode that is open below the grid, or None.
        comparison: The two episodes that are open side by side in its place, or None.

    Raises:
        UsageError: If `sweep` is not a `Sweep`.
    """

    def __init__(self, sweep: Sweep) -> None:
        if not isinstance(sweep, Sweep):
            raise UsageError(f"Give a Sweep, not {short_repr(sweep)}.")
        self._sweep = sweep
        self._cells = _Cells(html=render.to_html(sweep), **batch_run_keywords())
        self._opened: Widget | None = None
        self.panel: Panel | None = None
        self.comparison: EpisodeComparison | None = None
        super().__init__([self._cells], **batch_run_keywords())
        self._cells.on_msg(self._receive)

    @property
    def cause(self) -> str | None:
        """What the grid is filtered by, or None. `filter` sets it."""
        return self._cells.cause or None

    def filter(self, cause: str | None = None) -> None:
        """Show only the episodes with one cause, as a click on the filter does.

        Args:
            cause: A cause, `undiagnosed`, `false_claim` or `tool_error`. None shows every episode.

        Raises:
            UsageError: If no episode of the sweep has that cause.
        """
        if cause is not None and cause not in (occurring := self._occurring()):
            raise UsageError(unknown_name_message("episode with the cause", cause, occurring))
        self._cells.cause = cause or ""

    def show(
        self, suite: str, task: int, seed: int, config: str | None = None, call: int | None = None
    ) -> None:
        """Show an episode below the grid, as a click on its cell does.

        Args:
            suite: The episode's suite.
            task: Its task's index.
            seed: Its seed.
            config: Its configuration's name, as for `Sweep.load`.
            call: The number of the call to open it at, from 1. By default, a failed episode opens
                at the moment when it went wrong, and any other at its end.

        Raises:
            UsageError: If the sweep has no such run, or the run has no such call.
        """
        self._show_run(self._sweep.load(suite, task, seed, config), call)

    def _show_run(self, saved: SavedRun, call: int | None = None) -> None:
        index = self._index_of(saved)
        episode = self._sweep.analyses[index]
        self._diagnose([episode])
        panel = Panel(saved)
        try:
            if call is not None:
                panel.show_call(call)
            elif episode.diagnosis and episode.diagnosis.call:
                panel.show_call(episode.diagnosis.call, episode.diagnosis.position)
        except BaseException:
            panel.close()
            raise
        self._open(panel, [index])
        self.panel, self.comparison = panel, None
        self._saved = saved  # A panel does not keep its run alive.

    def show_side_by_side(self, suite: str, task: int, seed: int, a: str, b: str) -> None:
        """Show `Sweep.side_by_side` below the grid, as a click on a disagreement does.

        Args:
            suite: The episode's suite.
            task: Its task's index.
            seed: Its seed.
            a: The name of the configuration on the left.
            b: The name of the configuration on the right.

        Raises:
            UsageError: If a configuration is unknown, or either episode has no run or is damaged.
        """
        indices = [self._index_of(self._sweep.load(suite, task, seed, name)) for name in (a, b)]
        self._diagnose([self._sweep.analyses[index] for index in indices])
        comparison = self._sweep.side_by_side(suite, task, seed, a, b)
        self._open(ipywidgets.HTML(render.to_html(comparison)), indices)
        self.panel, self.comparison = None, comparison

    def diagnose(self) -> None:
        """Work out the missing diagnoses as `Sweep.diagnose` does, and show them."""
        diagnose_missing(self._sweep.analyses)
        self._redraw()

    def close(self) -> None:
        """Remove the grid, and what is open below it, from the page."""
        for name in ("_opened", "_cells"):  # `__del__` calls this even if `__init__` failed.
            if part := getattr(self, name, None):
                part.close()
        super().close()

    def _occurring(self) -> list[str]:
        found = {name for episode in self._sweep.analyses for name in filters_of(episode)}
        return [name for name in FILTERS if name in found]

    def _index_of(self, saved: SavedRun) -> int:
        return [record.directory for record in self._sweep.records].index(saved.output_dir)

    def _diagnose(self, episodes: Sequence[EpisodeAnalysis]) -> None:
        """Diagnose any of these that needs it. The view says if that fails, so nothing warns."""
        if any(episode.cause == UNDIAGNOSED and not episode.problem for episode in episodes):
            diagnose_missing(episodes)
            self._redraw()

    def _redraw(self) -> None:
        self._cells.html = render.to_html(self._sweep)
        if self.cause not in self._occurring():
            self.filter(None)

    def _open(self, widget: Widget, indices: list[int]) -> None:
        old, self._opened = self._opened, widget
        self.children = (self._cells, widget)
        self._cells.chosen, self._cells.error = indices, ""
        if old:
            old.close()

    def _receive(self, _widget: object, message: Mapping[str, Any], _buffers: object) -> None:
        entries = [self._sweep.records[index].entry for index in message.get("indices", ())]
        try:
            if not entries:
                self.diagnose()
                return
            config, suite, task, seed = entries[0]
            if len(entries) == 1:
                self._show_run(self._sweep.load_entry(entries[0]))
            else:
                self.show_side_by_side(suite, task, seed, config, entries[1].config)
        except RPentError as error:
            self._cells.error = str(error)
        finally:
            self._cells.send({"answered": True})

    def _repr_mimebundle_(self, **settings: Any) -> dict[str, Any]:
        data = super()._repr_mimebundle_(**settings)
        return {**data, "text/html": self._cells.html, "text/plain": repr(self._sweep)}

    def __repr__(self) -> str:
        return f"<Grid of {self._sweep!r}>"


def bundle(sweep: Sweep) -> dict[str, Any]:
    """Return IPython's display data for a sweep. It is empty in a terminal."""
    return {} if in_a_terminal() else Grid(sweep)._repr_mimebundle_()
