"""A sweep's tables and a cell for each episode. A click on a cell opens that episode's panel."""

from collections.abc import Sequence
from typing import Any

import traitlets

from rpent_nb.errors import UsageError, short_repr, unknown_name_message
from rpent_nb.session.saved_run import SavedRun
from rpent_nb.sweeps.analysis.episodes import (
    UNDIAGNOSED,
    EpisodeAnalysis,
    EpisodeComparison,
    diagnose_missing,
)
from rpent_nb.sweeps.results import Sweep
from rpent_nb.widgets._base.assets import load_script
from rpent_nb.widgets._base.background import JobQueue, finish_before_exit
from rpent_nb.widgets._base.messenger import Messenger
from rpent_nb.widgets.drilldown import LOADING, Drilldown, Opened
from rpent_nb.widgets.html import render
from rpent_nb.widgets.html.sweep_failures import FILTERS, filters_of
from rpent_nb.widgets.panel import Panel


class _Cells(Messenger):
    _esm = load_script("grid.js")

    html = traitlets.Unicode().tag(sync=True)
    chosen = traitlets.List(traitlets.Int()).tag(sync=True)  # Places in the sweep's records.
    cause = traitlets.Unicode().tag(sync=True)
    diagnosing = traitlets.Bool().tag(sync=True)


class _SideBySide(Messenger):
    _esm = load_script("markup.js")

    html = traitlets.Unicode().tag(sync=True)

    def __init__(self, comparison: EpisodeComparison) -> None:
        super().__init__({}, html=render.to_html(comparison))
        self.comparison = comparison


class Grid(Drilldown):
    """A sweep's tables, causes of failure and grid of episodes. Displaying a `Sweep` shows this.

    An episode opens in the grid's place, and `back` returns to the grid. It loads a scene only to
    open an episode, or to `diagnose`.

    Args:
        sweep: The sweep to show.

    Raises:
        UsageError: If `sweep` is not a `Sweep`.
    """

    def __init__(self, sweep: Sweep) -> None:
        if not isinstance(sweep, Sweep):
            raise UsageError(f"Give a Sweep, not {short_repr(sweep)}.")
        self._sweep = sweep
        handlers = {"open": self._on_open, "filter": self.filter, "diagnose": self._on_diagnose}
        self._cells = _Cells(handlers, html=render.to_html(sweep))
        super().__init__(self._cells, "Back to the grid")

    @property
    def comparison(self) -> EpisodeComparison | None:
        """The two episodes that are open side by side, or None."""
        opened = self._opened
        return opened.widget.comparison if opened and not opened.saved else None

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
        """Show an episode in the grid's place, as a click on its cell does.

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
        saved = self._sweep.load(suite, task, seed, config)
        indices = [self._index_of(saved)]
        self._show(self._title(indices), self._open_run(saved, call))
        self._cells.chosen = indices

    def show_side_by_side(self, suite: str, task: int, seed: int, a: str, b: str) -> None:
        """Show `Sweep.side_by_side` in the grid's place, as a click on a disagreement does.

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
        self._show(self._title(indices), self._open_pair(indices))
        self._cells.chosen = indices

    def diagnose(self) -> None:
        """Work out the missing diagnoses as `Sweep.diagnose` does, and show them."""
        diagnose_missing(self._sweep.analyses)
        self._redraw()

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

    def _title(self, indices: Sequence[int]) -> str:
        first, *others = (self._sweep.records[index].entry for index in indices)
        return f"{first}, beside {others[0].config}" if others else str(first)

    def _open_run(self, saved: SavedRun, call: int | None = None) -> Opened:
        episode = self._sweep.analyses[self._index_of(saved)]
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
        return Opened(panel, saved)

    def _open_pair(self, indices: Sequence[int]) -> Opened:
        self._diagnose([self._sweep.analyses[index] for index in indices])
        (a, suite, task, seed), (b, *_) = (self._sweep.records[index].entry for index in indices)
        return Opened(_SideBySide(self._sweep.side_by_side(suite, task, seed, a, b)))

    def _on_open(self, indices: list[int]) -> None:
        def make() -> Opened:
            if len(indices) > 1:
                return self._open_pair(indices)
            return self._open_run(self._sweep.load_entry(self._sweep.records[indices[0]].entry))

        self._show_soon(self._title(indices), LOADING, make)
        self._cells.chosen = indices

    def _on_diagnose(self) -> None:
        def job() -> None:
            try:
                finish_before_exit(self.diagnose)
            except Exception as error:
                self._cells.complain(error)
            finally:
                self._cells.diagnosing = False

        if not self._cells.diagnosing:
            self._cells.diagnosing = True
            JobQueue().add(job)

    def _repr_mimebundle_(self, **settings: Any) -> dict[str, Any]:
        data = super()._repr_mimebundle_(**settings)
        return {**data, "text/html": self._cells.html, "text/plain": repr(self._sweep)}

    def __repr__(self) -> str:
        return f"<Grid of {self._sweep!r}>"
