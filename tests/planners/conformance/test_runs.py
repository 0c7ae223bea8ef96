"""Prompts, tools, limits and faults."""

import io
import itertools
import json
import os
import time

import numpy as np
import PIL.Image
import pytest

import rpent_nb as rp
from rpent_nb.episode.tool_table import listed
from rpent_nb.record.run_record import Tokens
from rpent_nb.testing import Reply, ToolCall, known_episode
from rpent_nb.testing.stub import BareStubEnv
from tests import helpers
from tests.helpers import (
    BACKENDS,
    FINISH,
    LOOK,
    all_bytes,
    ending,
    estimate_tokens,
    refusing_url,
)
from tests.sdk_marks import sdks_slow

# Codex drops these from every schema. Each description gives the same facts in words.
DROPPED_BY_CODEX = {"default", "minimum", "maximum", "maxItems", "minLength", "maxLength"}
# Codex offers these beside any MCP server, and has no setting for it.
ADDED_BY_CODEX = {"list_mcp_resources", "list_mcp_resource_templates", "read_mcp_resource"}
ADDED_BY_CLAUDE = "You are a Claude agent, built on Anthropic's Claude Agent SDK.\n"
HANG = Reply(delay_s=120)

on_the_sdks = pytest.mark.parametrize("name", sdks_slow(["claude_code", "codex"]))


def roles(session):
    return [message.role for message in rp.load(session.output_dir).transcript]


def requested(session):
    """The calls of each saved reply, as (tool, arguments)."""
    replies = [m for m in rp.load(session.output_dir).transcript if m.role == "assistant"]
    return [[(call.tool, call.arguments) for call in reply.calls] for reply in replies]


def without(keys, schema):
    fields = schema["properties"].items()
    kept = {name: {k: v for k, v in field.items() if k not in keys} for name, field in fields}
    return {**schema, "properties": kept}


def test_the_objects_toolset_fits_its_token_budget(name, run):
    _, (request,) = run([FINISH], toolset="objects", no_images=False, image_size=64)
    ours = {key: tool for key, tool in request.advertised.items() if key not in ADDED_BY_CODEX}
    assert {"pick_up", "finish"} <= ours.keys()
    system = request.system.rpartition(ADDED_BY_CLAUDE)[2]
    assert estimate_tokens(system, *request.user_texts, tools=[*ours.values()]) <= 3000


@pytest.mark.parametrize("robot", ["stub", pytest.param("libero", marks=pytest.mark.on_libero)])
def test_the_task_is_solved_from_the_same_prompts_tools_and_images(session, name, run, robot):
    prompts = session.prompts(image_size=128)
    result, requests = run(known_episode(), no_images=False, image_size=128)
    assert (result.environment_success, *ending(result)) == (True, "finish", "success")
    assert (result.intervened, result.privileged, result.planner_error) == (False, False, None)
    assert (len(requests), result.planner.turns) == (8, 8)
    assert (result.planner.tokens.input, result.planner.tokens.output) == (8000, 400)
    assert roles(session) == ["system", "user", *["assistant", "tool"] * 8]

    first, last = requests[0], requests[-1]
    system = last.system.rpartition(ADDED_BY_CLAUDE)[2] if name == "claude_code" else last.system
    assert system.strip() == prompts.system
    assert first.user_texts == [prompts.user, "agentview:", "wrist:"]

    dropped = DROPPED_BY_CODEX if name.startswith("codex") else ()
    schemas = [tool.schema for tool in listed(session.tools).values()]
    extra = ADDED_BY_CODEX if name == "codex" else set()
    assert last.tools.keys() == {schema.name for schema in schemas} | extra
    for schema in schemas:
        assert last.tools[schema.name] == without(dropped, schema.parameters)
        assert last.advertised[schema.name]["description"] == schema.description

    for text, made in zip(last.tool_results, session.trace[:7], strict=True):
        assert made.result.text in text
    transcript = rp.load(session.output_dir).transcript
    kept = [(session.output_dir / path).read_bytes() for m in transcript for path in m.images]
    assert (len(kept), last.images) == (16, kept)
    sent = np.asarray(PIL.Image.open(io.BytesIO(last.images[-1])), dtype=int)
    assert np.abs(sent - session.trace[6].result.images["wrist"]).mean() < 4


@pytest.mark.on_libero
@pytest.mark.parametrize("name", ["anthropic"])
def test_with_no_images_mujoco_draws_nothing(session, run, monkeypatch):
    monkeypatch.delattr("rpent_nb.robots.mujoco_sim.render.renderer.Renderer._shot")
    result, requests = run([Reply(calls=[helpers.grip(1), *LOOK.calls]), FINISH])
    assert (result.termination_reason, requests[-1].images) == ("finish", [])
    assert [call.result.error for call in session.trace] == [None] * 3


