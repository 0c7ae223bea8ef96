"""What the parts that show one session or saved run have in common: the moment in view."""

from __future__ import annotations

import contextlib
import dataclasses
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any, Protocol, TypeAlias

from rpent_nb._util.redaction import redact
from rpent_nb._util.sanitize import replace_surrogates
from rpent_nb._util.serial_executor import SessionClosedError
from rpent_nb.errors import UsageError, format_error, short_repr
from rpent_nb.session.episode_view import BranchIndex, EpisodeView
from rpent_nb.session.run import Run
from rpent_nb.session.saved_run import SavedRun
from rpent_nb.session.session import Session
from rpent_nb.widgets._base.background import CoalescingWorker, JobQueue
from rpent_nb.widgets.state import ipython_cleanup
from rpent_nb.widgets.state.path_preview import PathPreview
from rpent_nb.widgets.state.types import ClickedPoint, Cursor, DraftCall, Status

Subject: TypeAlias = Session | Run | SavedRun

_STEP_S = 0.01  # Between looks at a session that keeps changing.
_STALE_S = 0.25  # How long only the cameras follow a robot that moves.

_viewers = weakref.WeakKeyDictionary[Session | SavedRun, "ViewModel"]()


class Watcher(Protocol):
    """Something that a viewer keeps up to date."""

    def refresh(self) -> None:
        """Show the viewer's state."""

    def complain(self, text: str) -> None:
        """Show an error, or with empty text, none."""


def source_of(subject: object) -> Session | SavedRun:
    """The session or saved run that is meant."""
    if not isinstance(subject, Subject):
        raise UsageError(f"Give a Session, a Run or a SavedRun, not {short_repr(subject)}.")
    return subject.session if isinstance(subject, Run) else subject


