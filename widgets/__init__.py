"""How sessions, traces and results look in a notebook."""

from rpent_nb.widgets.static import to_html

__all__ = ["to_html"]