def test_a_replys_calls_run_in_order_and_bad_ones_go_back(session, run, monkeypatch):
    monkeypatch.delattr(BareStubEnv, "_draw")  # With no_images, nothing is drawn.
    calls = [ToolCall("set_gripper", {"gripper": 1, "steps": steps}) for steps in range(1, 9)]
    calls[2:2] = [ToolCall("fly"), ToolCall("move_to", {"xyz": [9, 9, 9]})]
    result, requests = run([Reply("Many.", calls), FINISH])
    assert [c.arguments["steps"] for c in session.trace if "steps" in c.arguments] == [*range(1, 9)]
    answers = requests[-1].tool_results
    assert ["fly" in answers[2], "error" in answers[3], len(answers)] == [True, True, 10]
    assert (result.termination_reason, result.planner.turns) == ("finish", 2)
    assert not requests[-1].images
    transcript = rp.load(session.output_dir).transcript
    assert transcript[2].text == "Many."
    assert any("fly" in message.text for message in transcript)
    assert requested(session)[0] == [(call.name, call.arguments) for call in calls]
    answered = [message.call_id for message in transcript[3:13]]
    assert sorted(call.call_id for call in transcript[2].calls) == sorted(answered)


def test_a_user_defined_tool_is_called(session, run):
    @session.tool(privileged=False)
    def pinch(robo, steps: int, label: str = "none") -> dict:
        """Close the fingers."""
        return {"label": label, "took": robo.set_gripper(1, steps).data["steps"]}

    result, requests = run([Reply(calls=[ToolCall("pinch", {"steps": 3, "label": "é"})]), FINISH])
    assert requests[0].advertised["pinch"]["description"] == "Close the fingers."
    assert requests[0].tools["pinch"]["required"] == ["steps"]
    assert '{"label": "é", "took": 3, "success": false}' in requests[1].tool_results[0]
    assert (session.trace[0].tool, result.steps, result.privileged) == ("pinch", 3, False)


@on_the_sdks
def test_an_oversized_call_is_refused_and_not_sent_back(session, run):
    write = ToolCall("write_text_file", {"path": "scratch/a", "content": "x" * 1_000_000})
    result, requests = run([LOOK, Reply(calls=[write, *LOOK.calls]), FINISH])
    assert (result.termination_reason, len(requests), result.planner.turns) == ("finish", 3, 3)
    assert (result.planner.tokens.input, len(requests[-1].tool_results)) == (3000, 3)
    assert "arguments may take 1,000,000 characters" in requests[-1].tool_results[1]
    assert len(json.dumps(requests[-1].body)) + len(all_bytes(session.output_dir)) < 200_000


def test_max_turns_is_stuck_and_asks_for_no_reply_too_many(session, run):
    result, requests = run(lambda _: Reply(calls=LOOK.calls * 2), max_turns=3)
    assert (*ending(result), result.planner_error) == ("max_turns", "stuck", None)
    assert (len(requests), result.planner.turns, len(session.trace)) == (3, 3, 6)


def test_two_nudges_then_the_end(run):
    result, requests = run([Reply("Hm."), LOOK, Reply("Hm."), Reply("So."), Reply("Done!")])
    assert (*ending(result), len(requests)) == ("no_tool_call", "stuck", 5)
    assert json.dumps(requests[-1].messages).count("made no tool call") == 3


def test_a_cut_reply_makes_no_call_and_the_third_in_a_row_ends_the_run(session, run):
    cut, thought = (
        Reply("I", [ToolCall("release")], cut_off=True),
        Reply(thinking="So", cut_off=True),
    )
    result, requests = run([cut, thought, LOOK, cut, cut, cut, HANG])
    assert (*ending(result), result.planner.turns) == ("max_tokens", "stuck", 6)
    assert [call.tool for call in session.trace] == ["view_env_state"]
    assert "cut off at the token limit" in json.dumps(requests[1].messages)


def test_a_refusal_makes_no_call_and_gives_its_reason(session, run):
    result, _ = run([LOOK, Reply("Well.", [ToolCall("release")], refusal="No robots."), HANG])
    assert (*ending(result), result.error_kind) == ("refusal", "stuck", None)
    assert (result.planner_error, len(session.trace)) == ("The model declined: No robots.", 1)
    assert requested(session) == [[("view_env_state", {})], [("release", {})]]


@pytest.mark.parametrize("in_band", [False, True])
def test_an_overflow_is_a_limit_and_a_spent_quota_is_not_waited_out(run, in_band):
    result, _ = run([LOOK, *[Reply(fault="context_window", in_band=in_band)] * 4])
    assert (*ending(result), result.error_kind) == ("context_window", "stuck", None)
    result, _ = run(
        lambda _: Reply(fault="quota", in_band=in_band), rate_limit_wait_s=600, max_retries=0
    )
    assert (*ending(result), result.provider_fault) == ("error", None, "quota")
    assert "{" not in result.planner_error


