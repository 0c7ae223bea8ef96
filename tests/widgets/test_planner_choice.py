import pytest

import rpent_nb as rp
from rpent_nb.runner.registry import planner_registry
from rpent_nb.session import picks
from tests.helpers import grip, scripted


@pytest.fixture
def modelled(session, monkeypatch):
    """A session whose latest run had a model, and a planner that needs none."""
    monkeypatch.setitem(planner_registry._registered, "mine", lambda: scripted(grip(1)))
    session.run(planner="mine", model="old")
    return session


@pytest.mark.parametrize("model", ["", "old", "new"])
def test_a_fork_takes_the_picked_model(modelled, model):
    run = picks.fork(modelled, "main", 1, picks.standing(modelled) | {"model": model}, None)
    stats = run.stop().planner
    assert (stats.model, stats.resumed_at) == (model or None, 1)


def test_an_emptied_model_does_not_come_back_from_a_saved_run(modelled):
    with rp.load(modelled.output_dir).session() as again:
        picked = picks.standing(again)
        assert picked["model"] == "old"
        stats = picks.fork(again, "main", 1, picked | {"model": ""}, None).stop().planner
        assert (stats.name, stats.model, stats.resumed_at) == ("mine", None, 1)
        assert again.run(planner="mine").planner.resumed_at is None


def test_a_fork_warns_once(modelled):
    picked = picks.standing(modelled) | {"planner": "flash"}
    with pytest.warns(UserWarning, match="ignores --model") as warned:
        picks.fork(modelled, "main", 0, picked, None).stop()
    assert len(warned) == 1
