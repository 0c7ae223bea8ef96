"""A cached kitchen, when RoboCasa's process builds it again on a CPU that rounds otherwise."""

from types import SimpleNamespace

import numpy as np
import pytest

from rpent_nb.errors import SimulatorError
from rpent_nb.robots.robocasa import process

CACHED = np.array([0.5, 2.0**47])  # A joint's position, and a word of the packed extras.


def step_after_building(monkeypatch, built):
    """Step from the cached start. Return the start that is kept, and the state that was sent."""
    sent = {}

    def call(method, **arguments):
        sent.update(arguments)
        return SimpleNamespace(state=built)

    kitchen = process.KitchenProcess(SimpleNamespace(finish=lambda _: "outline"))
    monkeypatch.setattr(process, "checked", lambda _connection, _kind, reply, _method: reply)
    monkeypatch.setattr(kitchen, "launch", lambda: SimpleNamespace(call=call, fail=SimulatorError))
    kitchen.start = CACHED
    kitchen.step(CACHED, np.zeros(12))
    return kitchen.start.tolist(), sent["state"].tolist()


def test_rounding_is_no_other_scene_and_the_cached_start_is_kept(monkeypatch):
    kept, sent = step_after_building(monkeypatch, np.add(CACHED, [2e-8, 0]))
    assert kept == sent == CACHED.tolist()


@pytest.mark.parametrize("built", [np.add(CACHED, [0.001, 0]), np.add(CACHED, [0, 1]), CACHED[:1]])
def test_another_scene_is_refused(monkeypatch, built):
    with pytest.raises(SimulatorError, match="built another scene"):
        step_after_building(monkeypatch, built)
