"""A sweep in which each configuration's server fails in a way of its own."""

import warnings
from collections import Counter

import pytest

import rpent_nb as rp
from rpent_nb.testing import Reply, ScriptedServer, call
from tests.helpers import FINISH, run

TASK = {"robot": "stub", "suite": "stub_basket", "task": 0, "no_images": True, "workers": 1}
# By the model's name: its replies in order. The last is repeated.
SCRIPTS = {
    "refuses": [Reply(calls=FINISH.calls, refusal="No robots.")],
    "overflows": [Reply(fault="context_window")],
    "recovers": [Reply(fault="overloaded", in_band=True)] * 2 + [Reply(broken=True), FINISH],
    "overloaded": [Reply(fault="overloaded", in_band=True)],
    "spent": [Reply(fault="quota")],
    "silent": [Reply(delay_s=600)],
}


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    """The sweep after a resume, each model's requests before and after it, and the warnings."""
    asked = Counter()

    def script(request):
        asked[request.model] += 1
        return SCRIPTS[request.model][: asked[request.model]][-1]

    config = {name: {"model": f"openai-chat:{name}"} for name in SCRIPTS}
    config["recovers"]["max_retries"] = 3
    config["silent"]["planner_timeout_s"] = 0.5
    with ScriptedServer(script, profile="openrouter") as server:
        options = {**TASK, "config": config, "seeds": [0, 1], "max_retries": 0}
        options |= {"base_url": server.url, "api_key": server.api_key}
        options["output_dir"] = tmp_path_factory.mktemp("faults") / "sweep"
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            rp.sweep(**options, episode_retries=1)
            before = asked.copy()
            sweep = rp.sweep(**options, episode_retries=0)
    return sweep, before, asked, [str(warning.message) for warning in caught]


def test_no_fault_of_a_provider_is_the_models_failure(swept):
    table = swept[0].summary(by="config").set_index("config")
    assert table[["failed", "errors", "no_answer", "not_run"]].T.to_dict("list") == {
        "refuses": [2, 0, 0, 0],
        "overflows": [2, 0, 0, 0],
        "recovers": [2, 0, 0, 0],
        "overloaded": [0, 2, 0, 0],
        "spent": [0, 2, 0, 0],  # One before the resume, and one after it.
        "silent": [0, 2, 2, 0],
    }
    episodes = swept[0].to_dataframe()
    failed = episodes[episodes.outcome == "failed"]
    assert set(failed.termination_reason) == {"refusal", "context_window", "finish"}
    assert set(failed.finish_status) == {"stuck"}
    assert set(episodes[episodes.outcome == "error"].error_kind) == {"provider"}


def test_a_refusal_or_an_overflow_is_never_run_again(swept):
    _, before, after, _ = swept
    for asked in (before, after):
        assert (asked["refuses"], asked["overflows"]) == (2, 2)
    assert (before["overloaded"], after["overloaded"]) == (4, 6)


def test_a_spent_quota_stops_its_configuration_at_once(swept):
    _, before, after, warned = swept
    assert (before["spent"], after["spent"]) == (1, 2)
    assert any("Gave up on spent" in text and "Insufficient credits." in text for text in warned)


def test_a_server_that_never_answered_is_shown_apart(swept, tmp_path):
    sweep = swept[0]
    assert "2 never answered" in repr(sweep)
    assert "2 (2 never answered)" in sweep.report(tmp_path / "report.html").read_text()
    silent = sweep.load("stub_basket", 0, 0, config="silent").result
    assert silent.verdict == "not solved, timeout, no answer"


def test_what_the_runs_warn_of_is_said_once():
    with ScriptedServer(lambda _: FINISH, profile="openai") as server:
        options = {**TASK, **server.options("openai", "gpt-4.1"), "reasoning_effort": "high"}
        with pytest.warns(UserWarning, match="In default: --reasoning-effort high") as caught:
            sweep = rp.sweep(**options, seeds=[0, 1])
    assert len(caught) == 1
    assert [r.result.options["reasoning_effort"] for r in sweep.records] == [None, None]


def test_a_sweep_of_a_replay_is_marked_and_free(session):
    saved = run(session, [call("list_objects"), FINISH], model="claude-opus-4-8", no_images=True)[0]
    sweep = rp.sweep(**TASK, seeds=[0, 1], replay=saved.output_dir)
    episodes = sweep.to_dataframe()
    assert list(episodes.termination_reason) == ["finish", "drift"]
    assert (list(episodes.cost_usd), list(sweep.summary().replayed)) == ([0, 0], [2])
