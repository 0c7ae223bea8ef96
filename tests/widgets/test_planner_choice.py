import json

import pytest

import rpent_nb as rp
from rpent_nb.planners.flash import plan_store
from rpent_nb.runner.registry import planner_registry
from rpent_nb.widgets import Controls
from rpent_nb.widgets.state import planner_choice
from tests.helpers import grip, read_json, scripted, wait_until, write


def fork_as_the_panel_does(session, n, picked):
    return session.fork(n, branch="main", paused=True, **planner_choice.changes(session, picked))


@pytest.fixture
def modelled(session, monkeypatch):
    """A session whose latest run had a model, and a planner that needs none."""
    monkeypatch.setitem(planner_registry._registered, "mine", lambda: scripted(grip(1)))
    session.run(planner="mine", model="old")
    return session


@pytest.mark.parametrize("model", ["", "old", "new"])
def test_a_fork_takes_the_picked_model(modelled, model):
    run = fork_as_the_panel_does(
        modelled, 1, planner_choice.current_choice(modelled) | {"model": model}
    )
    stats = run.stop().planner
    assert (stats.model, stats.resumed_at) == (model or None, 1)


def test_an_emptied_model_does_not_come_back_from_a_saved_run(modelled):
    with rp.load(modelled.output_dir).session() as again:
        picked = planner_choice.current_choice(again)
        assert picked["model"] == "old"
        stats = fork_as_the_panel_does(again, 1, picked | {"model": ""}).stop().planner
        assert (stats.name, stats.model, stats.resumed_at) == ("mine", None, 1)
        assert again.run(planner="mine").planner.resumed_at is None


def test_a_fork_warns_once(modelled, monkeypatch):
    # Flash ships no plan for the stub. Any will do, because the fork is stopped before it moves.
    shipped = read_json(plan_store.find("libero_object_swap", 2, None))
    plan = write("plan.json", json.dumps(shipped | {"robot": "stub"}))
    monkeypatch.setattr(plan_store, "find", lambda *_: plan)
    picked = planner_choice.current_choice(modelled) | {"planner": "flash"}
    with pytest.warns(UserWarning, match="ignores --model") as warned:
        fork_as_the_panel_does(modelled, 0, picked).stop()
    assert len(warned) == 1


def test_the_oracle_is_offered_where_flash_has_no_plan(session, opened, hands_on):
    hands = hands_on(opened(Controls, session))
    hands.read("Flash has no plan")
    hands.set("Model", "anthropic:any")
    wait_until(lambda: "Flash has no plan" not in hands.text)
    hands.set("Planner", "flash")
    hands.press("Use the oracle")
    hands.press("Start paused")
    hands.read("1. pick_up")
    assert session.latest_run.stop().planner.name == "oracle"


def test_the_oracle_is_not_offered_where_flash_has_a_plan():
    write("memory/flash/stub_basket/1.json", "{}")
    with rp.Session(robot="stub", suite="stub_basket", task=1, memory_dir="memory") as s:
        picked = planner_choice.current_choice(s) | {"planner": "flash"}
        assert not planner_choice.needs_oracle(s, picked)
        s.reset(task=0)
        assert planner_choice.needs_oracle(s, picked)
