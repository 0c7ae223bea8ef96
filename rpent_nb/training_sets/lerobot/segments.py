"""Find the stretches of an episode in which a VLA drove."""

from collections.abc import Iterable
from typing import NamedTuple

from rpent_nb.record.trace import CallRecord

_SKILLS = ("pi0_pick", "pi0_doubled")
_CHUNK = "policy_chunk"  # The `vla` planner makes this call for every few steps.


class VlaSegment(NamedTuple):
    """Consecutive steps of a branch, counted from 0, and what the VLA was told for them."""

    steps: range
    prompt: str


def vla_segments(calls: Iterable[CallRecord], steps_to_success: int | None) -> list[VlaSegment]:
    """Return a segment for each call of a VLA's tool, and for each stretch of the `vla` planner.

    Args:
        calls: The branch's calls.
        steps_to_success: How many steps it took for the goal to hold. Later ones are left out.
    """
    segments: list[VlaSegment] = []
    previous_tool = None
    for call in calls:
        if not call.moved:
            continue
        prompt = str(call.arguments.get("prompt", ""))
        start = call.steps - len(range(*call.rows))
        stop = call.steps if steps_to_success is None else min(call.steps, steps_to_success)
        tool = call.tool if call.tool in (*_SKILLS, _CHUNK) and prompt.strip() else None
        if tool and start < stop:
            if tool == previous_tool == _CHUNK and segments[-1].prompt == prompt:
                start = segments.pop().steps.start
            segments.append(VlaSegment(range(start, stop), prompt))
        previous_tool = tool
    return segments
