"""A sweep's tables and a cell for each episode. A click on a cell opens that episode's panel."""

from collections.abc import Mapping
from typing import Any

import anywidget
import ipywidgets
import traitlets

from rpent_nb.errors import RPentError, UsageError, short_repr
from rpent_nb.sweeps.results import Sweep
from rpent_nb.widgets._base.assets import in_a_terminal, script, unrecorded
from rpent_nb.widgets.html import render
from rpent_nb.widgets.panel import Panel


class _Cells(anywidget.AnyWidget):
    _esm = script("grid.js")

    html = traitlets.Unicode().tag(sync=True)
    chosen = traitlets.Int(-1).tag(sync=True)
    error = traitlets.Unicode().tag(sync=True)


class Grid(ipywidgets.VBox):
    """What displaying a `Sweep` gives.

    Attributes:
        panel: That of the episode that is open, if any.
    """

    def __init__(self, sweep: Sweep) -> None:
        if not isinstance(sweep, Sweep):
            raise UsageError(f"Give a Sweep, not {short_repr(sweep)}.")
        self._sweep, self._cells = sweep, _Cells(html=render.to_html(sweep), **unrecorded())
        self.panel: Panel | None = None
        super().__init__([self._cells], **unrecorded())
        self._cells.on_msg(self._receive)

    def show(self, suite: str, task: int, seed: int, config: str | None = None) -> None:
        """Show an episode below the grid, as a click does."""
        saved, old = self._sweep.load(suite, task, seed, config), self.panel
        self._saved, self.panel = saved, Panel(saved)  # A panel does not keep its run alive.
        self.children = (self._cells, self.panel)
        self._cells.chosen = [r.directory for r in self._sweep.records].index(saved.output_dir)
        self._cells.error = ""
        if old:
            old.close()

    def close(self) -> None:
        """Remove it from the page."""
        for name in ("panel", "_cells"):  # It is closed when collected, even if it was never made.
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
    """A sweep's forms for a notebook."""
    return {} if in_a_terminal() else Grid(sweep)._repr_mimebundle_()
