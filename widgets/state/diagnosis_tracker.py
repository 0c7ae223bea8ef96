"""Diagnose the branch in view in the background, and decide when a person may see the result.

A diagnosis is ground truth. It shows by itself only once a branch has ended. Before that, a person
must ask for it, and the session is told so that it can mark what follows as privileged.
"""

import contextlib
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Literal

from rpent_nb._util.serial_executor import SessionClosedError
from rpent_nb.diagnosis.findings import Diagnosis
from rpent_nb.record.trace import CallRecord
from rpent_nb.session.episode_view import EpisodeView
from rpent_nb.session.session import Session
from rpent_nb.widgets._base.background import CoalescingWorker, finish_before_exit

_EVERY_S = 0.5  # The least time between two diagnoses, so that following a run hardly slows it.
_HEAD_START_S = 0.15  # Lets the cameras say that they have come into sight.
_FIRST_PICTURE_S = 10.0  # The longest wait for their first picture, which may load the scene.
_NO_MISTAKE = ("no_motion", "incomplete", "unknown")  # Any episode has these before it has ended.


@dataclass(frozen=True)
class ShownDiagnosis:
    """What the widgets may show of the branch in view.

    Attributes:
        phase: `absent` if there is nothing to show, `offered` if a person must ask first,
            `working`, `ready`, or `failed`.
        diagnosis: The diagnosis, when it is `ready`.
        is_final: Whether the branch has ended, and the diagnosis covers all of it.
        problem: Why there is no diagnosis, when it has `failed`.
        is_judged: Whether the robot gave a verdict. Without one, nothing is shown as a failure.
    """

    phase: Literal["absent", "offered", "working", "ready", "failed"] = "absent"
    diagnosis: Diagnosis | None = None
    is_final: bool = False
    problem: str = ""
    is_judged: bool = True

    @property
    def fault(self) -> Diagnosis | None:
        """The diagnosis if it has a cause, unless that is only that the branch is unfinished."""
        found = self.diagnosis if self.is_judged else None
        if found and found.cause and (self.is_final or found.cause not in _NO_MISTAKE):
            return found
        return None

    @property
    def title(self) -> str:
        """The cause of `fault` in words, such as "Wrong object" or "So far: dropped"."""
        if self.fault is None or self.fault.cause is None:
            return ""
        cause = self.fault.cause
        words = "cause unknown" if cause == "unknown" else cause.replace("_", " ")
        return words.capitalize() if self.is_final else f"So far: {words}"


@dataclass(frozen=True)
class _Request:
    """Some calls to diagnose. Two requests are equal if their answers would be.

    Attributes:
        episode: The episode.
        head: The id of the last call, or None for none.
        depth: How many calls there are.
        length: Their timeline's length, which grows within one call as `sim.step` is used.
        branch: The name of the branch that they were on.
        midway: Whether the session must be told before a person sees the answer.
    """

    episode: EpisodeView
    head: int | None
    depth: int = 0
    length: int = 0
    branch: str = field(default="", compare=False)
    midway: bool = False

    def begins(self, episode: EpisodeView, calls: Sequence[CallRecord]) -> bool:
        """Return whether a branch of an episode begins with this request's calls."""
        if episode != self.episode or self.depth > len(calls):
            return False
        return self.depth == 0 or calls[self.depth - 1].id == self.head


