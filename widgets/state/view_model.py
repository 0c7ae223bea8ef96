"""The state that all widgets of one session or saved run share, such as the moment in view."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Protocol, TypeAlias

import numpy as np

from rpent_nb._util.redaction import redact
from rpent_nb._util.sanitize import replace_surrogates
from rpent_nb._util.serial_executor import SessionClosedError
from rpent_nb.env import loading
from rpent_nb.errors import UsageError, for_page, format_error, short_repr
from rpent_nb.record.attribution import branch_result
from rpent_nb.record.result import Result
from rpent_nb.session.episode_view import BranchIndex, EpisodeView
from rpent_nb.session.run import Run
from rpent_nb.session.saved_run import SavedRun
from rpent_nb.session.session import Session
from rpent_nb.widgets._base.background import CoalescingWorker, JobQueue
from rpent_nb.widgets.state import ipython_cleanup
from rpent_nb.widgets.state.diagnosis_tracker import DiagnosisTracker
from rpent_nb.widgets.state.path_preview import PathPreview
from rpent_nb.widgets.state.types import ClickedPoint, Cursor, DraftCall, Status

Subject: TypeAlias = Session | Run | SavedRun

_POLL_S = 0.01  # The least time between two reads of a session that keeps changing.
_FULL_REFRESH_S = 0.25  # While the robot moves, widgets other than cameras refresh this often.

_view_models = weakref.WeakKeyDictionary[Session | SavedRun, "ViewModel"]()


class Watcher(Protocol):
    """A widget, or anything else, that a view model keeps up to date."""

    def refresh(self) -> None:
        """Update from the view model."""

    def complain(self, text: str) -> None:
        """Show an error message. An empty one clears it."""


def source_of(subject: object) -> Session | SavedRun:
    """Return the session or saved run that a widget's subject stands for.

    Raises:
        UsageError: If the subject is not a `Session`, a `Run` or a `SavedRun`.
    """
    if not isinstance(subject, Subject):
        raise UsageError(f"Give a Session, a Run or a SavedRun, not {short_repr(subject)}.")
    return subject.session if isinstance(subject, Run) else subject


class ViewModel:
    """Follows a session or a saved run on background threads, and refreshes its widgets.

    It never keeps a session open. Get one with `ViewModel.of`.

    Attributes:
        saved: Whether the subject is a saved run.
        open: Whether there is an open session to act on.
        episode: The episode in view.
        result: Its result, as of the last refresh.
        shown_result: The result of the branch in view.
        other_result: The result of the branch beside it, or None.
        doing: What a slow action that a person asked for is doing now, or an empty string.
        progress: How far it has come if it builds a scene, or an empty string.
        state_index: The state that the robot was in at the last refresh.
        status: The status of the run in progress.
        cursor: What is in view, as of the last refresh.
        wanted: Where the cursor will be after the next refresh.
        branch_index: The index of the branch in view.
        other_index: The index of the branch beside it, if `cursor.other` names one.
        draft: A call that a person is filling in.
        next_call: The call to draw on the cameras: the draft, or else the pending call.
        path_preview: The end effector's path for `next_call`.
        diagnosis: Diagnoses the branch in view. Its `shown` is what widgets may show.
        picked_options: The text in the planner pickers, by option name.
        take_message: Makes a context manager that gives the message typed for the planner, and
            empties the text box unless the block fails.
        click_listeners: Functions to call when a camera's image is clicked.
        wake: Asks for a refresh in the background.
    """

    @classmethod
    def of(cls, subject: Subject) -> ViewModel:
        """Return the one view model of a session or a saved run, making it if need be."""
        source = source_of(subject)
        if isinstance(source, Session):
            ipython_cleanup.note_shown(source)
        if source not in _view_models:
            _view_models[source] = cls(source)
        return _view_models[source]

    def __init__(self, source: Session | SavedRun) -> None:
        self.saved = isinstance(source, SavedRun)
        self._source = weakref.ref(source)
        self.episode = EpisodeView(source)
        self.result = self.shown_result = self.episode.result
        self.other_result: Result | None = None
        self.doing = self.progress = ""
        self.state_index = 0
        self.open = self.episode.loaded
        self.cursor = Cursor()
        self.status = Status()
        self.branch_index, self.other_index = BranchIndex(), BranchIndex()
        self.next_call: DraftCall | None = None
        self.draft: DraftCall | None = None
        self.picked_options: dict[str, str] = {}
        self.take_message: Callable[[], AbstractContextManager[str | None]] = contextlib.nullcontext
        self.click_listeners: list[Callable[[ClickedPoint], None]] = []
        self._watchers: list[Watcher] = []
        self._read_at = 0.0
        self.wanted = Cursor()
        self._refreshing = threading.RLock()
        self._moving_cursor = threading.Lock()
        self._actions = JobQueue()
        self._step_watchers: list[Watcher] = []
        self.wake = CoalescingWorker(self.refresh).wake
        self.path_preview = PathPreview(lambda: self.session, self._actions, self.wake)
        self.diagnosis = DiagnosisTracker(lambda: self.session, self._catch, self.wake)
        follower = CoalescingWorker(self._on_session_change, _POLL_S)
        self.episode.watch(lambda: follower.wake() if self._watchers else None)

    @property
    def session(self) -> Session:
        """The session. Don't keep it, or it can't be garbage-collected.

        Raises:
            SessionClosedError: If it has been collected, or the subject is a saved run.
        """
        if not isinstance(source := self._source(), Session):
            raise SessionClosedError
        return source

    @property
    def branch(self) -> str:
        """The name of the branch in view."""
        return self.cursor.branch or self.result.storage.branch

    @property
    def directory(self) -> Path:
        """The run directory to reopen. For a copy that nothing has changed, the original's."""
        return self.episode.folder or self.episode.original or self.result.output_dir

    @property
    def following(self) -> bool:
        """Whether the view follows the robot, rather than showing a past moment."""
        return self.cursor.branch is None and self.cursor.position is None

    def attach(self, watcher: Watcher, *, every_step: bool = False) -> None:
        """Refresh a watcher now, and whenever something changes.

        Args:
            watcher: What to refresh.
            every_step: Also refresh it from one simulator step to the next, as the cameras need.
        """
        if every_step:
            self._step_watchers.append(watcher)
        self._watchers.append(watcher)
        self.refresh()

    def detach(self, watcher: Watcher) -> None:
        """Stop refreshing a watcher."""
        self._watchers = [other for other in self._watchers if other is not watcher]
        self._step_watchers = [other for other in self._step_watchers if other is not watcher]

    def move_cursor(self, **changes: Any) -> None:
        """Change some fields of the cursor, and ask for a refresh."""
        with self._moving_cursor:
            self.wanted = dataclasses.replace(self.wanted, **changes)
        self.wake()

    def show_call(self, n: int, position: int | None = None) -> None:
        """Move the cursor to a call of the branch in view. See `Panel.show_call`."""
        with self._refreshing:
            self._read()
            ends = self.branch_index.ends
            if len(ends) == 1:
                raise UsageError(f"No call {short_repr(n)}: branch {self.branch!r} has no calls.")
            n = _check_range("call", n, 1, len(ends) - 1)
            if position is None:
                position = ends[n]
            position = _check_range("position", position, 0, ends[-1])
            self.move_cursor(position=position, n=n, jumps=self.wanted.jumps + 1)

    def show_fault(self) -> None:
        """Move the cursor to the call and the moment that the diagnosis on show blames."""
        if (fault := self.diagnosis.shown.fault) and fault.call:
            self.show_call(fault.call, fault.position)

    def follow(self) -> None:
        """Move the cursor to the present."""
        self.move_cursor(branch=None, position=None, n=None)

    def act(
        self,
        by: Watcher,
        job: Callable[[Session], object],
        *,
        urgent: bool = False,
        doing: str = "",
    ) -> None:
        """Queue an action that a person asked for, and clear the errors on show.

        Args:
            by: The watcher that shows the action's error, if it fails.
            job: The action. It is given the session, on a background thread.
            urgent: Run it at once, without waiting for the actions before it.
            doing: Words for the heading to show while it runs, such as "Loading the scene".
        """

        def action() -> None:
            with self.guard(by), self.announce(doing):
                job(self.session)
            self.wake()

        for watcher in self._watchers:
            watcher.complain("")
        queue = JobQueue() if urgent else self._actions
        queue.add(action)

    @contextlib.contextmanager
    def announce(self, doing: str) -> Iterator[None]:
        """Have the heading say what the block is doing. Empty words change nothing."""
        if not doing:
            yield
            return
        self.doing = doing
        self.wake()

        def show_progress(text: str) -> None:
            self.progress = text
            self.wake()

        try:
            with loading.reported_to(show_progress):
                yield
        finally:
            self.doing = self.progress = ""
            self.wake()

    def guard(self, *watchers: Watcher) -> AbstractContextManager[None]:
        """Catch any exception in the block, and show it on some watchers with secrets removed."""
        return self._catch(*(watcher.complain for watcher in watchers))

    def refresh(self) -> None:
        """Read the subject, and bring every watcher up to date."""
        with self._refreshing, self.guard(*self._watchers):
            self._read()
            self._refresh_watchers(self._watchers)

    @contextlib.contextmanager
    def _catch(self, *handlers: Callable[[str], object]) -> Iterator[None]:
        """Catch any exception in the block, and pass its text on, with secrets removed."""
        try:
            yield
        except Exception as error:
            source = self._source()
            secrets = source.options.secrets if isinstance(source, Session) else ()
            for handler in handlers:
                handler(for_page(redact(replace_surrogates(format_error(error)), secrets)))

    def _on_session_change(self) -> None:
        """Handle a change in the session. For a mere step, do little, so as not to slow it."""
        with self._refreshing:
            episode = self.episode
            stepped = episode.state_index != self.state_index and episode.result is self.result
            if stepped and time.monotonic() - self._read_at < _FULL_REFRESH_S:
                self.state_index = episode.state_index
                self._refresh_watchers(self._step_watchers)
            else:
                self.refresh()

    def _refresh_watchers(self, watchers: list[Watcher]) -> None:
        for watcher in watchers:
            with self.guard(watcher):
                watcher.refresh()

    def _read(self) -> None:
        self._read_at = time.monotonic()
        session = self._source()
        episode = self.episode
        run = None
        if isinstance(session, Session):
            episode, run = EpisodeView(session), session.latest_run
        # A reset to another task may have freed that episode's scene just now.
        self.open = isinstance(session, Session) and (episode.loaded or EpisodeView(session).loaded)
        self.status = Status.of(run)
        result, previous_branch = episode.result, self.result.storage.branch
        storage = result.storage
        heads = {**storage.branches, storage.branch: storage.head}
        with self._moving_cursor:
            if episode != self.episode:
                self.wanted = Cursor()
                self.branch_index, self.other_index = BranchIndex(), BranchIndex()
            cursor = self.wanted
            if storage.branch != previous_branch:  # Follow the robot on to its new branch.
                cursor = Cursor(other=cursor.other, jumps=cursor.jumps)
            # Drop the name of a branch that is gone, is the current one, or would be shown twice.
            branch = cursor.branch if cursor.branch in heads.keys() - {storage.branch} else None
            other_names = heads.keys() - {branch or storage.branch}
            other = cursor.other if cursor.other in other_names else None
            self.cursor = self.wanted = dataclasses.replace(cursor, branch=branch, other=other)
        # A pending call that has been released stays drawn on the cameras until it has ended.
        call_in_progress = self.status.active and not self.status.pending and result is self.result
        self.episode = episode
        self.result = result

        def result_of(name: str) -> Result:
            if name == storage.branch:
                return result
            return branch_result(result, episode.tree, name, heads[name])

        self.shown_result = result_of(self.branch)
        self.other_result = result_of(other) if other else None
        self.state_index = episode.state_index
        self.branch_index.follow(episode.tree, heads[self.branch])
        if other:
            self.other_index.follow(episode.tree, heads[other])
        if not call_in_progress or self.draft:
            self._update_next_call()
        self.diagnosis.follow(
            episode,
            self.branch,
            self.branch_index.calls,
            self.branch_index.ends[-1],
            is_open=self.open,
            has_ended=self._has_ended(),
        )

    def _has_ended(self) -> bool:
        """Return whether the branch in view is over: nothing is moving it on, or is about to."""
        result = self.shown_result
        if not (self.open or self.saved):
            return True
        if self.status.active and not self.cursor.branch:
            return False
        if self.saved:  # Only a run that was killed, or is still going, leaves no ending at all.
            return bool(result.termination_reason or self.result.termination_reason)
        by_hand = itertools.takewhile(lambda c: c.run is None, reversed(self.branch_index.calls))
        return bool(result.termination_reason) and not any(call.moved for call in by_hand)

    def _update_next_call(self) -> None:
        """Choose the call to draw on the cameras, and preview it if that is safe and useful."""
        pending = self.status.pending
        pending_call = DraftCall(pending.tool, pending.arguments) if pending else None
        self.next_call = self.draft or pending_call
        at_rest = self.status.robot_is_free and self.open and not self.episode.moving
        has_path = self.episode.has("restorable") and self.episode.has("tracks_hand")
        has_cameras = bool(self._step_watchers)
        state = self.episode, self.state_index, pending is not None
        self.path_preview.request(
            self.next_call if at_rest and has_path and has_cameras else None, state
        )


def _check_range(name: str, value: object, first: int, last: int) -> int:
    """Return a value as an `int`. Raises `UsageError` unless it is a whole number in a range."""
    if (
        isinstance(value, bool)
        or not isinstance(value, int | np.integer)
        or not first <= value <= last
    ):
        raise UsageError(f"No {name} {short_repr(value)}: choose from {first}-{last}.")
    return int(value)
