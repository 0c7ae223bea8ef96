"""A call that is oversized is refused, and only its start is stored or sent again."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rpent_nb as rp
from rpent_nb._util import sanitize
from rpent_nb._util.sanitize import MAX_CHARS, clip_oversized, is_oversized
from rpent_nb.testing import Reply, ToolCall
from tests.helpers import BACKENDS, FINISH, all_bytes, planner, python, run, scripted

HUGE = "x" * (MAX_CHARS + 1)
REFUSAL = "arguments may take 1,000,000 characters as JSON, and be nested 20 deep"
SMALL = 200_000  # Characters. Far less than any of the calls below.


def nested(depth):
    value = 1
    for _ in range(depth):
        value = [value]
    return value


WRITE = ToolCall("write_text_file", {"path": "scratch/a", "content": HUGE})
OVERSIZED = [
    WRITE,
    ToolCall("release", {HUGE: 1}),
    ToolCall("release", {f"a{n}": "x" * 400 for n in range(3000)}),
    ToolCall("move_to", {"xyz": [10**100] * 10_000}),
    ToolCall("move_to", {"xyz": nested(100)}),
]


@pytest.mark.parametrize("backend", ["anthropic", "openai", "chat"])
def test_a_models_oversized_calls_are_refused_and_never_sent_back(session, backend):
    calls = [*OVERSIZED, ToolCall(HUGE, id=HUGE)]
    if backend != "anthropic":  # Its arguments are always an object.
        calls.insert(0, ToolCall("release", "{" + HUGE))
    result, requests = run(
        session, [Reply(calls=calls), FINISH], *BACKENDS[backend], no_images=True
    )
    *refusals, unknown = requests[-1].tool_results
    assert [REFUSAL in text for text in refusals] == [True] * (len(calls) - 1)
    assert ("No tool 'xxx" in unknown, result.termination_reason) == (True, "finish")
    assert len(json.dumps(requests[-1].body)) < SMALL
    assert len(all_bytes(session.output_dir)) < SMALL


def test_a_python_planners_call_is_stored_cut_and_refused_again_in_a_replay(session):
    def body(toolkit):
        toolkit.report_turn("All of these.")
        for call in OVERSIZED:
            toolkit.dispatch_raw(call.name, call.arguments)
        toolkit.dispatch_raw("release", "{" + HUGE, call_id="c")
        toolkit.dispatch("move_to", xyz=range(10**12))
        toolkit.dispatch("move_to", xyz=np.broadcast_to(0.0, (10**6, 10**6)))
        toolkit.dispatch("finish", status="stuck")

    session.run(planner=planner(body))
    saved = rp.load(session.output_dir)
    assert [REFUSAL in call.result.error for call in saved.trace[:-1]] == [True] * 8
    assert saved.trace[0].arguments == {
        "path": "scratch/a",
        "content": f"{HUGE[:500]} [999,501 characters are left out: over the size limit]",
    }
    assert len(all_bytes(saved.output_dir)) < SMALL
    session.reset()
    assert session.run(replay=saved.output_dir).termination_reason == "finish"
    assert [call.arguments for call in session.trace] == [call.arguments for call in saved.trace]
    assert not (session.output_dir / "scratch" / "a").exists()


def test_an_edit_must_replace_the_argument_that_was_cut(session):
    running = session.start(planner=scripted(WRITE), paused=True)
    assert REFUSAL in running.next(60).error
    with pytest.raises(rp.ToolError, match=REFUSAL):
        running.edit(path="scratch/b")
    running.edit(content="short")
    assert running.step(60).data["bytes"] == 5
    running.stop()


def test_code_has_the_limit_and_a_person_with_their_own_tool_does_not(session):
    @session.tool
    def count(text: str, more: list | None = None) -> int:
        return len(text)

    code = f"""
deep = []
for _ in range(99): deep = [deep]
for arguments in (['x' * {MAX_CHARS}], ['', range(10**12)], ['', deep], ['€' * 900_000]):
    try: print(robo.count(*arguments).data)
    except ToolError as error: print(error)"""
    *refusals, counted = python(session, code).data["output"].splitlines()
    assert ([REFUSAL in line for line in refusals], counted) == ([True] * 3, "{'result': 900000}")
    assert session.robo.count(HUGE).data == {"result": len(HUGE)}
    with pytest.raises(rp.ToolError, match=REFUSAL):
        session.call(WRITE.name, **WRITE.arguments)


JSON = st.recursive(
    st.none() | st.integers() | st.text("ab", max_size=9),
    lambda inner: st.lists(inner) | st.dictionaries(st.text("ab"), inner),
    max_leaves=10,
)


@given(JSON, st.integers(-3, 3))
def test_a_values_size_is_that_of_its_json(value, slack):
    text = json.dumps(value, separators=(",", ":"))
    empty = text.count("[]") + text.count("{}")  # Each is counted one character short.
    assert is_oversized(value, len(text) - empty + slack) == (slack < 0)
    assert clip_oversized(value) is value


@pytest.mark.parametrize(
    "value",
    [HUGE, {HUGE: 1}, [0] * MAX_CHARS, ["x" * 900] * 2000, [HUGE[:600_000]] * 2, nested(900)],
    ids=["text", "key", "numbers", "texts", "two halves", "deep"],
)
def test_clipping_keeps_the_structure_around_what_is_oversized(value):
    reply = {"source": "model", "parts": [{"type": "call", "input": value}, {"text": "y" * 9000}]}
    clipped = clip_oversized(reply)
    assert not is_oversized(clipped, MAX_CHARS, sanitize.MAX_REPLY_DEPTH)
    assert (clipped["source"], clipped["parts"][0]["type"]) == ("model", "call")
    assert type(clipped["parts"][0]["input"]) is type(value)
    assert clip_oversized(clipped) is clipped
