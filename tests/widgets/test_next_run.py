"""Which options the next run gets, and where the panel says that its requests go."""

import pytest

import rpent_nb as rp
from rpent_nb.planners.claude_code import settings as claude_settings
from rpent_nb.planners.common.llm_defaults import DEFAULT_URLS
from rpent_nb.runner.registry import planner_registry
from rpent_nb.session.run_keywords import RunKeywords
from rpent_nb.testing import ScriptedServer
from rpent_nb.widgets import Controls
from rpent_nb.widgets.state import planner_choice, request_route
from tests.helpers import FINISH, STUB, grip, scripted, wait_until

KEY = "sk-canary-0123456789"
GATEWAY = "http://127.0.0.1:9/v1"  # Only ever shown: no test that uses it starts a run.
API = {"model": "anthropic:a", "base_url": GATEWAY, "api_key": KEY, "max_turns": 7}


def pick(session, planner):
    """The pickers' text, once a person has chosen a planner."""
    current = planner_choice.current_choice(session)
    own = planner_choice.own_choice(session, planner, current["policy_mode"])
    return current | {"planner": planner} | own


def next_options(session, planner, **picks):
    return planner_choice.run_options(session, pick(session, planner) | picks).resolve()


def run_oracle(session):
    session.start(planner_choice.run_options(session, pick(session, "oracle")), paused=True).stop()


@pytest.mark.parametrize(
    ("options", "variables", "words"),
    [
        ({}, {}, "the model's provider"),
        ({"base_url": GATEWAY}, {}, GATEWAY),
        ({"model": "anthropic:a"}, {}, "go to api.anthropic.com."),
        ({"model": "openai-chat:a"}, {}, "go to api.openai.com."),
        ({"model": "openai:a"}, {"OPENAI_BASE_URL": GATEWAY}, f"{GATEWAY}, from OPENAI_BASE_URL."),
        (
            API | {"base_url": "http://me:canary@localhost/v1?key=canary"},
            {},
            "http://localhost/v1.",
        ),
        (API | {"base_url": f"http://localhost/{KEY}"}, {}, "http://localhost/[hidden]"),
        (API | {"base_url": "http://me:a/canary@localhost"}, {}, "base_url is not a valid"),
        ({"planner": "chat"}, {}, "go to api.openai.com."),
        ({"planner": "claude_code"}, {}, "go to api.anthropic.com."),
        ({"planner": "claude_code"}, {"CLAUDE_CODE_USE_BEDROCK": "1"}, "CLAUDE_CODE_USE_BEDROCK"),
        ({"planner": "codex"}, {}, "Codex's login"),
        ({"planner": "codex", "api_key": KEY}, {}, "go to api.openai.com."),
        ({"planner": "flash", "base_url": GATEWAY}, {}, "The flash planner sends no requests."),
        ({"planner": "oracle"}, {}, "sends no requests."),
        ({"planner": "mcp"}, {}, "sends no requests."),
        ({"planner": "policy"}, {}, "sends no requests."),
        ({"planner": "replay"}, {}, "sends no requests."),
        ({"planner": "flash", "sam3_endpoint": "localhost:9"}, {}, "localhost:9"),
        ({"planner": scripted()}, {}, "does not say where its requests go"),
    ],
)
def test_every_planner_says_where_its_requests_go(monkeypatch, options, variables, words):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    route = request_route.find_route(RunKeywords(options))
    assert words in route.text
    assert "canary" not in repr(route)


def test_the_default_hosts_are_the_planners_own():
    for provider, url in DEFAULT_URLS.items():
        assert request_route.DEFAULT_HOSTS[f"{provider.upper()}_BASE_URL"] == url.split("/")[2]
    assert request_route.CLAUDE_CODE_CLOUDS == claude_settings._OTHER_PROVIDERS


@pytest.mark.parametrize("opened_with", ["api", "oracle"])
def test_a_planner_gets_back_the_sessions_options_and_no_other_planner_gets_them(opened_with):
    with rp.Session(**STUB, planner=opened_with, **API) as session:
        session.start(RunKeywords(STUB), planner="oracle", paused=True).stop()
        session.reset(seed=1)
        assert API.items() <= next_options(session, "api").items()
        for other in ("chat", "claude_code", "codex", "oracle"):
            assert not next_options(session, other).keys() & API.keys()


def test_a_returning_planners_key_stays_with_its_provider():
    with rp.Session(**STUB, model="anthropic:a", api_key=KEY, policy_mode="code") as session:
        run_oracle(session)
        back = next_options(session, "api", model="anthropic:b")
        assert (back["api_key"], back["policy_mode"]) == (KEY, "code")
        assert "api_key" not in next_options(session, "api", model="openai:b")


def test_a_planner_that_was_given_as_an_object_can_be_picked_again(session):
    mine = scripted(grip(1))
    session.run(planner=mine, max_turns=7)
    run_oracle(session)
    assert "Scripted" in planner_choice.planner_names(session)
    back = next_options(session, "Scripted")
    assert (back["planner"], back["max_turns"]) == (mine, 7)


def test_a_reopened_runs_planner_gets_back_its_saved_options(session, monkeypatch):
    monkeypatch.setitem(planner_registry._registered, "mine", lambda: scripted(grip(1)))
    session.run(planner="mine", model="old", max_turns=7)
    with rp.load(session.output_dir).session() as again:
        run_oracle(again)
        back = next_options(again, "mine")
        assert (back["planner"], back["model"], back["max_turns"]) == ("mine", "old", 7)


def test_nothing_is_sent_to_an_address_that_the_page_did_not_show(opened, hands_on, monkeypatch):
    with ScriptedServer([], KEY) as shown, ScriptedServer([FINISH], KEY) as other:
        monkeypatch.setenv("OPENAI_BASE_URL", shown.url)
        with rp.Session(**STUB, model="openai-chat:a", api_key=KEY, no_images=True) as session:
            hands = hands_on(opened(Controls, session))
            run = hands.find("Run", "click")
            with hands.root._view_model._refreshing:  # As when a cell sets it: no refresh follows.
                monkeypatch.setenv("OPENAI_BASE_URL", other.url)
                run.click()
            hands.read("Nothing was sent")
            assert session.latest_run is None
            hands.press("Run")
            wait_until(lambda: other.requests)
        assert not shown.requests


def test_a_run_that_cannot_start_on_the_picked_task_leaves_the_episode_open(panel, session):
    session.robo.set_gripper(1, steps=1)
    panel.hands.press("Task")
    panel.hands.set("Task", 1)
    panel.hands.set("Words for the planner", "Hurry.")
    panel.hands.press("Run")
    panel.hands.read("The api planner needs")
    assert (session.result.task, len(session.trace)) == (0, 1)
    assert panel.hands.find("Words for the planner").value == "Hurry."
