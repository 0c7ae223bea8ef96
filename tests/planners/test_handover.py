import json
import re

import pytest

from rpent_nb.testing import Reply, ScriptedServer, ToolCall
from tests.helpers import BACKENDS, FINISH, PROFILE_OF, grip, model_output, scripted, strict_server


@pytest.mark.slow
def test_a_conversation_passes_through_every_backend_and_provider(session):
    run = session.start(planner=scripted(grip(1), ToolCall("no such!")), image_size=32)
    run.wait(60)
    at, said = 2, []
    stops = [(PROFILE_OF[name], *BACKENDS[name]) for name in BACKENDS]
    stops += [("gemini", "chat", ""), ("mistral", "openai-chat", ""), ("vllm", "openai", "")]
    for steps, (profile, *backend) in enumerate(
        [*stops, ("anthropic", None, "claude-fable-5-2")], 2
    ):
        reply = Reply(f"Said by {steps}.", [grip(steps), *FINISH.calls], thinking=f"Mine{steps}.")
        with strict_server([reply], profile) as server:
            run = run.fork(at=at, **server.options(*backend))
            assert run.wait(120).termination_reason == "finish"
        (request,) = server.requests
        for text, made in zip(request.tool_results, session.trace[:at], strict=True):
            assert made.result.text in text
        output = json.dumps(model_output(request))
        assert re.findall(r"Said by \d+\.", output) == said
        assert len(re.findall(r'"name": "[\w-]+"', output)) == at
        assert "Mine" not in output  # Reasoning is for its own model alone.
        assert "finish" not in output
        assert len(request.images) == 2 * at
        at, said = at + 1, [*said, reply.text]
    assert session.result.steps == sum(range(1, 13))


@pytest.mark.slow
def test_a_local_models_blank_text_and_broken_call_do_not_reach_claude(session):
    script = [Reply("\n\n", [ToolCall("release", '{"a": ', id="functions.release:0")]), Reply(" ")]
    with strict_server([*script, Reply("\n", [grip(1)]), FINISH], "vllm") as server:
        run = session.start(**server.options("chat"), no_images=True)
        run.wait(60)
    for backend in ("anthropic", "claude_code"):
        with strict_server([FINISH], "anthropic") as server:
            assert run.fork(at=2, **server.options(backend)).wait(60).termination_reason == "finish"


def test_a_fork_prunes_images_as_the_first_run_did_and_can_go_without(session):
    script = [*[Reply(calls=[grip(1)])] * 12, *[FINISH] * 4]
    with ScriptedServer(script) as server:
        run = session.start(**server.options(), image_size=32, max_images=20)
        run.wait(60)
        for options in ({}, {"image_size": 48}, {"no_images": True}):
            run.fork(at=12, **options).wait(60)
    old, same, larger, blind = server.requests[12:]
    assert (same.body, len(same.images), blind.images) == (old.body, 14, [])
    assert (len(larger.images), set(larger.images) & set(old.images)) == (14, set())


def test_a_key_in_a_models_reasoning_is_not_saved(session):
    key = "sk-canary-0123456789"
    with ScriptedServer([Reply(calls=FINISH.calls, thinking=key)], key) as server:
        session.run(**server.options(), no_images=True)
    assert key not in (session.output_dir / "transcript.jsonl").read_text()
