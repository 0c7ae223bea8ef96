"""The `Controls` widget: buttons for the run, the tabs, and a box for messages to the planner."""

import contextlib
import functools
import time
from collections.abc import Callable, Mapping
from typing import Any

from rpent_nb._util.serial_executor import SessionClosedError
from rpent_nb.errors import UsageError
from rpent_nb.session.episode_view import EpisodeView
from rpent_nb.session.run import Run
from rpent_nb.session.saved_run import SavedRun
from rpent_nb.widgets._base.factory import WidgetFactory, set_class, set_text, set_visible
from rpent_nb.widgets.controls.click_actions import ClickActions
from rpent_nb.widgets.controls.message_box import MessageBox
from rpent_nb.widgets.controls.pending_call import PendingCallTab
from rpent_nb.widgets.controls.planner_picker import PlannerPicker
from rpent_nb.widgets.controls.run_starter import RunStarter
from rpent_nb.widgets.controls.tab import Tab
from rpent_nb.widgets.controls.task_picker import TaskPicker
from rpent_nb.widgets.controls.teleop import Jog, ToolForm
from rpent_nb.widgets.state.box_view import BoxView
from rpent_nb.widgets.state.types import ClickedPoint, DraftCall
from rpent_nb.widgets.state.view_model import Subject

_TYPING_S = 0.2  # A text box reports Enter just before it sends its text, so wait for the text.


