"""The options that a run starts from: `given_options`, `last_run_options` and `start(base)`."""

import pytest

import rpent_nb as rp
from rpent_nb.session.run_keywords import DEFAULT, RunKeywords
from rpent_nb.testing import ScriptedServer
from tests.helpers import FINISH, STUB, scripted

KEY = "sk-canary-0123456789"


def test_only_what_was_chosen_is_kept_and_a_run_leaves_the_sessions_options_alone():
    with rp.Session(**STUB, cerebrum_timeout_s=50) as session:
        given = STUB | {"planner_timeout_s": 50}
        assert session.given_options == session.last_run_options == given
        planner = scripted()
        session.run(planner=planner, max_turns=7)
        assert session.given_options == given
        assert session.last_run_options == given | {"planner": planner, "max_turns": 7}
        with pytest.raises(TypeError):
            session.given_options["seed"] = 1


def test_the_last_runs_options_outlast_a_reset_but_take_the_new_episode(session):
    session.run(planner=scripted(), max_turns=7)
    session.reset(seed=1, task=2)
    for options in (session.given_options, session.last_run_options):
        assert (options["seed"], options["task"]) == (1, 2)
    result = session.fork().wait(60)
    assert (result.episode, result.options["max_turns"]) == ("stub_basket task 2 seed 1", 7)


def test_start_builds_on_a_base_in_place_of_the_sessions_options(session):
    def limits(*base, **options):
        used = session.start(*base, **options).wait(60).options
        return used["max_turns"], used["planner_timeout_s"]

    usual = session.options.max_turns, session.options.planner_timeout_s
    assert limits(planner=scripted(), max_turns=7, planner_timeout_s=50) == (7, 50)
    base = session.last_run_options
    assert limits(base) == (7, 50)
    assert limits(base, max_turns=3) == (3, 50)
    assert limits(base, max_turns=None) == (7, 50)
    assert limits(base, max_turns=DEFAULT) == (usual[0], 50)
    assert limits(planner=scripted()) == usual
    with pytest.raises(rp.UsageError, match="can't change seed"):
        session.start(base.with_overrides({"seed": 1}))
    assert "max_turns" not in session.last_run_options


def test_no_key_is_shown():
    with rp.Session(**STUB, api_key=KEY, base_url="http://me:canary@127.0.0.1/v1") as session:
        session.run(planner=scripted(), api_key=f"{KEY}-2")
        for options, key in ((session.given_options, KEY), (session.last_run_options, f"{KEY}-2")):
            assert options["api_key"] == key
            assert "api_key" in repr(options)
            assert "canary" not in f"{options} {options!r}"


@pytest.mark.parametrize("given_to", ["session", "run"])
def test_a_forks_key_goes_to_its_own_provider_and_to_no_other(monkeypatch, given_to):
    with ScriptedServer([FINISH] * 2, KEY) as first, ScriptedServer([FINISH]) as other:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", first.options()["base_url"])
        monkeypatch.setenv("OPENAI_BASE_URL", other.options("openai")["base_url"])
        monkeypatch.setenv("OPENAI_API_KEY", other.api_key)
        access = {"model": "anthropic:a", "api_key": KEY}
        to_session, to_run = (access, {}) if given_to == "session" else ({}, access)
        with rp.Session(**STUB, no_images=True, **to_session) as session:
            session.run(**to_run)
            # Each server refuses any key but its own.
            assert session.fork(0, model="anthropic:b").wait(60).termination_reason == "finish"
            assert session.fork(0, model="openai:c").wait(60).termination_reason == "finish"
            assert "api_key" not in session.last_run_options
    assert (len(first.requests), len(other.requests)) == (2, 1)


def test_another_planner_gets_neither_the_key_nor_the_address():
    old = RunKeywords({"model": "anthropic:a", "api_key": KEY, "base_url": "http://127.0.0.1/v1"})
    assert old.with_changes({"planner": "codex"}) == {"planner": "codex"}
    assert old.with_changes({"max_turns": 3}) == {**old, "max_turns": 3}


def test_default_undoes_a_choice():
    options = RunKeywords({"max_turns": 7})
    assert options.effective("max_turns") == 7
    for change in (options.with_changes, options.with_overrides):
        undone = change({"max_turns": DEFAULT})
        assert undone.resolve() == {}
        assert undone.effective("max_turns") == RunKeywords({}).effective("max_turns") != 7
