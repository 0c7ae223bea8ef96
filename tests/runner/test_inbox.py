"""A person's message is never lost, and never passes for one that the model heard."""

import json

import pytest

import rpent_nb as rp
from rpent_nb.testing import Reply, ScriptedServer
from tests.helpers import FINISH, LOOK, run_log, wait_until

BROKEN = Reply("Out of order.", status=400)


def test_a_message_is_unheard_until_the_model_gets_it(session):
    with ScriptedServer([LOOK, FINISH]) as server:
        run = session.start(**server.options(), paused=True)
        run.next(60)
        run.say("Left."), run.say("Gently.")
        assert run.unheard == ("Left.", "Gently.")
        wait_until(lambda: rp.load(session.output_dir).result.runs[0].unheard == list(run.unheard))
        assert not session.result.intervened
        run.resume()
        result = run.wait(60)
    assert server.requests[1].user_texts[-2:] == ["Left.", "Gently."]
    assert (run.unheard, result.runs[0].unheard, result.intervened) == ((), [], True)


@pytest.mark.parametrize("ending", ["stopped", "error"])
def test_a_message_that_was_never_heard_is_kept_apart(session, ending):
    with ScriptedServer([LOOK, LOOK, BROKEN]) as server:
        run = session.start(**server.options(), paused=True)
        run.step(), run.next(60)
        run.say(f"Mind {server.api_key}.")
        run.stop() if ending == "stopped" else run.resume()
        result = run.wait(60)
    assert run.unheard == (f"Mind {server.api_key}.",)
    assert (result.termination_reason, result.intervened) == (ending, False)
    saved = rp.load(session.output_dir)
    [kept] = saved.result.runs[0].unheard
    assert kept.startswith("Mind ")
    assert server.api_key not in kept + run_log(session)
    assert all(message.unheard for message in saved.transcript if message.author)

    with rp.Session(replay=session.output_dir) as again, ScriptedServer([FINISH]) as server:
        assert not again.run(replay=session.output_dir, **server.options()).intervened
    assert "Mind" not in json.dumps(server.requests[0].body)


def test_a_replay_with_no_model_hears_nothing(session):
    with ScriptedServer([LOOK, LOOK, FINISH]) as server:
        session.run(**server.options())
    folder = session.output_dir
    session.reset()
    with pytest.warns(UserWarning, match="can't hear"):
        result = session.run(replay=folder, say="Stop.")
    assert (result.runs[0].unheard, result.intervened) == (["Stop."], False)
    assert not any(message.author for message in rp.load(session.output_dir).transcript)
