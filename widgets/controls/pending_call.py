"""The planner's pending call, as a form."""

from collections.abc import Callable

from rpent_nb.record.proposal import Proposal
from rpent_nb.session.run import Run
from rpent_nb.widgets._base.factory import mark, show, write
from rpent_nb.widgets.controls.argument_form import Form
from rpent_nb.widgets.controls.tab import Tab
from rpent_nb.widgets.state.types import ClickedPoint, DraftCall


def _identity(run: Run | None) -> tuple[object, ...] | None:
    """What tells a held call from any other. Its place and its arguments may change meanwhile."""
    if run is None or (call := run.pending) is None:
        return None
    return hash(run), call.serial


class PendingCallTab(Tab):
    """A change in the form reaches the call with Apply, Step or Resume."""

    def _build(self) -> None:
        kit = self._kit
        self._shown: tuple[object, ...] | None = None
        self._open: Form | None = None
        self._arguments: object = None
        self._words, self._title = kit.label("rp-words"), kit.label("rp-title")
        self._reason, self._fault = kit.label("rp-note"), kit.label("rp-fault")
        self._slot = kit.box("rp-stack")
        self._edits = kit.box(
            "rp-row",
            kit.button("Apply", self._apply, "Edit the call, and keep holding it"),
            kit.button("Revert", self._revert, "Drop what was typed"),
        )
        parts = (self._words, self._title, self._reason, self._fault, self._slot, self._edits)
        self._call, self._idle = kit.box("rp-stack", *parts), kit.label("rp-note")
        self._has_held = False
        self.box = kit.box("rp-stack", self._call, self._idle)

    @property
    def draft(self) -> DraftCall | None:
        form = self._open
        return DraftCall(form.tool, form.arguments) if form and form.edited else None

    def take(self, pick: ClickedPoint) -> bool:
        return self._open is not None and self._open.take(pick)

    def settle(self, *, edits: bool | None = None) -> Callable[[Run], bool]:
        """A job that is false unless the call that is shown now is still pending.

        Args:
            edits: Whether it gives the call the form's arguments. By default, if they were changed.
        """
        shown, form = self._shown, self._open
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
        run = self._viewer.session.latest_run
        identity, call = _identity(run), run.pending if run else None
        # Between two steps the last call only fades, so that the form does not flicker.
        mark(self._call, "rp-past", call is None)
        paused = self._viewer.status.paused
        self._has_held = paused and (self._has_held or call is not None)
        show(self._call, self._has_held)
        idle = "The next call will be held." if paused else "Pause to hold a call."
        write(self._idle, "" if self._has_held else idle)
        if call is None or run is None:
            self._shown = self._open = None
            return
        if identity != self._shown or call.arguments != self._arguments:
            form = self._form(run.tools[call.tool]) if call.tool in run.tools else None
            if form:
                form.load(call.arguments)
            self._shown, self._open, self._arguments = identity, form, call.arguments
        self._describe(call)

    def _describe(self, call: Proposal) -> None:
        form = self._open
        write(self._words, f"{call.reasoning.strip()}\n{call.text.strip()}".strip())
        write(self._title, f"{call.n}. {call.tool if form else call.code}")
        notes = [
            "called by its code" * (call.cell is not None),
            "edited" * call.edited,
            call.reason,
        ]
        write(self._reason, ", ".join(filter(None, notes)))
        write(self._fault, call.error or "")
        if form:
            form.refresh(mark_edits=True)
        self._slot.children = [form.box] if form else []
        show(self._edits, form is not None and (form.edited or call.error is not None))

    def _apply(self) -> None:
        settle = self.settle(edits=True)
        self._act(lambda session: (run := session.latest_run) and settle(run))

    def _revert(self) -> None:
        self._arguments = None
        self._owner.complain("")
        self._viewer.wake()