class ViewModel:
    """Follows its subject from threads of its own, and never keeps a session open.

    Attributes:
        cursor: As of the last refresh. `wanted` is where it has been sent since.
        open: Whether there is a session to act on.
        draft: A call that a person is filling in. It is drawn in place of the pending one.
        way: The preview of `aim`, which is the draft or else the pending call.
        picks: The planner's options that a person has picked.
        words: Gives what a person has typed for the planner, and empties the box unless the block
            fails.
        on_pick: Each is told of a click on a picture.
    """

    @classmethod
    def of(cls, subject: Subject) -> ViewModel:
        """The one viewer of a session or a saved run."""
        source = source_of(subject)
        if isinstance(source, Session):
            ipython_cleanup.note_shown(source)
        if source not in _viewers:
            _viewers[source] = cls(source)
        return _viewers[source]

    def __init__(self, source: Session | SavedRun) -> None:
        self.saved, self._source = isinstance(source, SavedRun), weakref.ref(source)
        self.recording = EpisodeView(source)
        self.result, self.row, self.open = self.recording.result, 0, self.recording.loaded
        self.cursor, self.status = Cursor(), Status()
        self.line, self.other_line = BranchIndex(), BranchIndex()
        self.aim: DraftCall | None = None
        self.draft: DraftCall | None = None
        self.picks: dict[str, str] = {}
        self.words: Callable[[], AbstractContextManager[str | None]] = contextlib.nullcontext
        self.on_pick: list[Callable[[ClickedPoint], None]] = []
        self._watchers: list[Watcher] = []
        self._read_at = 0.0
        self.wanted = Cursor()
        self._refreshing, self._moving_cursor = threading.RLock(), threading.Lock()
        self._errands = JobQueue()
        self._steppers: list[Watcher] = []
        self.wake = CoalescingWorker(self.refresh).wake
        self.way = PathPreview(lambda: self.session, self._errands, self.wake)
        keeper = CoalescingWorker(self._keep_up, _STEP_S)
        self.recording.watch(lambda: keeper.wake() if self._watchers else None)

    @property
    def session(self) -> Session:
        """The session, which must not be kept."""
        if not isinstance(source := self._source(), Session):
            raise SessionClosedError
        return source

    @property
    def branch(self) -> str:
        """The name of the branch in view."""
        return self.cursor.branch or self.result.storage.branch

    @property
    def following(self) -> bool:
        """Whether the view is of the present."""
        return self.cursor.branch is None and self.cursor.position is None

    def attach(self, watcher: Watcher, *, every_step: bool = False) -> None:
        """Keep something up to date, beginning now, and if need be at every simulator step."""
        self._steppers += [watcher] * every_step
        self._watchers.append(watcher)
        self.refresh()

    def detach(self, watcher: Watcher) -> None:
        """Leave it be from now on."""
        self._watchers = [other for other in self._watchers if other is not watcher]
        self._steppers = [other for other in self._steppers if other is not watcher]

    def look(self, **changes: Any) -> None:
        """Move the cursor."""
        with self._moving_cursor:
            self.wanted = dataclasses.replace(self.wanted, **changes)
        self.wake()

    def follow(self) -> None:
        """Move the cursor to the present."""
        self.look(branch=None, position=None, n=None)

    def act(self, by: Watcher, job: Callable[[Session], object], *, urgent: bool = False) -> None:
        """Do what a person asked for, in the background. Only what is `urgent` jumps the queue."""

        def errand() -> None:
            with self.guard(by):
                job(self.session)
            self.wake()

        for watcher in self._watchers:
            watcher.complain("")
        (JobQueue() if urgent else self._errands).add(errand)

    @contextlib.contextmanager
    def guard(self, *watchers: Watcher) -> Iterator[None]:
        """The boundary at which a fault becomes a line in the panel."""
        try:
            yield
        except Exception as error:
            source = self._source()
            secrets = source.options.secrets if isinstance(source, Session) else ()
            for watcher in watchers:
                watcher.complain(redact(replace_surrogates(format_error(error)), secrets))

    def refresh(self) -> None:
        """Read the subject, and bring every watcher up to date."""
        with self._refreshing, self.guard(*self._watchers):
            self._read()
            self._show(self._watchers)

    def _keep_up(self) -> None:
        """From step to step, as little as possible takes Python's time from the robot."""
        with self._refreshing:
            recording = self.recording
            stepped = recording.row != self.row and recording.result is self.result
            if stepped and time.monotonic() - self._read_at < _STALE_S:
                self.row = recording.row
                self._show(self._steppers)
            else:
                self.refresh()

    def _show(self, watchers: list[Watcher]) -> None:
        for watcher in watchers:
            with self.guard(watcher):
                watcher.refresh()

    def _read(self) -> None:
        self._read_at = time.monotonic()
        session, recording, run = self._source(), self.recording, None
        if isinstance(session, Session):
            recording, run = EpisodeView(session), session.latest_run
        # A reset to another task may have freed that recording's scene just now.
        self.open = isinstance(session, Session) and (
            recording.loaded or EpisodeView(session).loaded
        )
        self.status = Status(True, run.paused, run.pending) if run and not run.done else Status()
        result, before = recording.result, self.result.storage.branch
        storage = result.storage
        heads = {**storage.branches, storage.branch: storage.head}
        with self._moving_cursor:
            if recording != self.recording:
                self.wanted, self.line, self.other_line = Cursor(), BranchIndex(), BranchIndex()
            cursor = self.wanted if storage.branch == before else Cursor(other=self.wanted.other)
            branch = cursor.branch if cursor.branch in heads.keys() - {storage.branch} else None
            beside = heads.keys() - {branch or storage.branch}
            other = cursor.other if cursor.other in beside else None
            self.cursor = self.wanted = dataclasses.replace(cursor, branch=branch, other=other)
        # A call that was let go keeps its marks until it has ended.
        goes_on = self.status.active and not self.status.pending and result is self.result
        self.recording, self.result, self.row = recording, result, recording.row
        self.line.follow(recording.tree, heads[self.branch])
        if other:
            self.other_line.follow(recording.tree, heads[other])
        if not goes_on or self.draft:
            self._take_aim()

    def _take_aim(self) -> None:
        pending = self.status.pending
        self.aim = self.draft or (DraftCall(pending.tool, pending.arguments) if pending else None)
        still = self.status.still and self.open and not self.recording.moving
        state = self.recording, self.row, pending is not None
        self.way.ask(self.aim if still and self._steppers else None, state)
