"""The top of the panel: the task, the verdict and cost of the branch in view, and the folder."""

from rpent_nb.errors import for_page
from rpent_nb.record.result import Result
from rpent_nb.widgets._base.factory import Widget, WidgetFactory, set_class, set_text, set_visible
from rpent_nb.widgets.html.saved_place import SavedPlace
from rpent_nb.widgets.state.view_model import ViewModel


class Heading:
    """Describes the branch in view, and says where the episode is saved.

    Args:
        view_model: What to describe.
        factory: Makes its widgets.

    Attributes:
        boxes: Its widgets, from top to bottom.
    """

    def __init__(self, view_model: ViewModel, factory: WidgetFactory) -> None:
        self._view_model = view_model
        label, box = factory.label, factory.box
        self._instruction, self._activity = label("rp-instruction"), label("rp-badge rp-activity")
        self._verdict, self._beside = label("rp-badge rp-verdict"), label("rp-badge rp-beside")
        self._byline, self._folder = label("rp-note rp-byline"), label("rp-note rp-folder")
        self._fault_text, self._fault, self._dismissed = label("rp-error-text"), "", ""
        dismiss = factory.button("Dismiss", self._dismiss, "", "rp-dismiss")
        self._fault_box = box("rp-error rp-fault rp-hidden", self._fault_text, dismiss)
        # Only a style sheet shows these two, because by then there is no kernel to do it.
        self._gone, self._reopen = label(), label("rp-reopen")
        self.boxes: tuple[Widget, ...] = (
            box("rp-gone", self._gone, self._reopen),
            box(
                "rp-head",
                self._instruction,
                box("rp-row rp-badges", self._activity, self._verdict, self._beside),
                box("rp-subhead", self._byline, self._folder),
            ),
            self._fault_box,
        )

    def refresh(self) -> None:
        """Update the heading from the view model."""
        view_model, result = self._view_model, self._view_model.shown_result
        status, other = view_model.status, view_model.other_result
        set_text(self._instruction, result.instruction)
        set_text(self._activity, describe_activity(view_model))
        is_held = bool(status.pending or status.waiting) and not view_model.doing
        set_class(self._activity, "rp-held", is_held)
        set_class(
            self._activity, "rp-busy", bool(status.active or view_model.doing) and not is_held
        )
        _show_verdict(self._verdict, result, named=other is not None)
        _show_verdict(self._beside, other, named=True)
        has_branches = len({*result.storage.branches, result.storage.branch}) > 1
        branch = f"On {view_model.branch}: " if has_branches else ""
        set_text(self._byline, branch + result.byline)

        place = SavedPlace.of_episode(view_model.episode, live=not view_model.saved)
        set_text(self._folder, place.sentence)
        set_text(self._gone, _gone_sentence(place))
        set_text(self._reopen, place.line)

        self._fault = " ".join(
            map(for_page, filter(None, [result.planner_error, *result.warnings]))
        )
        if self._fault != self._dismissed:
            self._dismissed = ""
        set_text(self._fault_text, self._fault)
        set_visible(self._fault_box, self._fault != self._dismissed)

    def _dismiss(self) -> None:
        self._dismissed = self._fault
        self._view_model.wake()


def _show_verdict(badge: Widget, result: Result | None, *, named: bool) -> None:
    """Put a branch's verdict on a badge, after the branch's name if `named`. None hides it."""
    name = f"{result.storage.branch}: " if result and named else ""
    set_text(badge, name + result.verdict if result else "")
    set_class(badge, "rp-solved", bool(result and result.environment_success))


def _gone_sentence(place: SavedPlace) -> str:
    if not place.line:
        return "This panel has lost its kernel. Nothing had happened in this episode."
    return f"This panel has lost its kernel. {place.sentence}. To reopen it, run:"


def describe_activity(view_model: ViewModel) -> str:
    """Return the text of the badge that says what the session is doing."""
    status = view_model.status
    if view_model.doing:
        return f"{view_model.progress or view_model.doing}…"
    if not view_model.open:
        return "saved run" if view_model.saved else "session closed"
    if not status.active:
        return ""
    if status.pending:
        activity = f"paused before call {status.pending.n}"
    else:
        activity = status.waiting or ("waiting for a call" if status.paused else "running")
    # A run is always on the current branch, which need not be the one in view.
    elsewhere = view_model.cursor.branch or view_model.cursor.other
    return f"{view_model.result.storage.branch}: {activity}" if elsewhere else activity
