"""One classifier sorts every fault."""

import json
from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rpent_nb.planners.common.faults import classify
from rpent_nb.planners.common.usage import read_usage
from rpent_nb.testing import PROFILES, Reply
from rpent_nb.testing.script import ScriptedFault
from tests.helpers import FINISH, LOOK, run

ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(
            st.sampled_from(
                [
                    "error",
                    "message",
                    "code",
                    "status",
                    "detail",
                    "msg",
                    "loc",
                    "metadata",
                    "raw",
                    "prompt_tokens",
                    "cost",
                ]
            ),
            inner,
        )
    ),
)


@pytest.mark.parametrize("profile", PROFILES.values(), ids=PROFILES)
def test_each_providers_faults_are_known(profile):
    for fault in get_args(ScriptedFault):
        for protocol in profile.protocols:
            complaint = profile.complaint(fault)
            found = classify(complaint.status, json.dumps(profile.error_body(complaint, protocol)))
            kind = "passing" if fault == "overloaded" else fault
            assert (found.kind, found.message) == (kind, complaint.message)


@pytest.mark.parametrize(
    ("status", "body", "kind", "message"),
    [
        (400, {"error": {"message": "Your credit balance is too low."}}, "quota", None),
        (429, {"error": {"message": "Rate limit. See /account/billing."}}, "rate_limit", None),
        (500, {"error": {"message": "Context size has been exceeded."}}, "context_window", None),
        (400, {"error": {"message": "Filtered.", "code": "content_filter"}}, "refusal", None),
        (403, {"error": {"message": "No.", "metadata": {"flagged_input": "x"}}}, "refusal", None),
        (200, {"error": {"message": "Bad key.", "type": "authentication_error"}}, "fatal", None),
        (200, {"error": {"message": "Who knows."}}, "passing", None),
        (404, {"error": "model 'x' not found"}, "fatal", "model 'x' not found"),
        (502, "<html><h1>502 Bad Gateway</h1></html>", "passing", "502 Bad Gateway"),
        (
            None,
            'API Error: 400 {"error": {"message": "prompt is too long"}}',
            "context_window",
            "prompt is too long",
        ),
        (
            422,
            {"message": {"detail": [{"loc": ["body", "x"], "msg": "Extra"}]}},
            "fatal",
            "body.x: Extra",
        ),
        (
            400,
            {
                "error": {
                    "message": "Upstream",
                    "metadata": {"raw": '{"error": {"message": "Too many images"}}'},
                }
            },
            "too_large",
            "Upstream: Too many images",
        ),
    ],
)
def test_a_fault_is_known_by_its_message_whatever_its_status(status, body, kind, message):
    found = classify(status, body)
    assert (found.kind, found.message) == (kind, message or body["error"]["message"])


def test_the_wait_comes_from_the_header_or_the_body():
    assert classify(429, "", {"retry-after": "7"}).retry_after_s == 7
    assert classify(429, "", {"retry-after": "Wed, 21 Oct 2026 07:28:00 GMT"}).retry_after_s is None
    assert classify(429, [{"error": {"details": [{"retryDelay": "14s"}]}}]).retry_after_s == 14


@given(st.sampled_from([None, 200, 400, 429, 500]), ANY_JSON)
def test_any_body_gives_a_line_and_any_usage_gives_counts(status, body):
    assert classify(status, body).message.strip()
    assert read_usage(body, "model", "openai").tokens.input >= 0


def test_waiting_to_retry_takes_none_of_the_time_limit(session):
    script = [Reply(status=503, headers={"Retry-After": "3"}), FINISH]
    result, _ = run(session, script, no_images=True, planner_timeout_s=2.5)
    assert result.termination_reason == "finish"


def test_a_timeout_is_the_providers_only_if_one_request_took_most_of_the_time(session):
    hangs, _ = run(session, [LOOK, Reply(delay_s=60)], no_images=True, planner_timeout_s=2)
    slow = Reply(calls=LOOK.calls, delay_s=0.1)
    dawdles, _ = run(session, lambda _: slow, no_images=True, planner_timeout_s=2)
    assert hangs.verdict == "not solved, timeout, no answer"
    assert "never answered request 2" in hangs.planner_error
    assert (dawdles.verdict, dawdles.error_kind) == ("not solved, timeout", None)
