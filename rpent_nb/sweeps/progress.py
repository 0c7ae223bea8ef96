"""The progress bar, for a terminal, a log file and a notebook alike."""

import sys
import time
from collections.abc import Sequence
from typing import Self

from tqdm import tqdm

from rpent_nb._util.sanitize import printable
from rpent_nb.record.result import Result
from rpent_nb.sweeps.manifest import Entry
from rpent_nb.sweeps.schedule import Budget
from rpent_nb.sweeps.store import is_finished

_FORMAT = "{n_fmt}/{total_fmt} |{bar:20}| {desc}, {remaining} left"
_LIVE_REFRESH_S = 0.5  # In a terminal or a notebook.
_LOG_REFRESH_S = 30  # When the output goes to a file or a pipe.


def _caveats(result: Result) -> list[str]:
    return [*result.marks, "with conditions"] if result.conditions else result.marks


class SweepProgress:
    """A sweep's progress bar, with the success rate and the cost so far.

    Args:
        total: The number of episodes that were asked for, including those finished earlier.
        finished: The results of the episodes that were finished earlier.
        quiet: Whether to show nothing.
    """

    def __init__(self, total: int, finished: Sequence[Result], *, quiet: bool) -> None:
        self._solved = sum(bool(result.environment_success) for result in finished)
        self._errors = 0
        self._marks = dict.fromkeys(mark for result in finished for mark in _caveats(result))
        self._unknown = sum(result.environment_success is None for result in finished)
        self._done = len(finished)
        self._refreshed_at = 0.0
        # Jupyter shows stderr in red.
        stream = sys.stdout if "ipykernel" in sys.modules else sys.stderr
        self._refresh_s = (
            _LIVE_REFRESH_S if stream is sys.stdout or stream.isatty() else _LOG_REFRESH_S
        )
        self._bar = tqdm(
            total=total,
            initial=self._done,
            desc="starting",
            bar_format=_FORMAT,
            file=stream,
            smoothing=0,
            disable=quiet,
        )

    def add(self, entry: Entry, result: Result) -> None:
        """Count an episode. An error gets a line of its own."""
        self._done += 1
        self._marks |= dict.fromkeys(_caveats(result))
        if is_finished(result):
            self._solved += bool(result.environment_success)
            self._unknown += result.environment_success is None
            return
        self._errors += 1
        self.say(f"{entry}: {printable(result.planner_error or '')}")

    def say(self, line: str) -> None:
        """Print a line above the bar."""
        if not self._bar.disable:
            self._bar.write(line, self._bar.fp)

    def show(self, budget: Budget, in_flight: int, running_usd: float, limited: bool) -> None:
        """Update the bar, and redraw it if that is due.

        Args:
            budget: Has the cost of the attempts that have ended.
            in_flight: How many episodes are running.
            running_usd: Their cost so far.
            limited: Whether any episode is waiting out a rate limit.
        """
        parts = [] if self._done or in_flight else ["starting"]
        if (judged := self._done - self._unknown) > self._errors:
            parts.append(f"{self._solved / judged:.0%} solved")
        if self._unknown:
            parts.append(f"{self._unknown} with no verdict")
        parts += self._marks
        if self._errors:
            parts.append(f"{self._errors} in error")
        parts.append("cost unknown" if budget.unpriced else f"${budget.spent + running_usd:.2f}")
        if in_flight:
            parts.append(f"{in_flight} in flight")
        if limited:
            parts.append("rate-limited")
        self._bar.n = self._done
        self._bar.desc = ", ".join(parts)
        if time.monotonic() - self._refreshed_at > self._refresh_s:
            self._refreshed_at = time.monotonic()
            self._bar.refresh()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.close()
