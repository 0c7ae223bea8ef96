"""A sweep's tables and a cell for each episode. A click on a cell opens that episode's panel."""

from collections.abc import Mapping
from typing import Any

import anywidget
import ipywidgets
import traitlets

from rpent_nb.errors import RPentError, UsageError, short_repr
from rpent_nb.sweeps.results import Sweep
from rpent_nb.widgets._base.assets import batch_run_keywords, in_a_terminal, load_script
from rpent_nb.widgets.html import render
from rpent_nb.widgets.panel import Panel


class _Cells(anywidget.AnyWidget):
    _esm = load_script("grid.js")

    html = traitlets.Unicode().tag(sync=True)
    chosen = traitlets.Int(-1).tag(sync=True)
    error = traitlets.Unicode().tag(sync=True)


class Grid(ipywidgets.VBox):
    """A sweep's tables, and a grid of its episodes. Displaying a `Sweep` shows this.

    Args:
        sweep: The sweep to show.

    Attributes:
        panel: The `Panel` of the episode that is open below the grid, or None.

    Raises:
        UsageError: If `sweep` is not a `Sweep`.
    """

    def __init__(self, sweep: Sweep) -> None:
        if not isinstance(sweep, Sweep):
            raise UsageError(f"Give a Sweep, not {short_repr(sweep)}.")
        self._sweep = sweep
        self._cells = _Cells(html=render.to_html(sweep), **batch_run_keywords())
        self.panel: Panel | None = None
        super().__init__([self._cells], **batch_run_keywords())
        self._cells.on_msg(self._receive)

    def show(self, suite: str, task: int, seed: int, config: str | None = None) -> None:
        """Show an episode below the grid, as a click on its cell does.

        Args:
            suite: The episode's suite.
            task: Its task's index.
            seed: Its seed.
            config: Its configuration's name, as for `Sweep.load`.
        """
        saved = self._sweep.load(suite, task, seed, config)
        old = self.panel
        self.panel = Panel(saved)
        self._saved = saved  # A panel does not keep its run alive.
        self.children = (self._cells, self.panel)
        self._cells.chosen = [r.directory for r in self._sweep.records].index(saved.output_dir)
        self._cells.error = ""
        if old:
            old.close()

    def close(self) -> None:
        """Remove the grid and its panel from the page."""
        for name in ("panel", "_cells"):  # `__del__` calls this even if `__init__` failed.
            if part := getattr(self, name, None):
                part.close()
        super().close()

    def _receive(self, _widget: object, message: Mapping[str, Any], _buffers: object) -> None:
        config, suite, task, seed = self._sweep.records[message["index"]].entry
        try:
            self.show(suite, task, seed, config)
        except RPentError as error:
            self._cells.error = str(error)

    def _repr_mimebundle_(self, **settings: Any) -> dict[str, Any]:
        data = super()._repr_mimebundle_(**settings)
        return {**data, "text/html": self._cells.html, "text/plain": repr(self._sweep)}

    def __repr__(self) -> str:
        return f"<Grid of {self._sweep!r}>"


def bundle(sweep: Sweep) -> dict[str, Any]:
    """Return IPython's display data for a sweep. It is empty in a terminal."""
    return {} if in_a_terminal() else Grid(sweep)._repr_mimebundle_()
