"""Each profile rejects what its provider does, and takes the same request once that is mended."""

import base64
import io

import httpx2
import PIL.Image
import pytest

import rpent_nb as rp
from rpent_nb.testing import PROFILES, Reply, ScriptedServer, ToolCall

PATHS = {"anthropic": "messages", "openai": "responses", "openai-chat": "chat/completions"}
USER = {"role": "user", "content": "Go."}
TOOLS = [{"type": "function", "function": {"name": "look", "parameters": {}}}]
REPLY = Reply("Looking.", [ToolCall("look")], thinking="A thought.")


@pytest.fixture
def post():
    """Sends a body under a profile, and gives the status and the answer."""
    with httpx2.Client(trust_env=False) as client:

        def send(profile, protocol, **body):
            with ScriptedServer(lambda _: REPLY, profile=profile) as server:
                headers = {"Authorization": f"Bearer {server.api_key}"}
                body = {"model": PROFILES[profile].model, **body}
                answer = client.post(f"{server.url}/{PATHS[protocol]}", json=body, headers=headers)
            assert len(server.rejections) == (answer.status_code not in (200, 404))
            return answer

        yield send


def answered(reply):
    """A Chat Completions conversation that goes on after this reply."""
    result = {"role": "tool", "tool_call_id": reply["tool_calls"][0]["id"], "content": "{}"}
    return [USER, reply, result]


def drop(name):
    return lambda messages: messages[1].pop(name)


def break_arguments(messages):
    messages[1]["tool_calls"][0]["function"]["arguments"] = '{"a": '


def unsign(messages):
    del messages[1]["tool_calls"][0]["extra_content"]


def lengthen_id(messages):
    messages[1]["tool_calls"][0]["id"] = messages[2]["tool_call_id"] = "call_0123456789"


@pytest.mark.parametrize(
    ("profile", "spoil", "complaint"),
    [
        ("gemini", unsign, "thought_signature"),
        ("deepseek", drop("reasoning_content"), "must be passed back"),
        ("openrouter", drop("reasoning_details"), "reasoning_details"),
        ("mistral", lambda messages: messages.append(USER), "after role 'tool'"),
        ("mistral", lengthen_id, "length of 9"),
        ("mistral", lambda messages: messages[1].update(reasoning="Hm."), "Extra inputs"),
        *((name, break_arguments, "JSON") for name in ("vllm", "sglang", "llama.cpp", "ollama")),
        ("openai", lambda messages: messages.__setitem__(2, USER), "No result"),
        ("openai", lambda messages: messages.extend(messages[1:]), "unique"),
    ],
)
def test_a_reply_is_taken_back_only_as_it_came(post, profile, spoil, complaint):
    first = post(profile, "openai-chat", messages=[USER], tools=TOOLS)
    messages = answered(first.json()["choices"][0]["message"])
    assert post(profile, "openai-chat", messages=messages, tools=TOOLS).status_code == 200
    spoil(messages)
    refused = post(profile, "openai-chat", messages=messages, tools=TOOLS)
    assert (refused.status_code, complaint in refused.text) == (400, True)


@pytest.mark.parametrize(
    "change", [{"system": "Another."}, {"tools": []}, {"first": {**USER, "content": "Stop."}}]
)
def test_claudes_thinking_is_empty_unless_asked_for_and_bound_to_its_past(post, change):
    body = {"system": "Rules.", "max_tokens": 99, "tools": [{"name": "look", "input_schema": {}}]}
    blocks = post("anthropic", "anthropic", messages=[USER], **body).json()["content"]
    assert (blocks[0]["type"], blocks[0]["thinking"]) == ("thinking", "")
    result = {"type": "tool_result", "tool_use_id": blocks[-1]["id"], "content": "{}"}
    later = [{"role": "assistant", "content": blocks}, {"role": "user", "content": [result]}]
    assert post("anthropic", "anthropic", messages=[USER, *later], **body).status_code == 200
    body |= change
    refused = post("anthropic", "anthropic", messages=[body.pop("first", USER), *later], **body)
    assert "bound to a different conversation" in refused.text


def images(count, side):
    PIL.Image.new("L", (side, 1)).save(file := io.BytesIO(), "PNG")
    data = base64.b64encode(file.getvalue()).decode()
    source = {"type": "base64", "media_type": "image/png", "data": data}
    return [{"role": "user", "content": [{"type": "image", "source": source}] * count}]


CLAUDE = {"max_tokens": 99, "messages": [USER]}
OUTPUT = {"type": "message", "role": "assistant"}
WORDS = {"type": "output_text", "text": "Hm."}


@pytest.mark.parametrize(
    ("profile", "protocol", "good", "bad"),
    [
        ("anthropic", "anthropic", CLAUDE, {"thinking": {"type": "disabled"}}),
        ("anthropic", "anthropic", CLAUDE, {"messages": [{**USER, "content": "\n\n"}]}),
        (
            "anthropic",
            "anthropic",
            CLAUDE | {"messages": images(20, 2001)},
            {"messages": images(21, 2001)},
        ),
        (
            "anthropic",
            "anthropic",
            CLAUDE | {"messages": images(101, 1)},
            {"model": "claude-haiku-4-5"},
        ),
        ("openai", "openai", {"input": [USER]}, {"reasoning": {"effort": "minimal"}}),
        ("openai", "openai-chat", {"messages": [USER]}, {"max_tokens": 999}),
        ("openai", "openai-chat", {"messages": [USER]}, {"max_completion_tokens": 16}),
        ("openai", "openai-chat", {"messages": [USER], "tools": TOOLS}, {"model": "gpt-6-astra"}),
        (
            "vllm",
            "openai",
            {"input": [OUTPUT | {"status": "completed", "content": [WORDS | {"annotations": []}]}]},
            {"input": [OUTPUT | {"content": [WORDS]}]},
        ),
    ],
)
def test_settings_images_and_items_have_rules(post, profile, protocol, good, bad):
    assert post(profile, protocol, **good).status_code == 200
    assert post(profile, protocol, **good | bad).status_code == 400


def test_a_profile_speaks_only_its_providers_protocols(post):
    assert post("gemini", "openai", input=[USER]).status_code == 404


def test_an_unknown_profile_lists_the_known():
    with ScriptedServer([], profile=" Ollama") as server:
        assert server.profile.name == "ollama"
    with pytest.raises(rp.UsageError, match=r"'groq'.*anthropic.*ollama"):
        ScriptedServer([], profile="groq")


def test_an_unknown_fault_is_refused_with_the_choices():
    with pytest.raises(rp.UsageError, match=r"fault 'refusal'.*rate_limit"):
        Reply(fault="refusal")
