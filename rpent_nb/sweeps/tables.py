"""A sweep's records as DataFrames, and those as CSV."""

import contextlib
import math
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from rpent_nb._util.sanitize import printable, replace_surrogates
from rpent_nb.errors import UsageError
from rpent_nb.record.result import MARKS
from rpent_nb.record.run_record import PlannerStats
from rpent_nb.record.trace import CallRecord
from rpent_nb.sweeps import statistics
from rpent_nb.sweeps.analysis.calls import EpisodeCall, count_shared, read_calls, read_trace
from rpent_nb.sweeps.analysis.episodes import CAUSES, UNDIAGNOSED, EpisodeAnalysis
from rpent_nb.sweeps.manifest import Entry
from rpent_nb.sweeps.store import Record, cost_of

LEVELS = {"config": ["config"], "suite": ["config", "suite"], "task": ["config", "suite", "task"]}
"""The columns to group by, for each value of `by`."""

_WITHOUT_RESULT = ["damaged", "not_run"]
_UNCOUNTED = [*_WITHOUT_RESULT, "unknown"]  # The outcomes that are in no rate.
_RESULT_COLUMNS = (
    "robot_model",
    "termination_reason",
    "finish_status",
    "error_kind",
    "provider_fault",
    "steps",
    "steps_to_success",
    "elapsed_s",
)
_TEXT_COLUMNS = ("instruction", "finish_summary", "planner_error")
_INTEGER_COLUMNS = ("steps", "steps_to_success", "turns", "input_tokens", "output_tokens")
_FLOAT_COLUMNS = ("elapsed_s", "cost_usd", "retry_cost_usd")
# Where a formula could start: at the start of a cell, or after a semicolon, at which some
# spreadsheets split a line.
_FORMULA = re.compile(r"(^|;)(?=[\s\"]*[=+\-@\uff1d\uff0b\uff0d\uff20])")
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


def episodes(records: Sequence[Record], root: Path) -> pd.DataFrame:
    """Return a row for each episode, run or not. Its `directory` is relative to `root`."""
    frame = pd.DataFrame([_row(record, root) for record in records])
    return frame.astype(
        dict.fromkeys(_INTEGER_COLUMNS, "Int64") | dict.fromkeys(_FLOAT_COLUMNS, float)
    )


def _row(record: Record, root: Path) -> dict[str, Any]:
    result = None if record.outcome in _WITHOUT_RESULT else record.result
    stats = result.planner if result else None
    directory = record.directory.relative_to(root).as_posix()
    retry_costs = [cost_of(attempt) for attempt in record.attempts]
    return {
        **record.entry._asdict(),
        "outcome": record.outcome,
        "environment_success": bool(result and result.environment_success),
        **{mark: getattr(result, mark, False) for mark in MARKS},
        **{name: getattr(result, name, None) for name in _RESULT_COLUMNS},
        **_planner_columns(stats),
        "cost_usd": record.result and cost_of(record.result),
        "retries": len(record.attempts),
        "retry_cost_usd": math.fsum(math.nan if cost is None else cost for cost in retry_costs),
        **{
            name: (text := getattr(result, name, None)) and replace_surrogates(text)
            for name in _TEXT_COLUMNS
        },
        "directory": directory if result or record.damage else None,
        "damage": record.damage and replace_surrogates(record.damage),
    }


def _planner_columns(stats: PlannerStats | None) -> dict[str, Any]:
    return {
        "planner": stats and stats.name,
        "model": stats and stats.model,
        "turns": stats and stats.turns,
        "input_tokens": stats and stats.tokens.input,
        "output_tokens": stats and stats.tokens.output,
    }


