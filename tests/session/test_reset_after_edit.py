"""A reset loads the scene again once what it was made from has changed."""

import rpent_nb as rp
from rpent_nb.env import Task
from rpent_nb.env.registry import robot_registry
from rpent_nb.testing.stub import StubRobot
from tests.helpers import write


def test_an_edited_task_file_or_asset_is_loaded_again(monkeypatch):
    loads, edits = [], []

    class Watching(StubRobot):
        def read_task(self, suite, text):
            return Task(suite, 0, text)

        def load(self, task):
            loads.append(task.instruction)
            edits.clear()
            return super().load(task)

        def inputs_changed(self, task):
            return bool(edits)

        def customizations(self, task=None):
            return ()

    monkeypatch.setitem(robot_registry._registered, "watching", Watching)
    with rp.Session(robot="watching", bddl=write("task.bddl", "one")) as session:
        session.reset(seed=1)
        write("task.bddl", "two")
        session.reset(seed=2)
        edits.append("mesh")
        session.reset(seed=3)
        assert (loads, session.instruction) == (["one", "two", "two"], "two")
