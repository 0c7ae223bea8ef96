"""Decide after which calls of a branch a rollout can begin."""

import itertools
from collections.abc import Sequence

from rpent_nb.errors import UsageError, pluralize
from rpent_nb.record.trace import CallRecord
from rpent_nb.sweeps.rollouts.settings import END


def choose(
    calls: Sequence[CallRecord], at: Sequence[int] | None, *, max_steps: int, whole_cells: bool
) -> list[int]:
    """Return the numbers of calls to fork after, in order.

    Args:
        calls: The branch's calls.
        at: The numbers that were asked for, or None for all that can be used.
        max_steps: The most simulator steps that an episode may take.
        whole_cells: Whether the calls that a code cell made must not be parted.

    Raises:
        UsageError: If one of `at` is out of range, or no rollout from there would mean anything.
    """
    obstacles = _obstacles(calls, max_steps) | (_within_cells(calls) if whole_cells else {})
    usable = [n for n in range(len(calls) + 1) if n not in obstacles]
    if at is None:
        return usable
    chosen = sorted({len(calls) if n == END else n for n in at})
    for n in chosen:
        if n not in usable:
            why = obstacles.get(n, f"the branch has {pluralize(len(calls), 'call')}")
            raise UsageError(f"Can't fork at {n}: {why}. Choose from: {_as_ranges(usable)}.")
    return chosen


def _obstacles(calls: Sequence[CallRecord], max_steps: int) -> dict[int, str]:
    """Return why nothing is left to try, by the number of calls after which that is so."""
    found = {}
    for n, call in enumerate(calls, 1):
        if call.steps_to_success is not None:
            found[n] = "the goal had held by then, so every rollout would count as solved"
        elif call.tool == "finish" and not call.result.error:
            found[n] = f"call {n} is finish, so the planner has nothing to go on with"
        elif call.steps >= max_steps:
            found[n] = (
                f"the branch had taken {pluralize(call.steps, 'step')} by then, and "
                f"--max-episode-steps is {max_steps}"
            )
    return found


def _within_cells(calls: Sequence[CallRecord]) -> dict[int, str]:
    """Return a reason for each number of calls that ends before a cell's last call does."""
    last_calls = {call.cell: n for n, call in enumerate(calls, 1)}
    found: dict[int, str] = {}
    for first, cell in enumerate(calls, 1):
        if cell.is_cell:
            end = last_calls.get(cell.id, first)
            if cell.result.data.get("running"):  # It was killed, so no call is its last.
                end += 1
            why = f"that is inside the code cell of call {first}, which can't go on from there"
            found |= dict.fromkeys(range(first, end), why)
    return found


def _as_ranges(numbers: Sequence[int]) -> str:
    """Return rising numbers as text, such as `0-3, 7`."""
    parts = []
    for _, group in itertools.groupby(enumerate(numbers), lambda item: item[1] - item[0]):
        first, *rest = (number for _, number in group)
        parts.append(f"{first}-{rest[-1]}" if rest else str(first))
    return ", ".join(parts)
