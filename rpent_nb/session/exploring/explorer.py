"""Run an exploration on a session: reset, start an attempt, learn from it, and go on."""

from __future__ import annotations

import contextlib
import itertools
import os
import threading
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rpent_nb._util.files import relative_to_cwd
from rpent_nb._util.serial_executor import SessionClosedError
from rpent_nb._util.threads import BackgroundThread
from rpent_nb.diagnosis.stored import DIAGNOSIS
from rpent_nb.errors import UsageError, format_error
from rpent_nb.memory.attempts import EpisodeLearner, NextAttempt, merge_abandoned, next_attempt
from rpent_nb.memory.drafts import LEARNED
from rpent_nb.memory.merge import MergeReport
from rpent_nb.record.result import Result
from rpent_nb.session.exploring.exploration import Exploration, attempt_directory
from rpent_nb.session.flash_plans import record_working_plan
from rpent_nb.session.open_episode import default_name
from rpent_nb.session.run import Follow, Run
from rpent_nb.session.saved_run import SavedRun

if TYPE_CHECKING:
    from rpent_nb.session.session import Session


class Explorer:
    """Runs one exploration. Call `run`, or else `start`, once.

    Args:
        session: The session, which has no run in progress.
        keywords: The options of each attempt, with `explore`.
        **steering: `paused` and `break_on` for each attempt, and `say` for the first.

    Attributes:
        exploration: The attempts so far.

    Raises:
        UsageError: If an option is wrong, the memory is damaged, or the output directory holds an
            exploration that has ended or is of another episode.
    """

    def __init__(self, session: Session, keywords: dict[str, Any], **steering: Any) -> None:
        self._session, self._steering = session, steering
        self._keywords = keywords
        task, episode = session._sim_thread.task, session._episode
        # Whatever would refuse the first attempt does so now, while the open episode can go on.
        with warnings.catch_warnings(action="ignore"):
            options = session._controller.create_run(session.options, keywords, **steering).given
        self._options = options.model_copy(update={"suite": task.suite, "task": task.index})
        is_unused = not (episode.tree.calls or episode.result.runs or episode.writer.original)
        self._unused = episode.writer if is_unused else None
        self.exploration = Exploration(self._choose_folder())
        self._require_resumable(episode.result)
        assert options.memory_dir
        self._memory = options.memory_dir

    def run(self, follow: Follow) -> Exploration:
        """Run the attempts on this thread. However this ends, the drafts are dealt with.

        Args:
            follow: Called for each attempt, with a function that starts it. It returns its result.
        """
        error, exploration = None, self.exploration
        exploration._thread = threading.current_thread()
        try:
            with self._learning() as learner:
                while not exploration._is_stopped and (attempt := self._next()):
                    self._reset(attempt_directory(exploration.output_dir, attempt.number))
                    if not self._make_attempt(learner, attempt, follow).is_finished:
                        break
        except Exception as fault:
            error = fault
            raise
        finally:
            exploration._end(error)
        return exploration

    def start(self) -> Run:
        """Run the attempts on a thread of their own, and return the first once it has started."""
        first: Future[Run] = Future()

        def follow(start: Callable[[], Run]) -> Result:
            run = start()
            if not first.done():
                first.set_result(run)
            return run.wait()

        def work() -> None:
            try:
                self.run(follow)
            except Exception as error:
                if not first.done():
                    first.set_exception(error)
                elif not isinstance(error, SessionClosedError):
                    warnings.warn(f"The exploration has ended: {format_error(error)}", stacklevel=1)
            if not first.done():
                first.set_exception(UsageError("The exploration was stopped before it began."))

        BackgroundThread(work, "rpent-exploration").start()
        return first.result()

    @contextlib.contextmanager
    def _learning(self) -> Iterator[EpisodeLearner]:
        exploration = self.exploration
        learner = EpisodeLearner(self._memory, self._options, exploration.output_dir)
        try:
            for text in merge_abandoned(self._memory) if self._options.auto_merge_memory else ():
                warnings.warn(text, stacklevel=1)
            if exploration.attempts:
                name = relative_to_cwd(exploration.output_dir)
                warnings.warn(f"The exploration in {name} was cut off, and goes on.", stacklevel=1)
            yield learner
        finally:
            learner.close(report := MergeReport())
            exploration.merged = report if self._options.auto_merge_memory else None
            for text in report.problems:
                warnings.warn(text, stacklevel=1)

    def _next(self) -> NextAttempt | None:
        finished = [result for result in self.exploration.attempts if result.is_finished]
        return next_attempt(finished, self._options)

    def _reset(self, directory: Path) -> None:
        """Begin the episode again. The session's own, if it was never used, leaves no files."""
        self._session._restart(directory)
        if unused := self._unused:
            self._unused = None
            if unused.folder:
                (unused.folder / DIAGNOSIS).unlink(missing_ok=True)
            unused.release()

    def _make_attempt(
        self,
        learner: EpisodeLearner,
        attempt: NextAttempt,
        follow: Follow,
    ) -> Result:
        session = self._session
        episode, directory = session._episode, session.output_dir
        memory = learner.begin(attempt, directory)

        def start() -> Run:
            run = session._start(self._keywords, attempt=memory, **self._steering)
            self._steering.pop("say", None)
            self.exploration._follow(run.stop)
            return run

        try:
            result = follow(start)
        finally:
            if episode.result.runs:
                self.exploration.attempts.append(episode.result)
        if result.environment_success and result.is_finished:
            record_learned_plan(directory)
        learner.learn_from(directory)
        return result

    def _choose_folder(self) -> Path:
        """Return the session's directory if its episode is unused, or else a new one beside it."""
        session = self._session
        if self._unused and self._unused.folder:
            return self._unused.folder
        name = default_name(session._sim_thread.task, self._options.seed)
        wanted = session.options.output_dir or session._runs_folder / name
        names = (f"{wanted.name}-{n}" if n > 1 else wanted.name for n in itertools.count(1))
        return next(path for path in map(wanted.with_name, names) if not os.path.lexists(path))

    def _require_resumable(self, episode: Result) -> None:
        attempts = self.exploration.attempts
        if attempts and attempts[0].episode_options != episode.episode_options:
            problem = f"an exploration of {attempts[0].episode}"
        elif attempts and self._next() is None:
            problem = "an exploration that has ended"
        else:
            return
        if self._unused:  # Otherwise it would leave an empty run among the attempts.
            self._reset(self.exploration.output_dir)
        name = relative_to_cwd(self.exploration.output_dir)
        raise UsageError(f"{name} already holds {problem}. Choose another output directory.")


def record_learned_plan(directory: Path) -> None:
    """Record a solved attempt's Flash plan in its own directory, or warn that there is none."""
    try:
        record_working_plan(SavedRun(directory), directory / LEARNED)
    except Exception as error:  # A robot's plug-in may raise anything. The lessons still count.
        warnings.warn(
            f"The solved attempt leaves no Flash plan. {format_error(error)}", stacklevel=1
        )
