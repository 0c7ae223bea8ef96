"""The base class of the tabs in `Controls`."""

from collections.abc import Callable

from rpent_nb.session.session import Session
from rpent_nb.tools.definition import Tool
from rpent_nb.widgets._base.factory import Widget, WidgetFactory
from rpent_nb.widgets.controls.argument_form import Form
from rpent_nb.widgets.state.types import ClickedPoint, DraftCall
from rpent_nb.widgets.state.view_model import ViewModel, Watcher


class Tab:
    """One tab of the controls. A subclass makes its widgets in `_build`, and puts them in `box`.

    Args:
        view_model: What the tab shows.
        factory: Makes its widgets.
        parent: The widget that shows its errors.
    """

    box: Widget

    def __init__(self, view_model: ViewModel, factory: WidgetFactory, parent: Watcher) -> None:
        self._view_model = view_model
        self._factory = factory
        self._parent = parent
        self._forms: dict[str, Form] = {}
        self._build()

    @property
    def available(self) -> bool:
        """Whether the robot has what this tab needs. If not, the tab is hidden."""
        return True

    @property
    def draft(self) -> DraftCall | None:
        """The call that a person is filling in on this tab, if any."""
        return None

    @property
    def edits_code(self) -> bool:
        """Whether the tab needs the room for a code editor."""
        return False

    def use_click(self, clicked: ClickedPoint) -> bool:
        """Offer the tab a click on a camera's image, and return whether it was used."""
        return False

    def refresh(self) -> None:
        """Update the tab from the view model."""
        raise NotImplementedError

    def _build(self) -> None:
        raise NotImplementedError

    def _act(self, job: Callable[[Session], object], *, urgent: bool = False) -> None:
        self._view_model.act(self._parent, job, urgent=urgent)

    def _form(self, tool: Tool) -> Form:
        form = self._forms.get(tool.name)
        if form is None or form.schema != tool.schema:  # A user-defined tool can be redefined.
            self._forms[tool.name] = form = Form(self._factory, tool.schema, self._view_model.wake)
        return form
