"""One episode from a command line, watched as it goes. The CLI and the magic share this."""

import contextlib
import queue
from collections.abc import Callable, Mapping
from typing import Any

from rpent_nb.config.options import Options
from rpent_nb.env.task_lookup import find_task
from rpent_nb.record.events import Event
from rpent_nb.record.result import Result
from rpent_nb.runner import planner as planners
from rpent_nb.runner.replay.source import with_replayed_episode
from rpent_nb.session.run import Run
from rpent_nb.session.session import Session


def check_run_options(keywords: Mapping[str, Any]) -> Options:
    """Find what is wrong with a run's options before anything slow starts."""
    keywords = with_replayed_episode(keywords)
    find_task(Options.build(**keywords))
    return planners.resolve_planner(keywords)[1]


def run_with_progress(
    session: Session,
    show: Callable[[list[Event]], None],
    interval_s: float,
    steer: Callable[[Run, Callable[[], None]], None] | None = None,
    options: Mapping[str, Any] | None = None,
) -> Result:
    """Run the session's planner, and pass its events to `show`, in batches, on this thread.

    An interrupt stops the run, whose result is then returned like any other. `steer` gets the run
    first, and a function to call whenever the events so far should be shown.
    """
    events: queue.SimpleQueue[Event] = queue.SimpleQueue()

    def drain() -> None:
        if batch := [events.get() for _ in range(events.qsize())]:
            show(batch)

    unsubscribe = session.subscribe(events.put)
    try:
        run = session.start(**(options or {}))
    except BaseException:
        unsubscribe()
        raise
    try:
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
    return result
