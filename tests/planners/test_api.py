import io
import itertools
import json
import socket

import numpy as np
import PIL.Image
import pytest

import rpent_nb as rp
from rpent_nb.planners.api.history import KEPT_VIEWS, MOST_VIEWS
from rpent_nb.robots.renderer import Renderer
from rpent_nb.testing import Reply, ScriptedServer, ToolCall, call, known_episode
from rpent_nb.toolkit import Toolkit
from tests.helpers import PROTOCOLS, all_bytes

FINISH = call("finish", status="stuck")
LOOK = call("view_env_state")

every_protocol = pytest.mark.parametrize("protocol", PROTOCOLS)


def run(session, script, protocol="anthropic", model="scripted", **options):
    with ScriptedServer(script) as server:
        return session.run(**server.options(protocol, model), **options), server.requests


@every_protocol
def test_the_model_gets_the_prompts_the_schemas_and_the_images(session, protocol):
    result, requests = run(session, known_episode(), protocol)
    assert (result.environment_success, result.intervened, result.privileged) == (
        True,
        False,
        False,
    )
    transcript, last = rp.load(session.output_dir).transcript, requests[-1]
    assert last.system == transcript[0].text
    assert "# The robot" in last.system
    assert session.instruction in json.dumps(last.messages)
    schemas = Toolkit(session._episode, session.options).schemas
    assert last.tools == {schema.name: schema.parameters for schema in schemas}
    assert last.body["tool_choice"] in ("auto", {"type": "auto"})
    assert last.tool_results == [call.result.text for call in session.trace[:7]]
    kept = [(session.output_dir / name).read_bytes() for m in transcript for name in m.images]
    assert last.images == kept
    sent = np.asarray(PIL.Image.open(io.BytesIO(last.images[-1])), dtype=int)
    assert np.abs(sent - session.images["wrist"]).mean() < 3


@pytest.mark.parametrize(
    ("protocol", "model", "cost"),
    [
        ("anthropic", "claude-opus-4-8", (400 * 5 + 600 * 0.5 + 50 * 25) * 2e-6),
        ("openai", "gpt-4.1", (400 * 2 + 600 * 0.5 + 50 * 8) * 2e-6),
        ("openai-chat", "Qwen/local:latest", None),
    ],
)
def test_tokens_and_cost(session, protocol, model, cost):
    script = [Reply(calls=reply.calls, cached_tokens=600) for reply in (LOOK, FINISH)]
    result, requests = run(session, script, protocol, model)
    assert requests[0].body["model"] == model
    assert dict(result.planner.tokens) == {
        "input": 2000,
        "output": 100,
        "cache_read": 1200,
        "cache_write": 0,
    }
    assert result.planner.cost == (cost and pytest.approx(cost))


def test_prompt_caching_is_asked_for(session):
    body = run(session, [LOOK, FINISH])[1][-1].body
    for block in (body["tools"][-1], body["system"][-1], body["messages"][-1]["content"][-1]):
        assert block["cache_control"]["type"] == "ephemeral"
    first, second = run(session, [LOOK, FINISH], "openai")[1]
    assert first.body["prompt_cache_key"] == second.body["prompt_cache_key"]