class DiagnosisTracker:
    """Keeps `shown` up to date with the branch in view, for as long as a page is looking.

    Args:
        session: Returns the session, or raises `SessionClosedError`.
        guard: Makes a context manager that passes any error to a function, as text.
        on_change: Called on a background thread when a diagnosis is ready.

    Attributes:
        shown: What the widgets may show, as of the last `follow`.
        viewers: The widgets that are in sight on some page. With none, nothing is diagnosed.
        picture_sent: Clear while the cameras owe a page its first picture, which comes first.
    """

    def __init__(
        self,
        session: Callable[[], Session],
        guard: Callable[[Callable[[str], object]], AbstractContextManager[None]],
        on_change: Callable[[], object],
    ) -> None:
        self.shown = ShownDiagnosis()
        self.viewers: set[object] = set()
        self.picture_sent = threading.Event()
        self.picture_sent.set()
        self._session, self._guard, self._on_change = session, guard, on_change
        self._worker = CoalescingWorker(self._work, _EVERY_S)
        self._wanted: _Request | None = None
        self._asked_in: EpisodeView | None = None
        # The latest request for each branch's name, with its diagnosis or its error.
        self._answers: dict[str, tuple[_Request, Diagnosis | str]] = {}

    def ask(self, episode: EpisodeView) -> None:
        """Note that a person wants to see the diagnosis of an episode that has not ended."""
        self._asked_in = episode
        self._on_change()

    def follow(
        self,
        episode: EpisodeView,
        branch: str,
        calls: Sequence[CallRecord],
        length: int,
        *,
        is_open: bool,
        has_ended: bool,
    ) -> None:
        """Update `shown` for the branch in view, and have it diagnosed if need be.

        Args:
            episode: The episode in view.
            branch: The branch's name.
            calls: Its calls.
            length: The length of its timeline.
            is_open: Whether a session could go on with the episode.
            has_ended: Whether the branch is over.
        """
        if self._asked_in not in (None, episode):
            self._asked_in = None
        if any(request.episode != episode for request, _ in list(self._answers.values())):
            self._answers = {}
        midway = is_open and not has_ended
        if midway and self._asked_in is None:
            # The start is diagnosed unseen, to learn whether the robot has any ground truth.
            start = self._answer(_Request(episode, None))
            has_none = isinstance(start, Diagnosis) and not start.goal
            self.shown = ShownDiagnosis("absent" if has_none else "offered")
            return
        head = calls[-1].id if calls else None
        answer = self._answer(_Request(episode, head, len(calls), length, branch, midway))
        earlier, earlier_answer = self._answers.get(branch, (None, None))
        is_judged = calls[-1].judged if calls else episode.result.storage.judged_at_start
        if isinstance(answer, Diagnosis):
            self.shown = ShownDiagnosis("ready", answer, has_ended, is_judged=is_judged)
        elif answer is not None:
            self.shown = ShownDiagnosis("failed", problem=answer)
        elif earlier and isinstance(earlier_answer, Diagnosis) and earlier.begins(episode, calls):
            was_final = has_ended and self.shown.is_final and self.shown.diagnosis is earlier_answer
            self.shown = ShownDiagnosis("ready", earlier_answer, was_final, is_judged=is_judged)
        else:
            self.shown = ShownDiagnosis("working")

    def _answer(self, request: _Request) -> Diagnosis | str | None:
        """Return a request's diagnosis or error. If there is none yet, have it worked out."""
        answered, answer = self._answers.get(request.branch, (None, None))
        self._wanted = None if answered == request else request
        if self._wanted and self.viewers:
            self._worker.wake()
        return None if self._wanted else answer

    def _work(self) -> None:
        time.sleep(_HEAD_START_S)
        self.picture_sent.wait(_FIRST_PICTURE_S)
        request = self._wanted
        if request is None or not self.viewers:
            return

        def record(answer: Diagnosis | str) -> None:
            self._answers[request.branch] = request, answer
            self._on_change()

        # A session that closes or resets meanwhile causes another `follow`.
        with self._guard(record), contextlib.suppress(SessionClosedError):
            diagnosis = finish_before_exit(lambda: request.episode.diagnose(request.head))
            if request.midway and not request.episode.result.privileged:
                # Second, because it would read any unread states on the simulator thread.
                self._tell_session(request)
            record(diagnosis)

    def _tell_session(self, request: _Request) -> None:
        """Ask the session for the diagnosis, so that it marks the episode if that goes on."""
        session = self._session()
        if EpisodeView(session) != request.episode:
            raise SessionClosedError
        session.diagnose(request.branch)
