"""The core's one way to the widgets, taken only when a notebook shows something."""


class RichDisplay:
    """Gives a class its picture in a notebook."""

    def _repr_html_(self) -> str:
        from rpent_nb.widgets import to_html

        return to_html(self)
