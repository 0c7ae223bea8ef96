"""The tab that shows a paused planner's pending call as an editable form."""

from collections.abc import Callable

from rpent_nb.record.proposal import Proposal
from rpent_nb.session.run import Run
from rpent_nb.widgets._base.factory import set_class, set_text, set_visible
from rpent_nb.widgets.controls.argument_form import Form
from rpent_nb.widgets.controls.tab import Tab
from rpent_nb.widgets.state.types import ClickedPoint, DraftCall


def _identity(run: Run | None) -> tuple[object, ...] | None:
    """Identify a run's pending call, even if its number and arguments change while it is held."""
    if run is None or (call := run.pending) is None:
        return None
    return hash(run), call.serial


class PendingCallTab(Tab):
    """Shows the pending call. Edits in the form take effect on Apply, Step or Resume."""

    def _build(self) -> None:
        factory = self._factory
        self._shown: tuple[object, ...] | None = None
        self._open_form: Form | None = None
        self._arguments: object = None
        self._message, self._title = factory.label("rp-message"), factory.label("rp-title")
        self._reason, self._fault = factory.label("rp-note"), factory.label("rp-fault")
        self._slot = factory.box("rp-stack")
        self._edit_buttons = factory.box(
            "rp-row rp-pinned",
            factory.button("Apply", self._apply, "Edit the call, and keep holding it"),
            factory.button("Revert", self._revert, "Drop what was typed"),
        )
        parts = (
            self._message,
            self._title,
            self._reason,
            self._fault,
            self._slot,
            self._edit_buttons,
        )
        self._call, self._idle = factory.box("rp-stack", *parts), factory.label("rp-note")
        self._has_held = False
        self._coding_run: int | None = None  # The hash of the run in progress, once it holds code.
        self.box = factory.box("rp-stack rp-scrolls", self._call, self._idle)

    @property
    def draft(self) -> DraftCall | None:
        form = self._open_form
        return DraftCall(form.tool, form.arguments) if form and form.edited else None

    @property
    def edits_code(self) -> bool:
        # It holds until the run ends, so that Step stays under the pointer from call to call.
        return self._coding_run is not None

    def use_click(self, clicked: ClickedPoint) -> bool:
        return self._open_form is not None and self._open_form.use_click(clicked)

    def prepare_edit(self, *, edits: bool | None = None) -> Callable[[Run], bool]:
        """Capture the form as it is now, for an action that runs later in the background.

        Args:
            edits: Whether to give the call the form's arguments. By default, if they were changed.

        Returns:
            A function that applies the edits to a run's pending call and returns True. If the call
            shown now is no longer pending, it changes nothing and returns False.
        """
        shown, form = self._shown, self._open_form
        arguments = form.arguments if form and (form.edited if edits is None else edits) else None

        def job(run: Run) -> bool:
            call = run.pending
            if call is None or _identity(run) != shown:
                return False
            if arguments is not None:
                run.edit(**{**dict.fromkeys(call.arguments), **arguments})
            return True

        return job

    def refresh(self) -> None:
        run = self._view_model.session.latest_run
        identity, call = _identity(run), run.pending if run else None
        # Between two steps the last call only fades, so that the form does not flicker.
        set_class(self._call, "rp-past", call is None)
        if not self._view_model.status.active or hash(run) != self._coding_run:
            self._coding_run = None
        paused = self._view_model.status.paused
        self._has_held = paused and (self._has_held or call is not None)
        set_visible(self._call, self._has_held)
        idle = "The next call will be held." if paused else "Pause to hold a call."
        set_text(self._idle, "" if self._has_held else idle)
        if call is None or run is None:
            self._shown = self._open_form = None
            return
        if identity != self._shown or call.arguments != self._arguments:
            tool = run.tools.get(call.tool)
            if tool and not call.arguments.keys().isdisjoint(tool.unlisted_arguments):
                tool = tool.fully_listed  # Or an edit would drop those arguments.
            form = self._form(tool) if tool else None
            if form:
                form.load(call.arguments)
            self._shown = identity
            self._open_form = form
            self._arguments = call.arguments
        if self._open_form and self._open_form.has_editor:
            self._coding_run = hash(run)
        self._describe(call)

    def _describe(self, call: Proposal) -> None:
        form = self._open_form
        set_text(self._message, f"{call.reasoning.strip()}\n{call.text.strip()}".strip())
        set_text(self._title, f"{call.n}. {call.tool if form else call.code}")
        notes = []
        if call.cell is not None:
            notes.append("called by its code")
        if call.edited:
            notes.append("edited")
        if call.reason:
            notes.append(call.reason)
        set_text(self._reason, ", ".join(notes))
        set_text(self._fault, call.error or "")
        if form:
            form.refresh(mark_edits=True)
        self._slot.children = [form.box] if form else []
        set_visible(
            self._edit_buttons, form is not None and (form.edited or call.error is not None)
        )

    def _apply(self) -> None:
        prepare_edit = self.prepare_edit(edits=True)
        self._act(lambda session: (run := session.latest_run) and prepare_edit(run))

    def _revert(self) -> None:
        self._arguments = None
        self._parent.complain("")
        self._view_model.wake()
