"""The controls: buttons for the run, the tabs, and a box to speak to the planner."""

import contextlib
import functools
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from rpent_nb._util.serial_executor import SessionClosedError
from rpent_nb.errors import UsageError
from rpent_nb.session.run import Run
from rpent_nb.session.saved_run import SavedRun
from rpent_nb.session.session import Session
from rpent_nb.widgets._base.factory import WidgetFactory, mark, show
from rpent_nb.widgets.controls.pending_call import PendingCallTab
from rpent_nb.widgets.controls.pickers import PlannerPicker, TaskPicker
from rpent_nb.widgets.controls.tab import Tab
from rpent_nb.widgets.controls.teleop import Jog, ToolForm
from rpent_nb.widgets.state import planner_choice
from rpent_nb.widgets.state.box_view import BoxView
from rpent_nb.widgets.state.types import ClickedPoint, DraftCall
from rpent_nb.widgets.state.view_model import Subject

_TYPING_S = 0.2  # A text box tells of Enter just before it sends its text.


class Controls(BoxView):
    """Run, step and steer a planner, drive by hand, and pick a task. All of it is also an API.

    Args:
        subject: A `Session` or a `Run`.
    """

    def __init__(self, subject: Subject) -> None:
        if isinstance(subject, SavedRun):
            raise UsageError("A saved run has no controls. Reopen it with .session().")
        super().__init__(subject, "rp-controls")
        viewer = self._viewer
        self._inner = WidgetFactory(lambda: viewer.guard(self))
        self._tab, self._was_active = "Planner", False
        self._draft: DraftCall | None = None
        if viewer.open:
            self._build(self._inner)
            viewer.on_pick.append(self._take)
        viewer.attach(self)

    def refresh(self) -> None:
        """Show the viewer's state."""
        viewer, status = self._viewer, self._viewer.status
        if not viewer.open:
            self._retire()
            return
        if status.active and not self._was_active:
            self._tab = "Planner"
        self._was_active = status.active
        held = status.pending is not None
        for name, shown, enabled in (
            ("Run", not status.active, True),
            ("Start paused", not status.active, True),
            ("Resume", status.active and status.paused, True),
            ("Pause", status.active and not status.paused, True),
            ("Step", status.active, held),
            ("Reject", status.active, held),
            ("Stop", status.active, True),
            ("Say", True, status.active),
        ):
            show(self._buttons[name], shown)
            self._buttons[name].disabled = not enabled
        self._words.placeholder = "Tell the planner" if status.active else "Words for the next run"
        for name, button in self._tab_buttons.items():
            mark(button, "rp-chosen", name == self._tab)
        with contextlib.suppress(SessionClosedError):
            for tab in (self._pending, self._picker, *self._tabs.values()):
                tab.refresh()
                show(tab.box, tab is self._open)
        if (draft := self._open.draft) != self._draft:
            viewer.draft = self._draft = draft
            viewer.wake()

    def close(self) -> None:
        """Remove it from the page, and stop following."""
        if hasattr(self, "_inner"):
            self._let_go()
        super().close()

    @property
    def _open(self) -> Tab:
        planner = self._pending if self._viewer.status.active else self._picker
        return self._tabs.get(self._tab, planner)

    def _build(self, kit: WidgetFactory) -> None:
        viewer = self._viewer
        self._buttons = {
            name: kit.button(name, click, tip, classes)
            for name, click, tip, classes in (
                (
                    "Run",
                    lambda: self._start(paused=False),
                    "Start the planner from here",
                    "rp-primary",
                ),
                ("Start paused", lambda: self._start(paused=True), "Hold each of its calls", ""),
                ("Resume", self._resume, "Let the planner go on", ""),
                ("Pause", lambda: self._steer(Run.pause, True), "Hold its next call", ""),
                ("Step", self._step, "Run the pending call as it is shown", "rp-primary"),
                ("Reject", self._reject, "Refuse it, with the words below as the reason", ""),
                ("Stop", lambda: self._steer(Run.stop, True), "End the run", "rp-danger"),
                ("Say", self._say, "It hears before its next turn", ""),
            )
        }
        *transport, say = self._buttons.values()
        self._pending = PendingCallTab(viewer, kit, self)
        self._picker = PlannerPicker(viewer, kit, self)
        kinds = {"Tools": ToolForm, "Jog": Jog, "Task": TaskPicker}
        self._tabs: dict[str, Tab] = {name: kind(viewer, kit, self) for name, kind in kinds.items()}
        self._tab_buttons = {
            name: kit.button(name, functools.partial(self._turn_to, name), "", "rp-tab")
            for name in ("Planner", *kinds)
        }
        self._words = kit.entry("Words for the planner", self._note_words)
        self._words.on_msg(self._hear_enter)
        tabs = (tab.box for tab in (self._pending, self._picker, *self._tabs.values()))
        self._fill(
            kit.box("rp-row rp-transport", *transport),
            self._error,
            kit.box("rp-tabs", *self._tab_buttons.values()),
            kit.box("rp-tab-body", *tabs),
            kit.box("rp-row rp-say", self._words, say),
        )

    def _retire(self) -> None:
        """Free the widgets of a session that has closed."""
        self._fill(self._kit.label("rp-note", "This session is closed."))
        self._let_go()

    def _let_go(self) -> None:
        viewer = self._viewer
        viewer.detach(self)
        viewer.on_pick = [listener for listener in viewer.on_pick if listener != self._take]
        viewer.draft, viewer.picks, viewer.words = None, {}, contextlib.nullcontext
        self._inner.close()

    def _turn_to(self, name: str) -> None:
        self._tab = name
        self._viewer.wake()

    def _take(self, pick: ClickedPoint) -> None:
        if not self._open.take(pick) and self._tabs["Tools"].take(pick):
            self._turn_to("Tools")

    @contextlib.contextmanager
    def _spoken(self) -> Iterator[str | None]:
        text = self._words.value
        yield text.strip() or None
        if self._words.value == text:
            self._words.value = ""

    def _note_words(self) -> None:
        self._viewer.words = self._spoken

    def _steer(self, job: Callable[[Run], object], urgent: bool = False) -> None:
        self._viewer.act(self, lambda s: (run := s.latest_run) and job(run), urgent=urgent)

    def _start(self, *, paused: bool) -> None:
        picked = self._picker.picked

        def job(session: Session) -> None:
            with self._spoken() as words:
                session.start(planner_choice.run_options(session, picked), paused=paused, say=words)

        self._viewer.follow()
        self._viewer.act(self, job)

    def _step(self) -> None:
        settle = self._pending.settle()
        self._viewer.follow()
        self._steer(lambda run: settle(run) and run.step())

    def _resume(self) -> None:
        settle = self._pending.settle()

        def job(run: Run) -> None:
            settle(run)
            run.resume()

        self._viewer.follow()
        self._steer(job)

    def _reject(self) -> None:
        is_shown = self._pending.settle(edits=False)

        def job(run: Run) -> None:
            if is_shown(run):
                with self._spoken() as words:
                    run.reject(words or "")

        self._steer(job)

    def _say(self, after_s: float = 0) -> None:
        def job(run: Run) -> None:
            time.sleep(after_s)
            with self._spoken() as words:
                if words:
                    run.say(words)

        self._steer(job, urgent=True)

    def _hear_enter(self, _widget: object, message: Mapping[str, Any], _buffers: object) -> None:
        if message.get("event") == "submit" and self._viewer.status.active:
            self._say(_TYPING_S)
