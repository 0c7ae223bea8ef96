"""Preview the call that may be made next, for the hand's path."""

import contextlib
import time
from collections.abc import Callable

from rpent_nb.env.camera import Point
from rpent_nb.session.session import Session
from rpent_nb.widgets._base.background import CoalescingWorker, JobQueue
from rpent_nb.widgets.state.types import TARGET, DraftCall

_CAMERAS_S = 0.15  # The picture of the last move comes first.


class PathPreview:
    """It never previews a tool that reads ground truth, which would mark the run.

    Args:
        session: Gives the session.
        errands: A person's actions. Previews wait in the same line, so that no click starts a
            run's clock while the simulator is busy with one.
        found: Called when there is a new path.
    """

    def __init__(
        self, session: Callable[[], Session], errands: JobQueue, found: Callable[[], None]
    ) -> None:
        self._session, self._errands, self._found = session, errands, found
        self._asked: tuple[DraftCall | None, object] = (None, None)
        self._answer: tuple[object, tuple[Point, ...]] = (None, ())
        self._chore = CoalescingWorker(self._wait)

    @property
    def path(self) -> tuple[Point, ...]:
        """That of the call last asked about, once it is known."""
        asked, path = self._answer
        return path if asked is self._asked else ()

    def ask(self, aim: DraftCall | None, state: object) -> None:
        """Have a call previewed from a state, unless it has been."""
        if (aim, state) != self._asked:
            self._asked = aim, state
            if aim and TARGET in aim.arguments:
                self._chore.wake()

    def _wait(self) -> None:
        asked = self._asked
        time.sleep(_CAMERAS_S)
        self._errands.add(lambda: self._preview(asked))

    def _preview(self, asked: tuple[DraftCall | None, object]) -> None:
        if asked is not self._asked or (aim := asked[0]) is None:
            return
        with contextlib.suppress(Exception):  # A bad call has no path. Making it says why.
            session = self._session()
            run = session.latest_run
            clock_runs = run and not run.done and not run.pending
            tool = session.tools[aim.tool]  # A user's function may do more than a preview undoes.
            if not (clock_runs or tool.privileged or tool.is_user_defined):
                path = session.preview(aim.tool, **aim.arguments).hand_path
                self._answer = asked, tuple(map(tuple, path.tolist()))
                self._found()
