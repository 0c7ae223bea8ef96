"""What the templates need to show why a sweep's episodes failed, in a page of bounded size."""

import bisect
import html
from collections import Counter
from collections.abc import Sequence
from typing import Any

from rpent_nb._util.sanitize import replace_surrogates
from rpent_nb.sweeps.analysis.calls import count_shared
from rpent_nb.sweeps.analysis.episodes import CAUSES, UNDIAGNOSED, EpisodeAnalysis
from rpent_nb.sweeps.results import Sweep
from rpent_nb.widgets.html.tile_images import jpeg_url

FALSE_CLAIM, TOOL_ERROR = "false_claim", "tool_error"
FILTERS = (*CAUSES, UNDIAGNOSED, FALSE_CLAIM, TOOL_ERROR)
"""What the grid can be filtered by."""

_EXAMPLES = 4  # For each cause.
_MOST_TOOL_ERRORS = 20  # The most kinds of tool error that are listed.
_MOST_DISAGREEMENTS = 200  # Over all comparisons.
_MOST_UNFOLDED = 24  # The most disagreements, over all comparisons, whose calls a report lists.
_UNFOLDED_CALLS = 8
_NAME_BYTES = 80
_CALL_BYTES = 120
_MESSAGE_BYTES = 180
_SENTENCE_BYTES = 300


def clip(text: str, most_bytes: int) -> str:
    """Cut a text so that, escaped as HTML, it takes at most about so many bytes of UTF-8."""
    kept = replace_surrogates(text[:most_bytes])
    lengths = range(1, len(kept) + 1)
    fits = bisect.bisect(lengths, most_bytes, key=lambda n: len(html.escape(kept[:n]).encode()))
    return kept if fits == len(text) else f"{kept[:fits]}…"


def filters_of(episode: EpisodeAnalysis) -> list[str]:
    """Return those of `FILTERS` that an episode passes."""
    passed = [episode.cause] if episode.cause else []
    if episode.false_claim:
        passed.append(FALSE_CLAIM)
    if episode.tool_errors:
        passed.append(TOOL_ERROR)
    return passed


def failures(sweep: Sweep) -> dict[str, Any]:
    """Return a sweep's causes, examples of each, and its tool errors. It loads no scene."""
    from rpent_nb.sweeps import formatting

    counts = Counter(name for episode in sweep.analyses for name in filters_of(episode))
    missing = [episode for episode in sweep.analyses if episode.cause == UNDIAGNOSED]
    problems = [episode.problem for episode in missing if episode.problem]
    errors = sweep.tool_errors().to_dict("records")
    return {
        "causes": formatting.causes(sweep),
        "filters": {name: counts[name] for name in FILTERS if counts[name]},
        "untried": len(missing) - len(problems),
        "undiagnosable": len(problems),
        "problem": clip(problems[0], _SENTENCE_BYTES) if problems else "",
        "examples": {cause: _examples(sweep, cause) for cause in CAUSES if counts[cause]},
        "tool_errors": [
            {
                formatting.CONFIG: row["config"],
                "Tool": clip(row["tool"], _NAME_BYTES),
                "Calls": row["calls"],
                "Episodes": row["episodes"],
                "Message": clip(row["message"], _MESSAGE_BYTES),
            }
            for row in errors[:_MOST_TOOL_ERRORS]
        ],
        "more_tool_errors": len(errors[_MOST_TOOL_ERRORS:]),
    }


def disagreements(sweep: Sweep, *, unfold: bool) -> list[dict[str, Any]]:
    """Return the episodes on which each later configuration disagrees with the first.

    With `unfold`, the first few come with their calls and a picture, for a page with no kernel.
    """
    from rpent_nb.sweeps.analysis import failure_tables

    first, *others = sweep.configs
    index_of = {episode: index for index, episode in enumerate(sweep.analyses)}
    found = {other: failure_tables.disagreeing(sweep.analyses, other, first) for other in others}
    found = {other: pairs for other, pairs in found.items() if pairs}
    listed = []
    for other, pairs in found.items():
        shown = pairs[: max(1, _MOST_DISAGREEMENTS // len(found))]
        unfolded = _MOST_UNFOLDED // len(found) if unfold else 0
        rows = [
            {"indices": [index_of[one] for one in pair], **_pair(pair, unfold=place < unfolded)}
            for place, pair in enumerate(shown)
        ]
        listed.append({"names": (other, first), "count": len(pairs), "rows": rows})
    return listed


def _pair(pair: Sequence[EpisodeAnalysis], *, unfold: bool) -> dict[str, Any]:
    from rpent_nb.sweeps.analysis import failure_tables

    traces = failure_tables.read_traces(pair)
    shared = count_shared(*traces)
    sides = []
    for episode, trace in zip(pair, traces, strict=True):
        diagnosis = episode.diagnosis
        later = list(enumerate(trace, 1))[shared:]
        sides.append(
            {
                "outcome": episode.record.outcome,
                "cause": diagnosis and diagnosis.cause,
                "calls": [
                    {
                        "n": n,
                        "code": clip(call.code, _CALL_BYTES),
                        "outcome": clip(call.outcome, _CALL_BYTES),
                        "failed": call.result.error is not None,
                    }
                    for n, call in later[: _UNFOLDED_CALLS if unfold else 1]
                ],
                "more_calls": len(later[_UNFOLDED_CALLS:]),
                "moment": _moment(episode) if unfold and diagnosis else None,
            }
        )
    return {
        "episode": _name(pair[0]),
        "first": shared + 1 if any(side["calls"] for side in sides) else None,
        "sides": sides,
        "unfolded": unfold,
    }


def _examples(sweep: Sweep, cause: str) -> list[dict[str, Any]]:
    """Pick a few episodes with a cause, from as many configurations and tasks as there are."""
    left = {index: one for index, one in enumerate(sweep.analyses) if one.cause == cause}
    seen: Counter[object] = Counter()

    def familiarity(index: int) -> int:
        entry = left[index].record.entry
        return seen[entry.config] + seen[entry.scene]

    examples = []
    for _ in range(min(_EXAMPLES, len(left))):
        index = min(left, key=familiarity)
        episode = left.pop(index)
        entry = episode.record.entry
        seen.update([entry.config, entry.scene])
        name = str(entry) if len(sweep.configs) > 1 or sweep.manifest.rollouts else _name(episode)
        examples.append({"index": index, "episode": name, **_moment(episode)})
    return examples


def _moment(episode: EpisodeAnalysis) -> dict[str, str | None]:
    """Return a diagnosed episode's sentence, and the data URL of its picture if it has one."""
    assert episode.diagnosis
    picture = episode.picture()
    url = jpeg_url(picture) if picture else None
    return {"sentence": clip(episode.diagnosis.summary, _SENTENCE_BYTES), "picture": url}


def _name(episode: EpisodeAnalysis) -> str:
    _, suite, task, seed = episode.record.entry
    return f"{suite} task {task} seed {seed}"
