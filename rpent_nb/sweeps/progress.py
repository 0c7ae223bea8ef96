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
_LIVE_S, _LOGGED_S = 0.5, 30


class SweepProgress:
    """Counts the episodes that were asked for, those that were finished earlier included."""

    def __init__(self, total: int, finished: Sequence[Result], *, quiet: bool) -> None:
        self._solved, self._errors = sum(result.environment_success for result in finished), 0
        self._privileged = any(result.privileged for result in finished)
        self._done, self._shown = len(finished), 0.0
        stream = sys.stdout if "ipykernel" in sys.modules else sys.stderr  # That one is red there.
        self._every_s = _LIVE_S if stream is sys.stdout or stream.isatty() else _LOGGED_S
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
        self._privileged |= result.privileged
        if is_finished(result):
            self._solved += result.environment_success
            return
        self._errors += 1
        if not self._bar.disable:
            self._bar.write(f"{entry}: {printable(result.planner_error or '')}", self._bar.fp)

    def show(self, budget: Budget, running_usd: float = 0, limited: bool = False) -> None:
        """Bring the bar up to date, if that is due."""
        words = [f"{self._solved / self._done:.0%} solved" if self._done else "starting"]
        words += ["privileged"] * self._privileged
        words += [f"{self._errors} in error"] * bool(self._errors)
        words.append("cost unknown" if budget.unpriced else f"${budget.spent + running_usd:.2f}")
        words += ["rate-limited"] * limited
        self._bar.n, self._bar.desc = self._done, ", ".join(words)
        if time.monotonic() - self._shown > self._every_s:
            self._shown = time.monotonic()
            self._bar.refresh()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.close()