class Controls(BoxView):
    """Run, step and steer a planner, drive by hand, and pick a task. Code can do all this too.

    Args:
        subject: A `Session` or a `Run`.

    Raises:
        UsageError: If `subject` is a saved run, which has nothing to control.
    """

    def __init__(self, subject: Subject) -> None:
        if isinstance(subject, SavedRun):
            message = "A saved run has no controls."
            if EpisodeView(subject).has("restorable"):
                message += " Reopen it with .session()."
            raise UsageError(message)
        super().__init__(subject, "rp-controls")
        view_model = self._view_model
        self._session_widgets = WidgetFactory(lambda: view_model.guard(self))
        self._tab = "Planner"
        self._was_active = False
        self._draft: DraftCall | None = None
        if view_model.open:
            self._build(self._session_widgets)
            view_model.click_listeners.append(self._use_click)
        view_model.attach(self)

    def refresh(self) -> None:
        """Update the buttons and the tabs from the view model."""
        view_model, status = self._view_model, self._view_model.status
        if not view_model.open:
            self._show_closed()
            return
        if status.active and not self._was_active:
            self._tab = "Planner"
        self._was_active = status.active
        held = status.pending is not None
        for name, shown, enabled in (
            ("Resume", status.active and status.paused, True),
            ("Pause", status.active and not status.paused, True),
            ("Step", status.active, held),
            ("Reject", status.active, held),
            ("Stop", status.active, True),
            ("Say", True, status.active),
        ):
            set_visible(self._buttons[name], shown)
            self._buttons[name].disabled = not enabled
        with contextlib.suppress(SessionClosedError):
            for tab in (*self._tabs.values(), self._pending, self._click_actions):
                tab.refresh()
            self._picker.next_task = self._tasks.picked.suite, self._tasks.picked.task
            for part in (self._picker, self._starter, self._message):
                part.refresh()
        if not self._open_tab.available:
            self._tab = "Planner"
        for tab in (self._pending, self._picker, *self._tabs.values()):
            set_visible(tab.box, tab is self._open_tab)
        for name, button in self._tab_buttons.items():
            set_class(button, "rp-chosen", name == self._tab)
            set_visible(button, name not in self._tabs or self._tabs[name].available)
        set_class(self, "rp-coding", self._pending.edits_code or self._open_tab.edits_code)
        # Step and Resume use the pending call's form, so the picture does, whichever tab is open.
        draft = (self._pending if status.active else self._open_tab).draft
        set_text(self._picture_note, self._explain_picture() if held else "")
        if draft != self._draft:
            view_model.draft = self._draft = draft
            view_model.wake()

    def close(self) -> None:
        """Remove the controls from the page, and stop updating them."""
        if hasattr(self, "_session_widgets"):  # `__del__` calls this even if `__init__` failed.
            self._disconnect()
        super().close()

    @property
    def _open_tab(self) -> Tab:
        planner = self._pending if self._view_model.status.active else self._picker
        return self._tabs.get(self._tab, planner)

    def _explain_picture(self) -> str:
        """Say what is drawn, if the pending call is held while another tab is open."""
        if self._open_tab is self._pending:
            return ""
        notes = []
        if self._open_tab.draft:
            notes.append("Only the pending call is drawn.")
        if self._pending.draft:
            notes.append("Step and Resume use your edits to the pending call.")
        return " ".join(notes)

    def _build(self, factory: WidgetFactory) -> None:
        view_model = self._view_model
        self._buttons = {
            name: factory.button(name, click, tip, classes)
            for name, click, tip, classes in (
                ("Resume", self._resume, "Let the planner go on", ""),
                (
                    "Pause",
                    lambda: self._act_on_run(Run.pause, urgent=True),
                    "Hold its next call",
                    "",
                ),
                ("Step", self._step, "Run the pending call as it is shown", "rp-primary"),
                ("Reject", self._reject, "Refuse it, with the words below as the reason", ""),
                (
                    "Stop",
                    lambda: self._act_on_run(Run.stop, urgent=True),
                    "End the run",
                    "rp-danger",
                ),
                ("Say", self._say, "It hears before its next turn", ""),
            )
        }
        *transport, say = self._buttons.values()
        self._pending = PendingCallTab(view_model, factory, self)
        self._picker = PlannerPicker(view_model, factory, self)
        self._click_actions = ClickActions(view_model, factory, self)
        self._tasks = TaskPicker(view_model, factory, self)
        self._tabs: dict[str, Tab] = {
            "Tools": ToolForm(view_model, factory, self),
            "Jog": Jog(view_model, factory, self),
            "Task": self._tasks,
        }
        self._tab_buttons = {
            name: factory.button(name, functools.partial(self._select_tab, name), "", "rp-tab")
            for name in ("Planner", *self._tabs)
        }
        self._message = MessageBox(view_model, factory)
        self._message.entry.on_msg(self._on_enter)
        self._starter = RunStarter(
            view_model,
            factory,
            self,
            planners=self._picker,
            tasks=self._tasks,
            message=self._message,
        )
        self._picture_note = factory.label("rp-heads-up")
        tabs = (tab.box for tab in (self._pending, self._picker, *self._tabs.values()))
        self._fill(
            factory.box("rp-row rp-transport", *self._starter.buttons, *transport),
            self._starter.notes,
            self._click_actions.box,
            factory.box("rp-tabs", *self._tab_buttons.values()),
            factory.box("rp-tab-body", *tabs),
            # These come and go as a person types, so they are where they move no field or button.
            self._error,
            self._starter.notice,
            self._picture_note,
            factory.box("rp-row rp-say", self._message.entry, say),
        )

    def _show_closed(self) -> None:
        """Free the widgets of a session that has closed."""
        self._fill(self._factory.label("rp-note", "This session is closed."))
        self._disconnect()

    def _disconnect(self) -> None:
        """Disconnect from the view model, and close the widgets that act on the session."""
        view_model = self._view_model
        view_model.detach(self)
        view_model.click_listeners = [
            listener for listener in view_model.click_listeners if listener != self._use_click
        ]
        view_model.draft = None
        view_model.picked_options = {}
        view_model.take_message = contextlib.nullcontext
        self._session_widgets.close()

    def _select_tab(self, name: str) -> None:
        self._tab = name
        self._view_model.wake()

    def _use_click(self, clicked: ClickedPoint) -> None:
        self._click_actions.use_click(clicked)
        if not self._open_tab.use_click(clicked) and self._tabs["Tools"].use_click(clicked):
            self._select_tab("Tools")

    def _act_on_run(self, job: Callable[[Run], object], urgent: bool = False) -> None:
        """Queue an action on the session's latest run, if there is one."""
        self._view_model.act(self, lambda s: (run := s.latest_run) and job(run), urgent=urgent)

    def _step(self) -> None:
        prepare_edit = self._pending.prepare_edit()
        self._view_model.follow()
        self._act_on_run(lambda run: prepare_edit(run) and run.step())

    def _resume(self) -> None:
        prepare_edit = self._pending.prepare_edit()

        def job(run: Run) -> None:
            prepare_edit(run)
            run.resume()

        self._view_model.follow()
        self._act_on_run(job)

    def _reject(self) -> None:
        is_shown = self._pending.prepare_edit(edits=False)

        def job(run: Run) -> None:
            if is_shown(run):
                with self._message.take() as message:
                    run.reject(message or "")

        self._act_on_run(job)

    def _say(self, after_s: float = 0) -> None:
        def job(run: Run) -> None:
            time.sleep(after_s)
            with self._message.take() as message:
                if message:
                    run.say(message)

        self._act_on_run(job, urgent=True)

    def _on_enter(self, _widget: object, message: Mapping[str, Any], _buffers: object) -> None:
        if message.get("event") == "submit" and self._view_model.status.active:
            self._say(_TYPING_S)
