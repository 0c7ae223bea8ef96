"""`Exploration`: one episode's attempts, each from a reset, and what was learned from them."""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rpent_nb._util import display
from rpent_nb._util.files import relative_to_cwd
from rpent_nb._util.signals import wait_interruptibly
from rpent_nb._util.threads import on_background_thread
from rpent_nb.errors import UsageError, pluralize
from rpent_nb.memory.merge import MergeReport
from rpent_nb.record.reader import RunReader
from rpent_nb.record.result import Result
from rpent_nb.record.run_record import total_cost

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

_POLL_S = 0.02


class Exploration(display.RichDisplay):
    """A planner's attempts at one episode, from `Session.explore` or `rp.load_exploration`.

    Args:
        output_dir: The folder that has a run directory for each attempt.

    Attributes:
        output_dir: That folder.
        attempts: The result of each attempt that has ended, in order. `rp.load(result.output_dir)`
            opens one.
        merged: What was merged into the memory at the end. None until then, if the drafts are held
            for review, or if the exploration was loaded from disk.
    """

    def __init__(self, output_dir: Path) -> None:
        self.output_dir = output_dir
        self.attempts = read_attempts(output_dir)
        self.merged: MergeReport | None = None
        self._ended = threading.Event()
        self._error: BaseException | None = None
        self._is_stopped = False
        self._thread: threading.Thread | None = None
        self._stop_attempt: Callable[[], object] | None = None

    @property
    def done(self) -> bool:
        """Whether the last attempt has ended, and the drafts have been dealt with."""
        return self._ended.is_set()

    @property
    def solved(self) -> bool:
        """Whether the simulator found any attempt to be solved."""
        return any(result.environment_success for result in self.attempts)

    @property
    def total_cost(self) -> float | None:
        """US dollars over all attempts. None if any one's cost is unknown."""
        return total_cost(run for result in self.attempts for run in result.runs)

    @property
    def verdict(self) -> str:
        """The outcome in words, such as "solved at attempt 2"."""
        if self.solved:
            return f"solved at attempt {self.attempts[-1].attempt}"
        count = pluralize(self.attempts[-1].attempt or 0 if self.attempts else 0, "attempt")
        return f"not solved in {count}" if self.done else f"{count} so far"

    def wait(self, timeout: float | None = None) -> Exploration:
        """Wait for the exploration to end, and return it. This does not resume a paused attempt.

        Raises:
            TimeoutError: If it is still going after `timeout` seconds.
        """
        if not wait_interruptibly(self._ended.wait, timeout):
            raise TimeoutError(f"The exploration is still going after {timeout} s.")
        if self._error:
            raise self._error
        return self

    def stop(self) -> Exploration:
        """Stop the attempt in progress, begin no other, and wait for the drafts' merge."""
        self._is_stopped = True
        if stop_attempt := self._stop_attempt:
            stop_attempt()
        if self._may_wait():
            wait_interruptibly(self._ended.wait, None)
        return self

    def to_dataframe(self) -> pd.DataFrame:
        """Return a new table with a row for each attempt: its verdict, effort and directory."""
        import pandas as pd

        return pd.DataFrame([attempt_row(result) for result in self.attempts])

    def plot(self, *, ax: Axes | None = None) -> Axes:
        """Plot each attempt's verdict and simulator steps. `Sweep.plot` gives rates over episodes.

        Args:
            ax: The Matplotlib axes to draw on, by default new ones.

        Returns:
            The axes.
        """
        return display.front_end().exploration_plot(self, ax)

    def _may_wait(self) -> bool:
        """Return False for a listener, a planner or the exploring thread, which it depends on."""
        return not on_background_thread() and threading.current_thread() is not self._thread

    def _has_ended_soon(self, action: str) -> bool:
        """Wait briefly for the end, before `action`. Raises `UsageError` if the caller can't."""
        if not (self.done or self._may_wait()):
            raise UsageError(f"An exploration is in progress. Wait for its end, then {action}.")
        return self._ended.wait(_POLL_S)

    def _follow(self, stop_attempt: Callable[[], object]) -> None:
        """Note how to stop the attempt that has just begun, and do so if that was asked for."""
        self._stop_attempt = stop_attempt
        if self._is_stopped:
            stop_attempt()

    def _end(self, error: BaseException | None = None) -> None:
        self._error, self._stop_attempt = error, None
        self._ended.set()

    def __repr__(self) -> str:
        episode = f" of {self.attempts[0].episode}" if self.attempts else ""
        return f"<Exploration{episode}: {self.verdict}, in {relative_to_cwd(self.output_dir)}>"


def attempt_row(result: Result) -> dict[str, Any]:
    """Return an attempt's row in a table of attempts."""
    return {
        "attempt": result.attempt,
        "session": result.memory and result.memory.session,
        "environment_success": result.environment_success,
        "termination_reason": result.termination_reason,
        "finish_status": result.finish_status,
        "steps": result.steps,
        "turns": result.planner and result.planner.turns,
        "cost_usd": result.total_cost,
        "elapsed_s": result.elapsed_s,
        "marks": ", ".join(result.marks),
        "directory": relative_to_cwd(result.output_dir),
    }


def attempt_directory(folder: Path, number: int) -> Path:
    """Return an unused run directory for an attempt. One that was cut short keeps its own."""
    path, again = folder / f"attempt-{number}", 1
    while os.path.lexists(path):
        again += 1
        path = folder / f"attempt-{number}-{again}"
    return path


def read_attempts(folder: Path) -> list[Result]:
    """Return the results of the attempts in a folder, in order. Unreadable ones are left out."""
    results = []
    for path in sorted(folder.glob("attempt-*"), key=lambda path: (len(path.name), path.name)):
        with contextlib.suppress(UsageError, OSError):
            results.append(RunReader(path).result)
    attempts = (one for one in results if one.attempt and not one.reopened_from)
    return sorted(attempts, key=lambda one: one.attempt or 0)


def load_exploration(directory: str | os.PathLike[str]) -> Exploration:
    """Read the attempts of an exploration, whether it has ended or was killed.

    Args:
        directory: The folder that holds `attempt-1`.

    Raises:
        UsageError: If it holds no attempt.
    """
    exploration = Exploration(Path(os.path.expanduser(directory)).absolute())
    if not exploration.attempts:
        name = relative_to_cwd(exploration.output_dir)
        raise UsageError(f"{name} is not an exploration: it has no run named attempt-1.")
    exploration._end()
    return exploration
