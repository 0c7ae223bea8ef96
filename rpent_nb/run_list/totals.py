"""Sum episodes up, and compare two systems on the episodes that both ran."""

import collections
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from rpent_nb.errors import UsageError, unknown_name_message
from rpent_nb.run_list.metrics import EpisodeMetrics
from rpent_nb.sweeps import statistics

Episodes = Sequence[EpisodeMetrics]

_KEY = ("backend", "task", "seed")
_LABELS = {*_KEY, "system", "environment_success", "status", "source", "notes"}
_FIGURES = [name for name in EpisodeMetrics.model_fields if name not in _LABELS]


def totals(episodes: Episodes) -> dict[str, Any]:
    """Return the success rate with its 95% Wilson interval, and the mean of each figure, as JSON.

    `native_sr` is the rate, over the `native_sr_denominator` episodes that have a verdict.
    """
    verdicts = [e.environment_success for e in episodes if e.environment_success is not None]
    solved, judged = sum(verdicts), len(verdicts)
    means = {}
    for name in _FIGURES:
        known = [value for episode in episodes if (value := getattr(episode, name)) is not None]
        means[f"mean_{name}"] = fmean(known) if known else None
    return {
        "episodes": len(episodes),
        "solved": solved,
        "native_sr": solved / judged if judged else None,
        "native_sr_interval": statistics.wilson(solved, judged) if judged else None,
        "native_sr_denominator": judged,
        "unknown_outcome_episodes": len(episodes) - judged,
        "statuses": dict(collections.Counter(str(episode.status) for episode in episodes)),
        "notes": dict(collections.Counter(note for episode in episodes for note in episode.notes)),
        **means,
    }


def choose_sides(
    by_path: Mapping[str, Episodes], left: str | None, right: str | None
) -> dict[str, Episodes]:
    """Return the episodes of the two sides of a comparison, by name, the left one first.

    Args:
        by_path: The episodes under each path that was given, by the path's name.
        left: A system or one of the paths. By default, the first of just two systems, or else the
            first of just two paths.
        right: Likewise, the second.

    Raises:
        UsageError: If a name is unknown, or it is unclear which two sides are meant.
    """
    by_system: dict[str, list[EpisodeMetrics]] = {}
    for episode in (episode for episodes in by_path.values() for episode in episodes):
        by_system.setdefault(episode.system, []).append(episode)
    choices = {**by_path, **by_system}
    named = [name for name in (left, right) if name is not None]
    for name in named:
        if name not in choices:
            raise UsageError(unknown_name_message("system", name, by_system))
    for candidates in (named, by_system, by_path):
        others = [name for name in candidates if name not in named]
        if len(named) + len(others) == 2 and len(set(named)) == len(named):
            sides = [others.pop(0) if name is None else name for name in (left, right)]
            return {name: choices[name] for name in sides}
    raise UsageError(
        "Give two paths, or name two different systems with --left-system and --right-system. "
        f"These runs have: {', '.join(map(repr, by_system))}."
    )


def comparison(sides: Mapping[str, Episodes]) -> dict[str, Any]:
    """Pair two sides' episodes by robot, task and seed, and return the report as JSON.

    Each difference is the right side's figure minus the left side's. The pairing is `valid` only if
    each episode has just one partner, and the rest are listed and left out of every figure.
    """
    grouped: dict[tuple[str, str, int | None], dict[str, list[EpisodeMetrics]]] = {}
    for name, episodes in sides.items():
        for episode in episodes:
            key = (episode.backend, episode.task.casefold(), episode.seed)
            grouped.setdefault(key, {side: [] for side in sides})[name].append(episode)
    pairs, duplicates, unmatched = [], [], []
    for group in grouped.values():
        members = [episode for episodes in group.values() for episode in episodes]
        label = members[0].model_dump(include=set(_KEY))
        counts = {name: len(episodes) for name, episodes in group.items()}
        if max(counts.values()) > 1:
            duplicates.append(label | {"counts": counts})
        elif len(members) == 1:
            unmatched.append(label | {"present": [name for name in counts if counts[name]]})
        else:
            pairs.append((members[0], members[1]))
    return {
        "systems": list(sides),
        "pairing": {
            "valid": bool(pairs) and not duplicates and not unmatched,
            "matched_episodes": len(pairs),
            "input_episodes": sum(map(len, sides.values())),
            "duplicate_keys": duplicates,
            "unmatched_keys": unmatched,
            "key_definition": _KEY,
        },
        "success": _success_difference(pairs),
        "summary": {name: totals([pair[n] for pair in pairs]) for n, name in enumerate(sides)},
        "pairs": [_pair_report(dict(zip(sides, pair, strict=True))) for pair in pairs],
    }


def _pair_report(pair: Mapping[str, EpisodeMetrics]) -> dict[str, Any]:
    left, right = pair.values()

    def difference(name: str) -> float | None:
        before, after = getattr(left, name), getattr(right, name)
        return None if before is None or after is None else after - before

    delta = {name: difference(name) for name in _FIGURES}
    return {
        **left.model_dump(include=set(_KEY)),
        **{name: episode.model_dump() for name, episode in pair.items()},
        "delta": delta | {"native_success_delta": difference("environment_success")},
    }


def _success_difference(pairs: Sequence[tuple[EpisodeMetrics, EpisodeMetrics]]) -> dict[str, Any]:
    """Return the change in the success rate over the pairs with both verdicts, and its test."""
    seen = collections.Counter((a.environment_success, b.environment_success) for a, b in pairs)
    both, neither = seen[True, True], seen[False, False]
    only_left, only_right = seen[True, False], seen[False, True]
    counts = {"both": both, "only_left": only_left, "only_right": only_right, "neither": neither}
    if not (judged := sum(counts.values())):
        return counts | dict.fromkeys(("difference", "interval", "p_value"))
    return counts | {
        "difference": (only_right - only_left) / judged,
        "interval": statistics.paired_interval(both, only_right, only_left, neither),
        "p_value": statistics.mcnemar(only_left, only_right),
    }
