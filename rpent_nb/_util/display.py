"""Notebook display. This is the core's only route to the widgets, which load on first use."""

from collections.abc import Callable
from typing import Any, Protocol


class FrontEnd(Protocol):
    """What the core asks of the widgets. `rpent_nb.widgets.hook` implements it."""

    def to_html(self, subject: Any) -> str:
        """Return static HTML for an object that has `RichDisplay`."""

    def to_mimebundle(self, subject: Any) -> dict[str, Any]:
        """Return IPython's display data for an object that has `LiveDisplay`."""

    def sweep_report(self, sweep: Any) -> str:
        """Return a `Sweep`'s report, as a whole HTML page."""

    def sweep_plot(self, sweep: Any, by: str | None, ax: Any) -> Any:
        """Draw `Sweep.plot`, and return its Matplotlib axes."""

    def exploration_plot(self, exploration: Any, ax: Any) -> Any:
        """Draw `Exploration.plot`, and return its Matplotlib axes."""

    def serve_dashboard(self, session: Any, port: int, host: str = ...) -> Callable[[], str]:
        """Serve a `Session`'s panel, and return a function that makes one-time URLs for it."""


def front_end() -> FrontEnd:
    """Load the widgets, through the entry point `display` of `rpent_nb.hooks`."""
    # Imported here, because the sandbox loads this module and can't read `plugins`.
    from rpent_nb._util.plugins import load_hook

    return load_hook("display")


class RichDisplay:
    """A mixin that shows an object as static HTML in a notebook."""

    def _repr_html_(self) -> str:
        return front_end().to_html(self)


class LiveDisplay(RichDisplay):
    """A mixin that shows an object as a live widget, or as HTML where widgets can't be shown."""

    def _repr_mimebundle_(self, **_: object) -> dict[str, Any]:
        return front_end().to_mimebundle(self)
