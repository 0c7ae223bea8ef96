"""Trace lines of the first release, which have no `summary`."""

import json

import pytest

import rpent_nb as rp
from tests.helpers import STUB, write

COMMON = [
    ("move_to", {"xyz": [0, 0.2, 0.3], "max_steps": 2}, "did not arrive (max_steps), 2 steps"),
    ("set_gripper", {"gripper": 1, "steps": 1}, "1 step"),
    ("view_env_state", {}, ""),
    ("list_objects", {}, "6 objects"),
    ("finish", {"status": "stuck", "summary": "This is not the line's summary."}, ""),
]
SEGMENTS = {
    "sim": [
        ("segment", {"prompt": "milk"}, "found milk_1"),
        ("segment", {"prompt": "piano"}, "not found"),
    ],
    "rgbd": [("segment", {"point": [0, 0]}, "not found")],
}


@pytest.mark.parametrize("perception", SEGMENTS)
def test_a_line_without_a_summary_has_the_same_outcome(perception):
    calls = [*SEGMENTS[perception], *COMMON]
    with rp.Session(**STUB, perception=perception, output_dir="run") as session:
        for tool, arguments, _ in calls:
            session.call(tool, **arguments)
    outcomes = [outcome for *_, outcome in calls]
    assert [call.outcome for call in session.trace] == outcomes
    assert [call.outcome for call in rp.load("run").trace] == outcomes

    path = session.output_dir / "trace.jsonl"
    lines = [json.loads(line) for line in path.read_text().splitlines()]
    for line in lines:
        del line["summary"]
    write(path, "".join(f"{json.dumps(line)}\n" for line in lines))
    assert [call.outcome for call in rp.load("run").trace] == outcomes
