import json
import time

import pytest

from rpent_nb.testing import Reply, ScriptedServer, call
from tests import helpers
from tests.helpers import FINISH, LOOK, all_bytes, write

pytestmark = pytest.mark.slow


def run(session, script, model="sonnet", **options):
    return helpers.run(session, script, "claude_code", model, no_images=True, **options)


def test_the_variables_and_the_default_model(session, monkeypatch):
    with ScriptedServer([LOOK, FINISH], api_key="EMPTY") as server:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
        monkeypatch.setenv("ANTHROPIC_API_KEY", "EMPTY")
        monkeypatch.setenv("CLAUDE_CODE_MAX_OUTPUT_TOKENS", "777")
        result = session.run(planner="claude_code", no_images=True, reasoning_effort="low")
    body = server.requests[0].body
    assert body["model"].startswith("claude-sonnet-")
    assert (body["max_tokens"], body["output_config"]["effort"]) == (777, "low")
    assert (result.planner.model, result.termination_reason) == (body["model"], "finish")
    assert result.planner.cost > 0
    assert result.options["claude_code_max_budget_usd"] == 10


def test_a_local_models_name_passes_and_has_no_price(session):
    script = [Reply(calls=FINISH.calls, cached_tokens=600)]
    result, (request,) = run(session, script, "Qwen/Qwen3.6-27B:q4", reasoning_effort="none")
    assert request.body["model"] == result.planner.model == "Qwen/Qwen3.6-27B:q4"
    assert request.body.get("thinking", {"type": "disabled"}) == {"type": "disabled"}
    tokens = result.planner.tokens
    assert (tokens.input, tokens.cache_read, result.planner.cost) == (1000, 600, None)


def test_the_budget_ends_the_run_as_stuck(session, monkeypatch):
    monkeypatch.setenv("MAX_BUDGET_USD", "0.01")  # A reply costs 0.00625.
    result, requests = run(session, lambda _: LOOK, "claude-opus-4-8")
    assert (result.termination_reason, result.finish_status) == ("budget", "stuck")
    assert (len(requests), result.planner.cost) == (2, pytest.approx(0.0125))


def test_the_existing_login_is_used_and_its_settings_are_not(session, home):
    skill = "---\nname: lifting\ndescription: CANARY\n---\nCANARY\n"
    write(home / ".claude/skills/lifting/SKILL.md", skill)
    write(home / ".claude/CLAUDE.md", "CANARY")
    write(home / ".claude/settings.json", '{"language": "CANARY", "model": "CANARY"}')
    with ScriptedServer([LOOK, FINISH, FINISH]) as server:
        login = {"accessToken": server.api_key, "scopes": ["user:inference"], "expiresAt": 2**42}
        write(home / ".claude/.credentials.json", json.dumps({"claudeAiOauth": login}))
        result = session.run(planner="claude_code", base_url=server.url, no_images=True)
        fork = session.latest_run.fork(at=1).wait(120)
    assert result.termination_reason == fork.termination_reason == "finish"
    assert server.requests[2].user_texts[-1] == "Go on."
    assert session.instruction.encode() not in all_bytes(home)
    assert "CANARY" not in json.dumps([request.body for request in server.requests])
    assert server.api_key.encode() not in all_bytes(session.output_dir)


def test_a_long_prompt_and_a_long_result_arrive_whole(session, tmp_path):
    write(tmp_path / "memory/notes.md", "word " * 19_999 + "end")
    script = [call("read_text_file", path="memory/notes.md"), FINISH]
    _, requests = run(session, script, memory_dir="memory", system_prompt="Long. " * 30_000)
    assert requests[1].system.count("Long.") == 30_000
    assert session.trace[0].result.text in requests[1].tool_results[0]


def test_after_a_cut_stream_the_model_knows_of_every_call_that_ran(session):
    script = [Reply("Look.", LOOK.calls * 9, broken=True), FINISH, FINISH]
    result, requests = run(session, script)
    assert result.termination_reason == "finish"
    assert requests[-1].tool_results == [made.result.text for made in session.trace[:-1]]


def test_a_long_run_draws_no_reminders(session):
    _, requests = run(session, lambda _: LOOK, max_turns=40)
    first, last = requests[0], requests[-1]
    assert (last.system, last.user_texts) == (first.system, first.user_texts)
    assert last.tool_results == [made.result.text for made in session.trace[:39]]


def test_no_timeout_of_claude_codes_ends_a_pause(session, monkeypatch):
    for name in ("MCP_TOOL_TIMEOUT", "CLAUDE_CODE_MCP_TOOL_IDLE_TIMEOUT"):
        monkeypatch.setenv(name, "1000")
    with ScriptedServer([LOOK, FINISH]) as server:
        running = session.start(**server.options("claude_code"), no_images=True, paused=True)
        running.next(120)
        time.sleep(3)
        running.resume()
        running.wait(120)
    assert server.requests[1].tool_results == [session.trace[0].result.text]