def test_a_call_left_in_the_text_points_to_the_servers_parser(run):
    result, _ = run(lambda _: Reply("<tool_call>\n<function=release>\n</function>\n</tool_call>"))
    assert ending(result) == ("no_tool_call", "stuck")
    assert "the server's tool parser" in result.planner_error


def test_the_models_reasoning_its_name_and_its_tokens_are_recorded(session, name, run):
    counts = {"cached_tokens": 600, "output_tokens": 70}
    script = [Reply("Words.", LOOK.calls, thinking="Thought.", **counts)]
    result, _ = run([*script, Reply(calls=FINISH.calls, model="stand-by", **counts)])
    first, last = (m for m in rp.load(session.output_dir).transcript if m.role == "assistant")
    assert (first.text, first.reasoning, last.reasoning) == ("Words.", "Thought.", None)
    assert result.planner.models == [first.model, last.model]
    assert (
        result.planner.model
        == last.model
        == first.model.replace(first.model.split(":")[-1], "stand-by")
    )
    assert result.planner.tokens == Tokens(input=2000, output=140, cache_read=1200)


def test_repeated_ids_and_missing_counts_do_no_harm(session, run):
    same_ids = Reply(calls=[ToolCall("release", id="0"), ToolCall("view_env_state", id="0")])
    script = [same_ids, Reply(calls=same_ids.calls, has_usage=False), FINISH]
    result, _ = run(script)
    assert result.termination_reason == "finish", result.planner_error
    assert [call.tool for call in session.trace] == [*["release", "view_env_state"] * 2, "finish"]


def test_no_call_follows_finish(session, run):
    result, requests = run([Reply(calls=[*FINISH.calls, ToolCall("release")])])
    assert (result.termination_reason, len(requests), len(session.trace)) == ("finish", 1, 1)
    assert requested(session) == [[("finish", {"status": "stuck"}), ("release", {})]]


def test_a_server_that_never_answers_is_stuck_at_the_timeout(session, run):
    result, _ = run(lambda _: HANG, planner_timeout_s=1.5)
    assert ending(result) == ("timeout", "stuck")
    assert (result.error_kind, result.provider_fault) == ("provider", "no_answer")
    assert "1.5 s" in result.planner_error
    assert roles(session) == ["system", "user"]


def test_passing_faults_are_retried(session, name, run, short_backoff):
    times, limit = [], Reply(status=429, headers={"Retry-After": "1"})
    script = iter([limit, LOOK, Reply(status=500), LOOK, Reply("Cut", broken=True), LOOK])
    script = itertools.chain(script, [Reply(fault="overloaded", in_band=True), FINISH])
    result, _ = run(lambda _: times.append(time.monotonic()) or next(script))
    assert (result.termination_reason, result.planner.turns, len(session.trace)) == ("finish", 4, 4)
    assert times[1] - times[0] >= 1
    first, second, *_ = result.runs[0].retries
    assert (first.problem, first.attempt) == ("rate limited (429)", 1)
    assert name == "codex" or first.wait_s >= 1  # Codex does not say how long it waits.
    assert (second.problem, second.attempt) == ("provider error (500)", 1)


@pytest.mark.parametrize("status", [401, 429, 500])
def test_a_lasting_fault_ends_with_its_cause_and_without_the_key(session, name, serve, status):
    key = "sk-canary-0123456789"
    with serve([LOOK, *[Reply(f"Not {key}", status=status)] * 9], key) as server:
        options = {"max_retries": 0, "rate_limit_wait_s": 0, "no_images": True}
        result = session.run(**server.options(*BACKENDS[name]), **options)
    assert (*ending(result), len(server.requests)) == ("error", None, 2)
    assert f"HTTP {status}" in result.planner_error
    assert "{" not in result.planner_error
    assert status != 401 or "Not [hidden]" in result.planner_error
    assert roles(session) == ["system", "user", "assistant", "tool"]
    assert key.encode() not in all_bytes(session.output_dir) + all_bytes(os.environ["HOME"])


def test_streams_that_are_always_cut_end_as_an_error(run):
    result, _ = run(lambda _: Reply("Cut", broken=True), max_retries=0)
    assert ending(result) == ("error", None)
    assert "The request to http://127.0.0.1" in result.planner_error


def test_a_refused_connection_names_the_address(run):
    with refusing_url() as url:
        result, _ = run([], base_url=url, max_retries=0)
    assert ending(result) == ("error", None)
    assert f"The request to {url}" in result.planner_error


@on_the_sdks
def test_a_killed_sdk_process_ends_as_an_error(session, name, run):
    def script(request):
        if request.tool_results:
            (process,) = helpers.sdk_processes()
            process.kill()
        return LOOK

    result, _ = run(script)
    assert ending(result) == ("error", None)
    assert "process ended unexpectedly" in result.planner_error
    assert roles(session) == ["system", "user", "assistant", "tool"]
