import json
import re

from rpent_nb.testing import Reply, ScriptedServer, ToolCall
from tests.helpers import BACKENDS, FINISH, grip, model_output, scripted


def test_a_conversation_passes_through_every_backend(session):
    run = session.start(planner=scripted(grip(1), ToolCall("no such!")), image_size=32)
    run.wait(60)
    at, said = 2, []
    for steps, name in enumerate([*BACKENDS, "anthropic"], 2):
        reply = Reply(f"Said by {steps}.", [grip(steps), *FINISH.calls], thinking=f"Mine{steps}.")
        with ScriptedServer([reply]) as server:
            backend, model = BACKENDS[name]
            other = f"other-{model}" if steps == 8 else model
            run = run.fork(at=at, **server.options(backend, other))
            assert run.wait(120).termination_reason == "finish"
        (request,) = server.requests
        for text, made in zip(request.tool_results, session.trace[:at], strict=True):
            assert made.result.text in text
        output = json.dumps(model_output(request))
        assert re.findall(r"Said by \d\.", output) == said
        assert len(re.findall(r'"name": "[\w-]+"', output)) == at
        assert "Mine" not in output  # Reasoning is for its own model alone.
        assert "finish" not in output
        assert len(request.images) == 2 * at
        at, said = at + 1, [*said, reply.text]
    assert session.result.steps == sum(range(1, 9))


def test_a_fork_prunes_images_as_the_first_run_did_and_can_go_without(session):
    script = [*[Reply(calls=[grip(1)])] * 12, *[FINISH] * 4]
    with ScriptedServer(script) as server:
        run = session.start(**server.options(), image_size=32)
        run.wait(60)
        for options in ({}, {"image_size": 48}, {"no_images": True}):
            run.fork(at=12, **options).wait(60)
    old, same, larger, blind = server.requests[12:]
    assert (same.body, len(same.images), blind.images) == (old.body, 10, [])
    assert (len(larger.images), set(larger.images) & set(old.images)) == (10, set())


def test_a_key_in_a_models_reasoning_is_not_saved(session):
    key = "sk-canary-0123456789"
    with ScriptedServer([Reply(calls=FINISH.calls, thinking=key)], key) as server:
        session.run(**server.options(), no_images=True)
    assert key not in (session.output_dir / "transcript.json").read_text()
