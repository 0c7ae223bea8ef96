"""Run one episode and report its events as they happen, for the CLI and `%rpent`."""

import contextlib
import queue
from collections.abc import Callable, Mapping
from typing import Any

from rpent_nb._util.signals import stop_on_signals
from rpent_nb._util.threads import meanwhile
from rpent_nb.config.options import Options
from rpent_nb.env.task_lookup import find_task
from rpent_nb.memory.keywords import with_memory
from rpent_nb.record.events import Event
from rpent_nb.record.result import Result
from rpent_nb.runner import planner as planners
from rpent_nb.runner.replay.source import with_replayed_episode
from rpent_nb.session.attachment import with_served_episode
from rpent_nb.session.run import Run
from rpent_nb.session.session import Session


def check_run_options(keywords: Mapping[str, Any]) -> Options:
    """Validate a run's task, planner and options before anything slow starts.

    Returns:
        The run's options.

    Raises:
        UsageError: If the run could not start.
    """
    return _checked_planner(keywords)[1]


def open_for_run(keywords: Mapping[str, Any]) -> Session:
    """Check a run's options, and open its session while the SDK of its planner is imported.

    Raises:
        UsageError: If the run could not start.
    """
    planner, _ = _checked_planner(keywords)
    # The run warms up a planner of its own, and only for ours is that then free.
    has_sdk = planner.uses("model") and type(planner).__module__.startswith("rpent_nb.planners.")
    with meanwhile(planner.warm_up) if has_sdk else contextlib.nullcontext():
        return Session(**keywords)


def _checked_planner(keywords: Mapping[str, Any]) -> tuple[planners.Planner, Options]:
    keywords = with_memory(Options.given(with_served_episode(with_replayed_episode(keywords))))
    find_task(Options.build(**keywords))
    return planners.resolve_planner(keywords)


@stop_on_signals()
def run_with_progress(
    session: Session,
    show: Callable[[list[Event]], None],
    interval_s: float,
    steer: Callable[[Run, Callable[[], None]], None] | None = None,
    options: Mapping[str, Any] | None = None,
    started: Callable[[], None] = lambda: None,
    ended: Callable[[Result], None] = lambda _: None,
) -> Result:
    """Run the session's planner to the end, and report its events on the calling thread.

    With `explore`, it does so for each attempt, and returns the last one's result.

    Args:
        session: The session to run on.
        show: Called with each batch of new events.
        interval_s: The time between batches.
        steer: Called once the run has started, with the run and a function that shows the events so
            far. It may block while it passes a person's input to the run.
        options: Keywords for `Session.start`.
        started: Called once the run has started, before anything is shown.
        ended: Called with its result, once all is shown.

    Returns:
        The run's result. Ctrl-C stops the run, and its result is returned like any other.
    """
    events: queue.SimpleQueue[Event] = queue.SimpleQueue()

    def drain() -> None:
        if batch := [events.get() for _ in range(events.qsize())]:
            show(batch)

    def follow(start: Callable[[], Run]) -> Result:
        unsubscribe = session.subscribe(events.put)
        try:
            run = start()
        except BaseException:
            unsubscribe()
            raise
        try:
            started()
            if steer:
                steer(run, drain)
            while not run.done:
                with contextlib.suppress(TimeoutError):
                    run.wait(interval_s)
                drain()
        except KeyboardInterrupt:
            pass
        finally:
            result = run.stop()
            unsubscribe()
        drain()
        ended(result)
        return result

    return session._run_with(follow, **(options or {}))
