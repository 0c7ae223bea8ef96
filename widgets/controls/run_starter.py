"""The buttons that start a run, and the notes that say beforehand what each will do."""

import functools
from collections.abc import Mapping

from rpent_nb.env.loading import LOADING
from rpent_nb.record.result import Result
from rpent_nb.runner.planner import resolve_planner
from rpent_nb.session.episode_view import EpisodeView
from rpent_nb.session.session import Session
from rpent_nb.widgets._base.factory import WidgetFactory, set_class, set_text, set_visible
from rpent_nb.widgets.controls.message_box import MessageBox
from rpent_nb.widgets.controls.planner_picker import PlannerPicker
from rpent_nb.widgets.controls.task_picker import PickedEpisode, TaskPicker
from rpent_nb.widgets.state import planner_choice
from rpent_nb.widgets.state.view_model import ViewModel, Watcher

_DEAD_ENDS = ("context_window", "episode_steps")  # The same conversation would meet them again.
# What the buttons do with an unfinished conversation, by whether this session has had a run in the
# episode (if not, it was reopened), and whether the task pickers show the episode.
_NOTES = {
    (True, True): "Continue goes on with the conversation. Run begins a new one, from here.",
    (True, False): "The pickers show another episode. Run opens it, with a new conversation.",
    (False, True): "Run continues the saved conversation.",
    (False, False): "Run begins a new conversation.",
}


class RunStarter:
    """Starts what the pickers show: the picked planner, on the picked task and seed.

    Args:
        view_model: The session's view model.
        factory: Makes the widgets.
        parent: The widget that shows errors.
        planners: The planner pickers.
        tasks: The task pickers.
        message: Its text is said to the new run.

    Attributes:
        buttons: Continue, Run and Start paused.
        notes: The widget that says what they will do, and where requests go.
        notice: The widget that names the episode that Run opens, if that is another.
    """

    def __init__(
        self,
        view_model: ViewModel,
        factory: WidgetFactory,
        parent: Watcher,
        *,
        planners: PlannerPicker,
        tasks: TaskPicker,
        message: MessageBox,
    ) -> None:
        self._view_model, self._parent = view_model, parent
        self._planners, self._tasks, self._message = planners, tasks, message
        self._starting = False
        self._continue = factory.button(
            "Continue",
            functools.partial(self._start, resume=True),
            "Go on with the conversation that led here",
            "rp-primary",
        )
        self._run = factory.button("Run", self._start, "Start the planner")
        paused = factory.button(
            "Start paused",
            functools.partial(self._start, paused=True),
            "As Run, but hold each of its calls",
        )
        self.buttons = self._continue, self._run, paused
        self._route, self._note = factory.label("rp-note rp-route"), factory.label("rp-note")
        self._change = factory.label()
        tip = "Set the task pickers back to the episode in view"
        keep = factory.button("Keep this episode", tasks.revert, tip, "rp-link")
        self.notice = factory.box("rp-heads-up", self._change, keep)
        self.notes = factory.box("rp-notes", self._note, self._route)

    def refresh(self) -> None:
        """Update the buttons and the notes. Refresh the pickers first."""
        view_model, picked = self._view_model, self._tasks.picked
        idle = not view_model.status.active
        stays = picked.is_episode_of(view_model.result)
        has_run = view_model.session.latest_run is not None
        unfinished = idle and _can_continue(view_model.episode, view_model.result)
        offers_continue = unfinished and has_run
        for button in self.buttons:
            set_visible(button, offers_continue if button is self._continue else idle)
            button.disabled = self._starting or (button is self._continue and not stays)
        set_class(self._continue, "rp-primary", stays)
        set_class(self._run, "rp-primary", not (offers_continue and stays))
        set_class(self._run, "rp-new-episode", not (offers_continue or stays))
        set_text(self._note, _NOTES[has_run, stays] if unfinished else "")
        change = (
            f"Run opens a new episode: {picked}. Tools, Jog and Fork here act on the one in view."
        )
        set_text(self._change, "" if stays else change)
        set_visible(self.notice, not stays and view_model.doing != LOADING)
        route = self._planners.route
        set_text(self._route, route.text)
        self._route.tooltip = route.key_source

    def _start(self, *, paused: bool = False, resume: bool | None = None) -> None:
        if self._starting:  # A double click starts one run.
            return
        self._planners.require_shown_route()
        view_model, planner, episode = self._view_model, self._planners.picked, self._tasks.picked

        def job(session: Session) -> None:
            try:
                if not episode.is_episode_of(EpisodeView(session).result):
                    _require_startable(session, planner, episode)
                    with view_model.announce(LOADING):
                        session.reset(**episode.keywords())
                options = planner_choice.run_options(session, planner)
                with self._message.take() as message:
                    session.start(options, paused=paused, say=message, resume=resume)
            finally:
                self._starting = False

        self._starting = True
        view_model.follow()
        view_model.act(self._parent, job)


def _require_startable(session: Session, planner: Mapping[str, str], picked: PickedEpisode) -> None:
    """Raise `UsageError` if a run could not start there, before the open episode is given up."""
    suite = EpisodeView(session).result.suite
    options = planner_choice.run_options(session, planner).for_episode(picked.keywords(), suite)
    resolve_planner(session.options.with_session_tools(options.resolve()))


def _can_continue(episode: EpisodeView, result: Result) -> bool:
    """Return whether the current branch ends in a conversation that was cut short."""
    if result.termination_reason in _DEAD_ENDS:
        return False
    if result.error_kind == "provider":
        return True
    by_planner = (call for call in reversed(episode.tree.path) if call.run is not None)
    last = next(by_planner, None)
    return last is not None and (last.tool != "finish" or last.result.error is not None)
