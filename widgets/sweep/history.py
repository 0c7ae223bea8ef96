"""For a report: when a sweep's episodes ran, and what had to be tried again."""

import contextlib
import datetime
import math
import os
import re
from collections import defaultdict
from pathlib import Path
from typing import Any

from rpent_nb.errors import pluralize
from rpent_nb.record.result import Result
from rpent_nb.record.writer import LOG, RESULT
from rpent_nb.sweeps.formatting import CONFIG, Rows
from rpent_nb.sweeps.results import Sweep
from rpent_nb.sweeps.store import Record, cost_of
from rpent_nb.widgets.html.sweep_failures import clip

_LOG_TAIL_BYTES = 8192
_LOG_TIME = re.compile(rb"^(\d{4}-\d\d-\d\dT[\d:.]+[+-]\d\d:\d\d) ", re.MULTILINE)
_MOST_RETRIED = 200  # The most retried episodes that are listed.
_MOST_PROBLEMS = 20  # The most kinds of failed request that are listed.
_REASON_BYTES = 300


def dates(sweep: Sweep) -> str:
    """Say when the episodes ended, and when the report was written."""
    ends = [end for r in sweep.records if r.result and (end := _end_time(r.directory))]
    written = f"Report written {_format_time(datetime.datetime.now(datetime.UTC))} UTC."
    if not ends:
        return written
    first, last = _format_time(min(ends)), _format_time(max(ends))
    if first == last:
        return f"Run {first} UTC. {written}"
    return f"Run from {first} to {last.removeprefix(first.split()[0]).strip()} UTC. {written}"


def retries(sweep: Sweep) -> dict[str, Any]:
    """Return the episodes that were run again and the requests that were sent again, as tables."""
    retried = [record for record in sweep.records if record.attempts]
    attempts = [attempt for record in retried for attempt in record.attempts]
    sentence = "No episode was run again."
    if retried:
        sentence = (
            f"{pluralize(len(attempts), 'attempt')} at {pluralize(len(retried), 'episode')} did "
            f"not count. The cost of that is {_cost(attempts)}, and is in the tables' costs."
        )
    return {
        "sentence": sentence,
        "episodes": [_retried_row(record) for record in retried[:_MOST_RETRIED]],
        "more_episodes": len(retried[_MOST_RETRIED:]),
        "requests": _failed_requests(sweep),
    }


def _end_time(directory: Path) -> datetime.datetime | None:
    """Return the time of a run's last log entry, which a copy keeps, or else of its result."""
    with (
        contextlib.suppress(OSError, ValueError, OverflowError),
        (directory / LOG).open("rb") as log,
    ):
        log.seek(max(0, log.seek(0, os.SEEK_END) - _LOG_TAIL_BYTES))
        if times := _LOG_TIME.findall(log.read()):
            return datetime.datetime.fromisoformat(times[-1].decode()).astimezone(datetime.UTC)
    with contextlib.suppress(OSError):
        return datetime.datetime.fromtimestamp((directory / RESULT).stat().st_mtime, datetime.UTC)
    return None


def _format_time(time: datetime.datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M}"


def _cost(attempts: list[Result | None]) -> str:
    costs = [cost_of(attempt) for attempt in attempts]
    return "unknown" if None in costs else f"${math.fsum(filter(None, costs)):.2f}"


def _retried_row(record: Record) -> dict[str, str]:
    reasons = dict.fromkeys(map(_reason, record.attempts))
    return {
        "Episode": str(record.entry),
        "Retries": str(len(record.attempts)),
        "Their cost": _cost(list(record.attempts)),
        "Final outcome": record.outcome.replace("_", " "),
        "Why they did not count": clip("; ".join(reasons), _REASON_BYTES),
    }


def _reason(attempt: Result | None) -> str:
    """Say why an attempt is not its episode's run."""
    if attempt is None:
        return "no result"
    if attempt.termination_reason is None:
        return "killed, or still running"
    if attempt.termination_reason == "stopped":
        return "stopped"
    if attempt.provider_fault == "no_answer":
        return "the server never answered"
    if attempt.termination_reason == "error":
        kind = f"{attempt.error_kind} error" if attempt.error_kind else "error"
        return f"{kind}: {attempt.planner_error}" if attempt.planner_error else kind
    return "its files were damaged"


def _failed_requests(sweep: Sweep) -> Rows:
    """Count the model requests that were sent again within a run, the commonest problem first."""
    found: dict[tuple[str, str], list[tuple[int, float | None]]] = defaultdict(list)
    for number, record in enumerate(sweep.records):
        for result in filter(None, (*record.attempts, record.result)):
            # A rollout's earlier runs are those of the run that it was forked from.
            for retry in result.runs[-1].retries if result.runs else ():
                found[record.entry.config, retry.problem].append((number, retry.total_wait_s))
    rows = []
    for (config, problem), cases in sorted(found.items(), key=lambda item: -len(item[1])):
        waits = [wait_s for _, wait_s in cases]
        rows.append(
            {
                CONFIG: config,
                "Requests sent again": str(len(cases)),
                "Episodes": str(len({number for number, _ in cases})),
                "Waited": "unknown" if None in waits else f"{sum(filter(None, waits)):.0f} s",
                "Problem": clip(problem, _REASON_BYTES),
            }
        )
    return rows[:_MOST_PROBLEMS]