def test_old_images_are_pruned_in_blocks(session):
    _, requests = run(session, [LOOK] * 20 + [FINISH], "openai-chat", image_size=64)
    views = [len(request.images) // 2 for request in requests]
    assert (max(views), min(views[MOST_VIEWS:])) == (MOST_VIEWS, KEPT_VIEWS)
    rewrites = sum(
        after.messages[: len(before.messages)] != before.messages
        for before, after in itertools.pairwise(requests)
    )
    assert rewrites == 2
    assert len(requests[-1].tool_results) == 20


def test_images_that_the_model_has_not_seen_are_not_pruned(session):
    _, requests = run(session, [Reply(calls=LOOK.calls * 12), FINISH], image_size=64)
    assert len(requests[-1].images) == 24


@every_protocol
def test_no_images_renders_and_sends_none(session, protocol, monkeypatch):
    monkeypatch.delattr(Renderer, "_draw")
    result, requests = run(session, known_episode(), protocol, no_images=True)
    assert result.environment_success
    assert not any(request.images for request in requests)
    assert "You get no images" in requests[0].system


def test_chat_has_one_system_message_and_images_after_all_results(session):
    _, requests = run(session, [Reply(calls=LOOK.calls * 2), FINISH], "openai-chat")
    roles = [message["role"] for message in requests[-1].messages]
    assert roles == ["system", "user", "assistant", "tool", "tool", "user", "user"]


@every_protocol
def test_bad_calls_go_back_to_the_model(session, protocol):
    calls = [
        ToolCall("fly"),
        ToolCall("move_to", {"xyz": [9, 9, 9]}),
        ToolCall("move_to", {"xyz": "[-0.1, 0, 0.3]", "gripper": "1"}),
        ToolCall("move_to", {"name": 1, "self": 2}),
    ]
    if protocol != "anthropic":  # Its server parses the arguments.
        calls += [ToolCall("move_to", '{"xyz": [0,'), ToolCall("move_to", "[1]")]
    result, requests = run(session, [Reply("Trying.", calls), FINISH], protocol)
    answers = [json.loads(text) for text in requests[-1].tool_results]
    assert ["error" in answer for answer in answers] == [n != 2 for n in range(len(calls))]
    assert answers[2]["arrived"]
    assert (result.termination_reason, result.planner.turns) == ("finish", 2)


@every_protocol
def test_two_nudges_then_the_end(session, protocol):
    script = [Reply("Hm."), LOOK, Reply("Hm."), Reply(), Reply("Done!")]
    result, requests = run(session, script, protocol)
    assert (result.termination_reason, result.finish_status) == ("no_tool_call", "stuck")
    assert len(requests) == 5
    assert json.dumps(requests[-1].messages).count("made no tool call") == 3


@every_protocol
def test_a_reply_cut_off_at_the_cap_is_stuck(session, protocol):
    result, requests = run(session, [Reply("I", LOOK.calls, cut_off=True)], protocol, max_tokens=77)
    assert (result.termination_reason, result.finish_status) == ("max_tokens", "stuck")
    assert 77 in requests[0].body.values()
    assert len(session.trace) == 0


def test_max_turns_asks_for_no_reply_too_many(session):
    result, requests = run(session, lambda _: LOOK, max_turns=3)
    assert (result.termination_reason, len(requests), len(session.trace)) == ("max_turns", 3, 3)


def test_sampling_options_reach_the_provider(session):
    assert run(session, [FINISH], "openai-chat", temperature=0.3)[1][0].body["temperature"] == 0.3
    body = run(session, [FINISH], "openai", "gpt-5.5", reasoning_effort="low")[1][0].body
    assert body["reasoning"]["effort"] == "low"
    body = run(session, [FINISH], "openai-chat", reasoning_effort="low")[1][0].body
    assert body["reasoning_effort"] == "low"
    for model in ("claude-opus-4-8", "local"):
        assert run(session, [FINISH], "anthropic", model, reasoning_effort="low")[1][0].body[
            "thinking"
        ]


@every_protocol
def test_a_provider_error_is_recorded_without_the_key(session, protocol):
    key = "sk-canary-0123456789"
    with ScriptedServer([LOOK, Reply(f"Bad key: {key}", status=401)], api_key=key) as server:
        result = session.run(**server.options(protocol))
    assert (result.termination_reason, result.finish_status) == ("error", None)
    assert "HTTP 401" in result.planner_error
    assert "Bad key: [hidden]" in result.planner_error
    assert key.encode() not in all_bytes(session.output_dir)
    assert len(rp.load(session.output_dir).trace) == 1


@every_protocol
def test_a_rate_limit_is_waited_out(session, protocol):
    script = [Reply(status=429, headers={"Retry-After": "0.01"}), FINISH]
    assert run(session, script, protocol)[0].termination_reason == "finish"


def test_a_refused_connection_names_the_address(session):
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))  # Bound, but not listening.
        url = f"http://127.0.0.1:{ours.getsockname()[1]}"
        result = session.run(model="openai:x", base_url=url, api_key="any")
    assert result.termination_reason == "error"
    assert url in result.planner_error


def test_a_server_that_never_answers_times_out(session):
    result, _ = run(session, [Reply(delay_s=60)], planner_timeout_s=1)
    assert (result.termination_reason, result.finish_status) == ("timeout", "stuck")
