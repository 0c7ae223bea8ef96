"""The `GoalView` widget: the goal as a checklist. Its view is `front/goal.js`."""

from typing import Any

from rpent_nb.widgets._base.assets import load_script, styles
from rpent_nb.widgets.state.anywidget_view import AnyWidgetView
from rpent_nb.widgets.state.view_model import Subject


class GoalView(AnyWidgetView):
    """The goal's clauses, ticked as they hold at the moment in view, and the cause of a failure.

    These are ground truth. Until the branch in view has ended, there is only a Diagnose button,
    which calls `Session.diagnose`.

    Args:
        subject: A `Session`, a `Run` or a `SavedRun`.
    """

    _esm, _css = load_script("goal.js"), styles("goal.css")

    def __init__(self, subject: Subject) -> None:
        super().__init__(subject)
        self._sent: dict[str, Any] = {}
        self._view_model.attach(self)

    def refresh(self) -> None:
        """Send the checklist and the outcome, if they have changed."""
        view_model = self._view_model
        shown, position = view_model.diagnosis.shown, view_model.cursor.position
        if position is None:
            position = view_model.branch_index.ends[-1]
        found, fault = shown.diagnosis, shown.fault
        clauses = found.goal if found else []
        message = {
            "type": "goal",
            "phase": shown.phase,
            "branch": view_model.branch if view_model.cursor.other else None,
            "clauses": [[clause.text, clause.holds_at(position)] for clause in clauses],
            "title": shown.title,
            "final": shown.is_final,
            "call": fault.call if fault else None,
            "note": self._note(),
            "false_claim": bool(fault and fault.false_claim),
        }
        if message != self._sent:
            self._sent = message
            self._post(message)

    def _note(self) -> str:
        """Return the sentence that goes with the checklist. One about a call is on its card."""
        shown = self._view_model.diagnosis.shown
        found = shown.diagnosis
        if shown.phase == "failed":
            return f"No diagnosis: {shown.problem}"
        if found is None:
            return ""
        if shown.fault:
            return "" if found.call else found.summary
        if found.cause is None:
            return found.summary if found.goal else ""
        if not shown.is_judged:
            return found.summary
        if not self._view_model.open:
            return f"The episode had not ended when it was last saved. So far: {found.summary}"
        return "Not solved yet. No mistake has been found so far."

    def _repr_mimebundle_(self, **settings: Any) -> Any:
        data, metadata = super()._repr_mimebundle_(**settings) or ({}, {})
        return {**data, "text/plain": "<GoalView>"}, metadata

    def _on_hello(self) -> None:
        self._sent = {}
        super()._on_hello()

    def _on_diagnose(self) -> None:
        self._view_model.diagnosis.ask(self._view_model.episode)
