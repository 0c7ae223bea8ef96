"""What the tabs of the controls have in common."""

from collections.abc import Callable

from rpent_nb.session.session import Session
from rpent_nb.tools.definition import Tool
from rpent_nb.widgets._base.factory import Widget, WidgetFactory
from rpent_nb.widgets.controls.argument_form import Form
from rpent_nb.widgets.state.types import ClickedPoint, DraftCall
from rpent_nb.widgets.state.view_model import ViewModel, Watcher


class Tab:
    """One job's widgets, in `box`.

    Args:
        viewer: What they show.
        kit: What makes them.
        owner: What shows their errors.
    """

    box: Widget

    def __init__(self, viewer: ViewModel, kit: WidgetFactory, owner: Watcher) -> None:
        self._viewer, self._kit, self._owner = viewer, kit, owner
        self._forms: dict[str, Form] = {}
        self._build()

    @property
    def draft(self) -> DraftCall | None:
        """The call that is being filled in."""
        return None

    def take(self, pick: ClickedPoint) -> bool:
        """Use a click on a picture, and say whether it did."""
        return False

    def refresh(self) -> None:
        """Show the viewer's state."""
        raise NotImplementedError

    def _build(self) -> None:
        raise NotImplementedError

    def _act(self, job: Callable[[Session], object], *, urgent: bool = False) -> None:
        self._viewer.act(self._owner, job, urgent=urgent)

    def _form(self, tool: Tool) -> Form:
        form = self._forms.get(tool.name)
        if form is None or form.schema != tool.schema:  # A user's tool may be defined anew.
            self._forms[tool.name] = form = Form(self._kit, tool.schema, self._viewer.wake)
        return form
