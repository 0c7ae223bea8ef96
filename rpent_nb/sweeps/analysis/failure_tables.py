"""A sweep's causes, calls, tool errors and disagreements as DataFrames."""

import contextlib
import math
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import pandas as pd

from rpent_nb._util.sanitize import replace_surrogates
from rpent_nb.errors import UsageError
from rpent_nb.record.trace import CallRecord
from rpent_nb.sweeps.analysis.calls import EpisodeCall, count_shared, read_calls, read_trace
from rpent_nb.sweeps.analysis.episodes import CAUSES, UNDIAGNOSED, EpisodeAnalysis
from rpent_nb.sweeps.manifest import Entry
from rpent_nb.sweeps.tables import UNCOUNTED

_NUMBER = re.compile(r"-?\d+(\.\d+)?")
# The columns of the table of calls, with the type of each that pandas can't infer.
_CALL_COLUMNS = {
    **dict.fromkeys((*Entry._fields, "outcome")),
    "n": "Int64",
    **dict.fromkeys(("tool", "arguments", "author", "result", "error")),
    "tool_error": "bool",
    "ok": "boolean",
    "steps": "Int64",
    "duration_s": "float64",
    "cell": "Int64",
    "went_wrong": "bool",
}


def findings(analyses: Sequence[EpisodeAnalysis]) -> pd.DataFrame:
    """Return the columns that say what went wrong, with a row for each episode."""
    rows = []
    for episode in analyses:
        diagnosis, errors = episode.diagnosis, episode.tool_errors
        fraction = diagnosis.goal_fraction if diagnosis else None
        rows.append(
            {
                "cause": diagnosis and diagnosis.cause,
                "false_claim": episode.false_claim,
                "goal_fraction": 1.0 if episode.record.outcome == "solved" else fraction,
                "tool_errors": None if errors is None else len(errors),
                "failing_call": diagnosis and diagnosis.call,
                "diagnosis": diagnosis and replace_surrogates(diagnosis.summary),
            }
        )
    numbers = {"goal_fraction": float, "tool_errors": "Int64", "failing_call": "Int64"}
    return pd.DataFrame(rows).astype(numbers)


def failures(analyses: Sequence[EpisodeAnalysis], keys: list[str]) -> pd.DataFrame:
    """Count the causes, false claims and tool errors in each group of episodes by `keys`."""
    groups: dict[tuple[Any, ...], list[EpisodeAnalysis]] = {}
    for episode in analyses:
        values = tuple(getattr(episode.record.entry, key) for key in keys)
        groups.setdefault(values, []).append(episode)
    rows = []
    for values, group in groups.items():
        causes = Counter(episode.cause for episode in group if episode.cause)
        claims = sum(episode.claims_success for episode in group)
        false_claims = sum(episode.false_claim for episode in group)
        rows.append(
            {
                **dict(zip(keys, values, strict=True)),
                "failed": causes.total(),
                **{cause: causes[cause] for cause in (*CAUSES, UNDIAGNOSED)},
                "claims": claims,
                "false_claims": false_claims,
                "false_claim_rate": false_claims / claims if claims else math.nan,
                "tool_errors": sum(len(episode.tool_errors or ()) for episode in group),
            }
        )
    return pd.DataFrame(rows)


def tool_errors(analyses: Sequence[EpisodeAnalysis]) -> pd.DataFrame:
    """Count tool errors by configuration, tool and message, the most frequent first."""
    messages: dict[tuple[str, str, str], str] = {}
    where: dict[tuple[str, str, str], list[Entry]] = {}
    for episode in analyses:
        entry = episode.record.entry
        for tool, message in episode.tool_errors or ():
            kind = entry.config, replace_surrogates(tool), _NUMBER.sub("0", message)
            messages.setdefault(kind, replace_surrogates(message))
            where.setdefault(kind, []).append(entry)
    rows = [
        (*kind[:2], len(entries), len(set(entries)), messages[kind])
        for kind, entries in sorted(where.items(), key=lambda item: -len(item[1]))
    ]
    return pd.DataFrame(rows, columns=["config", "tool", "calls", "episodes", "message"])


def calls(analyses: Sequence[EpisodeAnalysis]) -> tuple[pd.DataFrame, list[str]]:
    """Return a row for each call of each episode, and what is wrong with any unreadable trace."""
    rows, problems = [], []
    for episode in analyses:
        if not (episode.has_run and episode.record.result):
            continue
        try:
            made = read_calls(episode.record.result)
        except UsageError as error:
            problems.append(str(error))
            continue
        numbers = {call.record.id: call.n for call in made if call.record}
        rows += [_call_row(episode, call, numbers) for call in made]
    types = {name: kind for name, kind in _CALL_COLUMNS.items() if kind}
    return pd.DataFrame(rows, columns=list(_CALL_COLUMNS)).astype(types), problems


def _call_row(
    episode: EpisodeAnalysis, call: EpisodeCall, numbers: dict[int, int | None]
) -> dict[str, Any]:
    record, diagnosis = call.record, episode.diagnosis
    error = record.result.error if record else call.error
    ok = record.result.data.get("ok") if record else None
    return {
        **episode.record.entry._asdict(),
        "outcome": episode.record.outcome,
        "n": call.n,
        "tool": replace_surrogates(call.tool),
        "arguments": call.arguments,
        "author": record.author if record else "planner",
        "result": record.result.data if record else {"error": error},
        "error": error and replace_surrogates(error),
        "tool_error": call.error is not None,
        "ok": ok if isinstance(ok, bool) else None,
        "steps": record and record.steps,
        "duration_s": record and record.duration_s,
        "cell": None if record is None or record.cell is None else numbers.get(record.cell),
        "went_wrong": bool(diagnosis and call.n and diagnosis.call == call.n),
    }


def disagreeing(
    analyses: Sequence[EpisodeAnalysis], a: str, b: str
) -> list[tuple[EpisodeAnalysis, EpisodeAnalysis]]:
    """Return the pairs of `comparison` in which just one of the two configurations succeeded."""
    counted = {one.record.entry: one for one in analyses if one.record.outcome not in UNCOUNTED}
    return [
        (one, other)
        for entry, one in counted.items()
        if entry.config == a
        and (other := counted.get(entry._replace(config=b)))
        and (one.record.outcome == "solved") != (other.record.outcome == "solved")
    ]


def read_traces(pair: Sequence[EpisodeAnalysis]) -> list[list[CallRecord]]:
    """Return the traces of two episodes. If either can't be read, both are empty."""
    with contextlib.suppress(UsageError):
        return [read_trace(one.record.result) if one.record.result else [] for one in pair]
    return [[], []]


def disagreements(pairs: Sequence[tuple[EpisodeAnalysis, EpisodeAnalysis]]) -> pd.DataFrame:
    """Return a row for each pair, with its outcomes, its causes and the first call that differs."""
    rows = []
    for pair in pairs:
        traces = read_traces(pair)
        shared = count_shared(*traces)
        differing = [replace_surrogates(t[shared].code) if t[shared:] else None for t in traces]
        rows.append(
            (
                *pair[0].record.entry[1:],
                *(episode.record.outcome for episode in pair),
                *(episode.diagnosis and episode.diagnosis.cause for episode in pair),
                shared + 1 if any(differing) else None,
                *differing,
            )
        )
    columns = ["suite", "task", "seed", "outcome_a", "outcome_b", "cause_a", "cause_b"]
    columns += ["first_difference", "call_a", "call_b"]
    return pd.DataFrame(rows, columns=columns).astype({"first_difference": "Int64"})
