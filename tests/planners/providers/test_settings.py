"""A result records the settings that were really used, and a change draws a warning."""

import asyncio
import warnings
from urllib.parse import urlsplit

import pytest
from pydantic_ai.direct import model_request
from pydantic_ai.messages import ModelRequest
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.openai import OpenAIResponsesModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.openai import OpenAIProvider

import rpent_nb as rp
from rpent_nb.planners.common import ollama
from rpent_nb.testing import Reply, ScriptedServer
from tests.helpers import FINISH, LOOK, run, run_strictly, strict_server
from tests.sdk_marks import sdks_slow


def effort_in(body):
    inner = body.get("output_config") or body.get("reasoning") or {}
    return inner.get("effort") or body.get("reasoning_effort")


@pytest.mark.parametrize(
    ("profile", "backend", "model", "given", "used"),
    sdks_slow(
        [
            ("anthropic", "anthropic", "claude-opus-5-6", "none", "low"),
            ("anthropic", "anthropic", "claude-sonnet-4-6", "xhigh", "max"),
            ("anthropic", "claude_code", "sonnet", "none", "low"),
            ("openai", "openai", "gpt-6-astra", "none", "low"),
            ("openai", "openai", "gpt-4.1", "high", None),
            ("openai", "openai-chat", "gpt-5.5", "minimal", "low"),
            ("openai", "codex", "gpt-5.5", "max", "xhigh"),
        ]
    ),
)
def test_an_effort_that_the_model_lacks(session, profile, backend, model, given, used):
    with pytest.warns(UserWarning, match=f"--reasoning-effort {given} is"):
        result, (request,) = run_strictly(
            session, [FINISH], profile, backend, model, no_images=True, reasoning_effort=given
        )
    assert effort_in(request.body) == result.options["reasoning_effort"] == used
    assert len(rp.load(session.output_dir).result.warnings) == 1


@pytest.mark.parametrize(
    ("profile", "backend", "model", "effort", "used"),
    sdks_slow(
        [
            ("llama.cpp", "anthropic", "local", None, 0.3),
            ("anthropic", "anthropic", "claude-haiku-4-5", None, 0.3),
            ("anthropic", "anthropic", "claude-haiku-4-5", "max", None),
            ("anthropic", "anthropic", "claude-opus-4-8", None, None),
            ("anthropic", "claude_code", "sonnet", None, None),
            ("openai", "openai", "gpt-5.5", "none", 0.3),
            ("openai", "chat", "gpt-5.5", None, None),
            ("deepseek", "openai-chat", "deepseek-flash", None, None),
        ]
    ),
)
def test_a_temperature_is_sent_or_else_not_recorded(session, profile, backend, model, effort, used):
    options = {"no_images": True, "temperature": 0.3, "reasoning_effort": effort}
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
        result, (request,) = run_strictly(session, [FINISH], profile, backend, model, **options)
    assert request.body.get("temperature") == result.options["temperature"] == used
    assert any("--temperature" in str(one.message) for one in caught) == (used is None)


def test_a_setting_that_a_server_refuses_is_dropped_with_a_warning(session):
    refused = Reply('"gemma" does not support thinking', status=400)
    with pytest.warns(UserWarning, match="--reasoning-effort high is not sent"):
        result, requests = run(session, [refused, FINISH], "openai-chat", reasoning="high")
    assert [effort_in(request.body) for request in requests] == ["high", None]
    assert (result.termination_reason, result.options["reasoning_effort"]) == ("finish", None)


@pytest.mark.parametrize("backend", sdks_slow(["openai", "codex"]))
def test_an_account_that_gets_no_summaries_goes_without(session, backend):
    refused = Reply(
        "Your organization must be verified to generate reasoning summaries.", status=400
    )
    result, requests = run(session, [refused, FINISH], backend, "gpt-5.5", no_images=True)
    assert [request.body["reasoning"].get("summary") for request in requests] == ["auto", None]
    assert result.termination_reason == "finish"


@pytest.mark.slow
def test_codexs_compaction_limit_is_recorded_as_it_applies(session):
    script = [Reply(calls=LOOK.calls, input_tokens=250_000), Reply("A summary."), FINISH]
    limit = {"codex_auto_compact_token_limit": 500_000}
    with pytest.warns(UserWarning, match="from 500,000 to 244,800"):
        result, _ = run(session, script, "codex", "gpt-6-astra", no_images=True, **limit)
    assert result.options["codex_auto_compact_token_limit"] == 244_800
    assert result.host["codex_context"]["model_auto_compact_token_limit"] == 244_800
    assert result.generation.compactions == 1


def test_a_model_that_needs_the_responses_api_fails_the_check():
    with strict_server([Reply("OK")] * 2, "openai") as server:
        found = rp.check_llm(**server.options("openai-chat", "gpt-6-astra"))
        assert (found.status, server.requests) == ("unsupported_provider", [])
        assert "--model openai:gpt-6-astra" in found.detail
        assert rp.check_llm(**server.options("openai", "gpt-6-astra"))
        assert rp.check_llm(**server.options("chat", "gpt-5.5"))  # Its cap leaves room to reason.


def test_the_prompt_says_that_an_error_may_follow_a_move_only_where_it_can(session):
    assert "nothing moved" in session.prompts().system
    assert "nothing moved" not in session.prompts(vla="any:policy").system


@pytest.mark.filterwarnings("ignore:--reasoning-effort")
@pytest.mark.parametrize(
    "model",
    ["claude-opus-4-8", "claude-sonnet-5-5", "claude-opus-5-6", "gpt-5", "gpt-5.6", "gpt-6-astra"],
)
def test_the_fields_for_thinking_are_those_that_pydantic_ai_sends(session, model):
    """Its maintainers check their requests against the real providers."""
    protocol = "anthropic" if "claude" in model else "openai"

    async def ask_theirs(server, effort):
        if protocol == "anthropic":
            url = server.url.removesuffix("/v1")
            theirs = AnthropicModel(model, provider=AnthropicProvider(base_url=url, api_key=key))
        else:
            theirs = OpenAIResponsesModel(model, provider=OpenAIProvider(server.url, key))
        settings = {"thinking": effort != "none" and effort, "max_tokens": 99}
        settings |= {"thinking_summary": True}
        async with theirs:
            await model_request(
                theirs, [ModelRequest.user_text_prompt("Go.")], model_settings=settings
            )

    key = "fake-key-00"
    for effort in ("none", "minimal", "high", "max"):
        with ScriptedServer(lambda _: FINISH, key) as server:
            session.run(**server.options(protocol, model), no_images=True, reasoning_effort=effort)
            asyncio.run(ask_theirs(server, effort))
        ours, theirs = (request.body for request in server.requests)
        assert effort_in(ours) == effort_in(theirs)
        assert [ours.get(name) for name in ("thinking", "include")] == [
            theirs.get(name) for name in ("thinking", "include")
        ]


@pytest.mark.parametrize("protocol", ["anthropic", "openai"])
def test_ollamas_truncation_is_seen_by_its_port_in_the_other_protocols(
    session, monkeypatch, protocol
):
    with ScriptedServer([Reply(calls=FINISH.calls, input_tokens=4096)]) as server:
        monkeypatch.setattr(ollama, "_DEFAULT_PORT", urlsplit(server.url).port)
        with pytest.warns(UserWarning, match="OLLAMA_CONTEXT_LENGTH"):
            session.run(**server.options(protocol), no_images=True)
