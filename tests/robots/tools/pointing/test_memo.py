"""What `pick_up` notes of the held object lives in the trace, so every way back to it agrees."""

import json

import pytest

import rpent_nb as rp
from rpent_nb.testing import ToolCall, call
from tests.helpers import FINISH, coder, run, snapshot
from tests.robots.tools.pointing.scenes import BASKET, DRESSING, done

PUT_DOWN = ToolCall("put_down", {"point": BASKET, "step": 0})


def put_down(session):
    assert done(session, "put_down", **PUT_DOWN.arguments)["success"]
    return snapshot(session)


@pytest.mark.on_libero
def test_a_preview_is_what_then_happens(session):
    done(session, "pick_up", point=DRESSING)
    previewed = session.preview("put_down", **PUT_DOWN.arguments)
    assert previewed.data == done(session, "put_down", **PUT_DOWN.arguments)


def test_a_run_that_is_reopened_rewound_or_forked_goes_on_as_it_would_have(session):
    memo = session.call("pick_up", point=DRESSING).memo
    end = put_down(session)
    saved = rp.load(session.output_dir)
    assert memo
    assert [one.result.memo for one in saved.trace] == [json.loads(json.dumps(memo)), {}]
    with saved.session(1) as reopened:
        assert put_down(reopened) == end
    session.rewind(1)
    assert put_down(session) == end
    session.fork(1, **coder(f"robo.put_down({BASKET}, step=0)")).wait()
    assert snapshot(session) == end


def test_a_user_defined_tool_can_call_them(session):
    @session.tool
    def fetch(robo: rp.Robo) -> dict:
        """Put the dressing in the basket."""
        robo.pick_up(DRESSING)
        return robo.put_down(BASKET, step=0).data

    assert done(session, "fetch")["success"]


def test_an_object_that_was_let_go_is_forgotten(session):
    done(session, "pick_up", point=DRESSING)
    session.robo.release()
    assert "hold nothing" in session.call("put_down", **PUT_DOWN.arguments).data["problem"]
    assert session.trace[-1].result.memo == {}


@pytest.mark.parametrize("mode", ["tools", "code"])
def test_no_model_is_shown_the_memo(session, mode):
    first = call("pick_up", point=DRESSING)
    options = {}
    if mode == "code":
        code = f"picked = robo.pick_up({DRESSING}); print(picked, getattr(picked, 'memo', ''))"
        first, options = call("python", code=code), {"policy_mode": "code"}
    _, requests = run(session, [first, FINISH], **options)
    (memo,) = (one.result.memo for one in session.trace if one.tool == "pick_up")
    ((key, noted),) = memo.items()
    sent = json.dumps(requests[-1].messages)
    assert "hand_xyz" in sent
    assert key not in sent
    assert noted["points"][:24] not in sent
