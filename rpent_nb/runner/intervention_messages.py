"""What a model is told of a person's doings. None of it gives ground truth away."""

import json
from collections.abc import Sequence

from rpent_nb.errors import pluralize
from rpent_nb.record.call_tree import CallTree
from rpent_nb.record.trace import RAW_STEPS, RAW_WRITE, CallRecord, format_call_in_full
from rpent_nb.tools.reserved_names import CELL

_MOST_LISTED = 10


def rejection(reason: str) -> str:
    """The error of a call that a person refused."""
    return f"A person rejected this call, so it did not run{f': {reason}' if reason else '.'}"


def edit(call: CallRecord) -> list[str]:
    """That a call ran with other arguments than the planner gave, if it did."""
    if call.proposed is None:
        return []
    return [f"A person edited this call before it ran. It ran as {_spell(call)}."]


def within(calls: Sequence[CallRecord]) -> list[str]:
    """What a person did while a cell ran. `calls` are those that follow it on its branch."""
    told = []
    for call in calls:
        if call.cell is None and call.moved:
            told.append(_describe(call))
        elif call.rejected:
            told.append(f"At {_spell(call)}: {call.result.error}")
        elif call.proposed is not None:
            told.append(f"A person edited a call before it ran. It ran as {_spell(call)}.")
    return ["While the code ran:", *told[-_MOST_LISTED:]] if told else []


def changes(tree: CallTree, seen: int | None) -> list[str]:
    """What has happened to the world since the call `seen`, which is the last the model knows."""
    shared, told = tree.shared(seen), []
    if undone := tree.depth(seen) - shared:
        place = f"after call {shared}" if shared else "at the start"
        calls = "The call after that is" if undone == 1 else f"The {undone} calls after that are"
        told.append(f"A person rewound the world to how it was {place}. {calls} undone.")
    if any(call.is_cell and call.author == "person" for call in tree.path[shared:]):
        told.append("A person ran code, which may have changed your variables.")
    elif undone and any(call.tool == CELL for call in tree.path_to(seen)):
        told.append("Your variables are as they were then.")
    moves = [call for call in tree.path[shared:] if call.moved]
    told += [_describe(call) for call in moves[-_MOST_LISTED:]]
    if len(moves) > _MOST_LISTED:
        told.insert(-_MOST_LISTED, f"There were {len(moves)} moves. These are the last.")
    return [*told, "What you saw before may be out of date."] if told else []


def _spell(call: CallRecord) -> str:
    return format_call_in_full(
        call.tool, call.arguments, lambda v: json.dumps(v, ensure_ascii=False)
    )


def _describe(call: CallRecord) -> str:
    if call.tool == RAW_WRITE:
        return "A person changed the scene."
    if call.tool == RAW_STEPS:
        return (
            f"A person moved the robot by hand for {pluralize(call.result.data['steps'], 'step')}."
        )
    who = "A person moved the robot" if call.author == "person" else "The robot moved"
    return f"{who} with {_spell(call)}."
