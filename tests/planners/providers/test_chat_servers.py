"""Servers that speak Chat Completions in their own way, under a model's name that tells nothing."""

import json

import pytest

import rpent_nb as rp
from rpent_nb.testing import Reply, ScriptedServer
from tests.helpers import (
    FINISH,
    LOOK,
    grip,
    raw_server,
    refusing_url,
    run_log,
    run_strictly,
    scripted,
)

pytestmark = pytest.mark.parametrize("backend", ["openai-chat", "chat"])


def call(name="view_env_state", arguments="{}", **more):
    return {"id": f"id-{name}", "function": {"name": name, "arguments": arguments}, **more}


def completion(*calls, stop="tool_calls", **fields):
    message = {"role": "assistant", "content": None, "tool_calls": list(calls), **fields}
    return {"choices": [{"message": message, "finish_reason": stop}]}


DONE = completion(call("finish", '{"status": "stuck"}'))


def play(session, backend, *replies):
    """The result of a run that gets these bodies and then finishes, and its requests."""
    requests, bodies = [], iter([*replies, DONE])
    with raw_server(lambda body: requests.append(body) or (200, next(bodies))) as access:
        who = {"planner": "chat", "model": "m"} if backend == "chat" else {"model": f"{backend}:m"}
        return session.run(**who, **access, no_images=True), requests


def replies_in(request):
    return [message for message in request["messages"] if message["role"] == "assistant"]


def test_every_field_of_a_reply_goes_back_as_it_came(session, backend):
    signed = call(extra_content={"google": {"thought_signature": "opaque"}}, type="function")
    details = [{"type": "reasoning.text", "text": "Thought.", "signature": "opaque"}]
    first = completion(signed, reasoning_content="", reasoning_details=details, tomorrows=[1])
    _, requests = play(session, backend, first)
    assert replies_in(requests[1]) == [first["choices"][0]["message"]]
    assert rp.load(session.output_dir).transcript[2].reasoning == "Thought."


def test_broken_arguments_go_back_as_json_and_the_model_is_told(session, backend):
    result, requests = play(session, backend, completion(call("release", '{"xyz": [0.05, ')))
    assert replies_in(requests[1])[0]["tool_calls"][0]["function"]["arguments"] == "{}"
    assert "must be one JSON object" in requests[1]["messages"][-1]["content"]
    assert (result.termination_reason, result.steps) == ("finish", 0)


def test_whatever_is_unambiguous_is_read(session, backend):
    calls = [
        {"function": {"name": "view_env_state", "arguments": {"step": 0}}},
        call("functions.view_env_state", None),
        call(arguments="null"),
        call(arguments=json.dumps('{"step": 0}')),
    ]
    first = completion(*calls, stop=None, content="<think>Thought.</think>\n\nWords.")
    old_style = completion(function_call=call()["function"], content=[{"text": "Parts."}])
    counts = {"prompt_tokens": "900", "completion_tokens": None, "total_tokens": 940}
    result, requests = play(session, backend, first | {"usage": counts}, old_style)
    assert [(c.tool, c.result.error) for c in session.trace[:5]] == [("view_env_state", None)] * 5
    ids = [one["id"] for reply in replies_in(requests[-1]) for one in reply["tool_calls"]]
    answered = [one["tool_call_id"] for one in requests[-1]["messages"] if one["role"] == "tool"]
    assert (len(set(ids)), answered) == (5, ids)
    said = [(m.reasoning, m.text) for m in rp.load(session.output_dir).transcript if m.usage]
    assert said[:2] == [("Thought.", "Words."), (None, "Parts.")]
    tokens = result.planner.tokens
    assert (tokens.input, tokens.output, result.planner.cost) == (900, 40, None)


def test_a_fault_inside_http_200_is_retried_and_quoted(session, backend, short_backoff):
    in_choice = completion(stop="error")
    in_choice["choices"][0]["error"] = {"code": 502, "message": "the backend went away"}
    in_body = {"error": {"code": 429, "message": "the pool is busy"}}
    result, _ = play(session, backend, in_body, in_choice, completion(call()), {"choices": []}, "")
    assert (result.termination_reason, result.planner.turns) == ("finish", 2)
    assert all(text in run_log(session) for text in ("pool is busy", "backend went away"))


def test_a_content_filter_is_a_refusal(session, backend):
    result, _ = play(session, backend, completion(call(), stop="content_filter"))
    assert (result.termination_reason, len(session.trace)) == ("refusal", 0)


def test_what_openrouter_charged_is_the_cost(session, backend):
    usage = {"prompt_tokens": 10, "completion_tokens": 1, "cost": 0.25}
    assert play(session, backend, DONE | {"usage": usage})[0].planner.cost == 0.25


@pytest.mark.parametrize("profile", ["mistral", "gemini", "deepseek"])
def test_a_rule_is_learnt_from_one_complaint(session, backend, profile):
    run = session.start(planner=scripted(grip(1)), image_size=32)
    run.wait(60)
    with ScriptedServer([LOOK, LOOK, FINISH], profile=profile) as server:
        result = run.fork(at=1, **server.options(backend, "alias"), max_retries=0).wait(60)
    assert (result.termination_reason, len(server.rejections)) == ("finish", 1)
    assert server.rejections[0] in run_log(session)


def test_ollama_gets_max_tokens_and_its_silent_truncation_draws_a_warning(session, backend):
    script = [Reply(calls=FINISH.calls, input_tokens=4096)]
    with pytest.warns(UserWarning, match="OLLAMA_CONTEXT_LENGTH"):
        result, (request,) = run_strictly(session, script, "ollama", backend, no_images=True)
    assert "max_tokens" in request.body
    assert "OLLAMA_CONTEXT_LENGTH" in result.warnings[0]


@pytest.mark.parametrize(
    ("variable", "scheme"),
    [("http_proxy", "http"), ("all_proxy", "socks"), ("ALL_PROXY", "socks5")],
)
def test_no_proxy_comes_before_a_model_on_this_machine(monkeypatch, backend, variable, scheme):
    with refusing_url() as proxy, ScriptedServer([Reply("OK")]) as server:
        monkeypatch.setenv(variable, proxy.replace("http", scheme))
        assert rp.check_llm(**server.options(backend)).reply == "OK"


def test_a_model_elsewhere_is_reached_through_the_proxy(monkeypatch, backend):
    with ScriptedServer([Reply("OK")]) as proxy:
        monkeypatch.setenv("http_proxy", proxy.url.removesuffix("/v1"))
        options = proxy.options(backend) | {"base_url": "http://model.invalid/v1"}
        assert rp.check_llm(**options).reply == "OK"