def summary(frame: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Return a row for each group of episodes by `keys`. Errors stay in the rate's denominator."""
    rows = []
    for values, group in frame.groupby(keys, sort=False):
        ran = group[~group.outcome.isin(_UNCOUNTED)]
        damaged = group[group.outcome == "damaged"]
        unknown = group[group.outcome == "unknown"]
        other_usd = group.retry_cost_usd.sum(skipna=False) + unknown.cost_usd.sum(skipna=False)
        other_usd += damaged.cost_usd.sum()  # It counts if the result can still be read.
        counts = group.outcome.value_counts()
        solved, failed = int(counts.get("solved", 0)), int(counts.get("failed", 0))
        low, high = statistics.wilson(solved, len(ran))
        rows.append(
            {
                **dict(zip(keys, values, strict=True)),
                "episodes": len(ran),
                "solved": solved,
                "failed": failed,
                "errors": len(ran) - solved - failed,
                "no_answer": int((ran.provider_fault == "no_answer").sum()),
                "not_run": int(counts.get("not_run", 0)),
                "success_rate": solved / len(ran) if len(ran) else math.nan,
                "low": low,
                "high": high,
                **{mark: int(group[mark].sum()) for mark in MARKS},
                "mean_steps": ran.steps.astype(float).mean(),
                "mean_s": ran.elapsed_s.mean(),
                "cost_usd": ran.cost_usd.sum(skipna=False) + other_usd,
                "damaged": len(damaged),
                "unknown": len(unknown),
            }
        )
    return pd.DataFrame(rows)


def comparison(frame: pd.DataFrame, a: str, b: str, keys: list[str]) -> pd.DataFrame:
    """Compare configurations on the episodes that both ran: a row for each group, then a total."""
    rows_a, rows_b = (frame[frame.config == name] for name in (a, b))
    joined = rows_a.merge(rows_b, on=["suite", "task", "seed"], how="outer", suffixes=("_a", "_b"))
    order = {suite: position for position, suite in enumerate(frame.suite.unique())}
    joined = joined.sort_values("suite", key=lambda suites: suites.map(order), kind="stable")
    groups = [(values, group) for values, group in joined.groupby(keys, sort=False)] if keys else []
    rows = []
    for values, group in [*groups, (("all",) * max(len(keys), 1), joined)]:
        outcomes = group[["outcome_a", "outcome_b"]].fillna("not_run")
        pairs = group[~outcomes.isin(_UNCOUNTED).any(axis=1)]
        in_a, in_b = pairs.outcome_a == "solved", pairs.outcome_b == "solved"
        sides = (in_a & in_b, in_a & ~in_b, ~in_a & in_b, ~in_a & ~in_b)
        both, only_a, only_b, neither = (int(side.sum()) for side in sides)
        low, high = statistics.paired_interval(both, only_a, only_b, neither)
        rows.append(
            {
                "a": a,
                "b": b,
                **dict(zip(keys or ["suite"], values, strict=True)),
                "pairs": len(pairs),
                "unpaired": len(group) - len(pairs),
                "both": both,
                "only_a": only_a,
                "only_b": only_b,
                "neither": neither,
                "difference": (only_a - only_b) / len(pairs) if len(pairs) else math.nan,
                "low": low,
                "high": high,
                "p_value": statistics.mcnemar(only_a, only_b) if len(pairs) else math.nan,
                **{f"errors_{s}": int((pairs[f"outcome_{s}"] == "error").sum()) for s in "ab"},
                **{f"{m}_{s}": int(pairs[f"{m}_{s}"].sum()) for m in MARKS for s in "ab"},
                **{f"damaged_{s}": int((group[f"outcome_{s}"] == "damaged").sum()) for s in "ab"},
            }
        )
    return pd.DataFrame(rows)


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
    counted = {one.record.entry: one for one in analyses if one.record.outcome not in _UNCOUNTED}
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


def csv(frame: pd.DataFrame) -> str:
    """Return a table as CSV, with text on one line and an apostrophe before any formula."""
    escaped = frame.copy()
    for name in frame.select_dtypes(exclude=["number", "bool"]):
        escaped[name] = frame[name].map(
            lambda text: _FORMULA.sub(r"\1'", printable(text)), na_action="ignore"
        )
    return escaped.to_csv(index=False, lineterminator="\n")
