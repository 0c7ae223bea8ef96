import time

import pytest

import rpent_nb as rp
from rpent_nb.cli.parser import parse
from rpent_nb.session.code_mode_commands import for_play
from rpent_nb.testing import Reply, ScriptedServer
from tests.helpers import FINISH, LOOK, all_bytes, cell


def play(session, script, *flags):
    with ScriptedServer(script) as server:
        access = ["--model", "a/b", "--base-url", server.url, "--api-key", server.api_key]
        _, keywords = parse(["play", "--runtime", "openai", "--images", "none", *access, *flags])
        return session.run(**for_play(keywords)), server.requests


def fields(request):
    return {
        name: value for name, value in request.body.items() if name not in ("messages", "tools")
    }


def test_by_default_it_adds_nothing(session):
    _, requests = play(session, [cell("1"), FINISH])
    assert fields(requests[1]) == {"model": "a/b", "max_tokens": 4096, "tool_choice": "auto"}
    assert [one["role"] for one in requests[1].messages] == ["system", "user", "assistant", "tool"]


def test_every_flag_reaches_every_request(session):
    body = '{"chat_template_kwargs": {"enable_thinking": false}, "api_key": "canary-5f1c9a"}'
    flags = ["--openai-max-tokens", "77", "--openai-tool-choice", "required"]
    flags += ["--openai-temperature", "0", "--openai-extra-body", body]
    _, requests = play(session, [cell("1"), Reply("Hm."), FINISH], *flags)
    expected = {"model": "a/b", "max_tokens": 77, "tool_choice": "required", "temperature": 0}
    expected |= {"chat_template_kwargs": {"enable_thinking": False}, "api_key": "canary-5f1c9a"}
    assert [fields(request) for request in requests] == [expected] * 3
    assert b"canary-5f1c9a" not in all_bytes(session.output_dir)


def test_the_extra_body_overrides_and_removes(session):
    body = '{"max_tokens": null, "max_completion_tokens": 9, "tool_choice": "none"}'
    _, (request,) = play(session, [FINISH], "--openai-extra-body", body)
    assert fields(request) == {"model": "a/b", "max_completion_tokens": 9, "tool_choice": "none"}


@pytest.mark.parametrize(
    "body", ["{top_p: 1}", "[1]", '"a"', '{"a": NaN}', '{"stream": true}', "[" * 9999]
)
def test_a_malformed_extra_body_is_refused_at_the_start(session, body):
    with pytest.raises(rp.UsageError, match="openai_extra_body"):
        play(session, [FINISH], "--openai-extra-body", body)
    assert session.latest_run is None


@pytest.mark.parametrize("nudges", [0, 1, 4])
def test_nudges_are_counted(session, nudges):
    result, requests = play(session, [Reply("Hm.")] * 9, "--openai-nudges", str(nudges))
    assert (result.termination_reason, result.finish_status) == ("no_tool_call", "stuck")
    assert (len(requests), len(requests[-1].user_texts)) == (nudges + 1, nudges + 1)


def test_a_request_that_outlasts_its_timeout_is_sent_again(session, short_backoff):
    script = [Reply(calls=LOOK.calls, delay_s=60), *[FINISH] * 4]
    result, requests = play(session, script, "--openai-timeout-s", "1")
    assert (result.termination_reason, len(session.trace)) == ("finish", 1)
    assert requests[0].body == requests[1].body


def test_a_429_takes_none_of_the_budget_but_one_that_lasts_is_an_error(session):
    times, script = [], iter([Reply(status=429, headers={"Retry-After": "1"}), FINISH])
    began = time.monotonic()
    result, _ = play(
        session, lambda _: times.append(time.monotonic()) or next(script), "--max-retries=0"
    )
    assert times[1] - times[0] >= 1
    assert result.elapsed_s <= time.monotonic() - began - 1
    result, _ = play(session, lambda _: Reply(status=429), "--budget-s", "2", "--max-retries=0")
    assert (result.termination_reason, "HTTP 429" in result.planner_error) == ("error", True)


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (Reply(refusal="No."), "refusal"),
        (Reply(status=401), "error"),
        (Reply("a", broken=True), "error"),
    ],
)
def test_a_bad_reply_ends_the_run(session, reply, reason):
    assert play(session, [reply], "--max-retries=0")[0].termination_reason == reason


def test_it_works_with_plain_tools_and_in_the_connection_check(session):
    with ScriptedServer([Reply("OK"), LOOK, FINISH]) as server:
        assert rp.check_llm(**server.options("chat")).reply == "OK"
        with pytest.warns(UserWarning, match="ignores --reasoning-effort"):
            session.run(**server.options("chat"), reasoning="high", no_images=True, say="Hello")
    unlisted = {"locate", "find_pixel", "read_image"}
    assert server.requests[-1].tools.keys() == session.tools.keys() - unlisted
    assert server.requests[-1].user_texts[-1] == "Hello"
