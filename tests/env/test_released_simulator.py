"""A `Simulator` plug-in that is no arm, written against the first release's import paths."""

from pathlib import Path

import numpy as np
import pytest

import rpent_nb as rp
from rpent_nb.camera import Camera
from rpent_nb.errors import UsageError
from rpent_nb.robot import Robot, Start, Task, Writes
from rpent_nb.testing import RobotConformance, ScriptedServer, call
from rpent_nb.tools import Reply, ToolGroup, tool
from tests.env.plugins import files_under, registered


class Rail:
    """A cart that is to reach x = 1."""

    model = data = None
    cameras = ("agentview",)
    action_size = 1
    steps_per_second = 10
    loading_s = 0.0

    def reset(self, seed):
        self.x = -0.1 * seed
        return Start(np.empty((0, 1)), False)

    def step(self, action):
        self.x += 0.1 * float(action[0])
        return self.x >= 1

    def snapshot(self):
        return np.array([self.x])

    def restore(self, state, edits):
        self.x = float(state[0])

    def model_edits(self):
        return {}

    def writes_since(self, state, edits):
        return Writes({}, False)

    def leads_to(self, start, edits, actions, end):
        return True

    def render(self, state, edits, camera, size, quality):
        image = np.zeros((size, size, 3), np.uint8)
        image[:, : int(size * (state[0] + 1) / 3)] = 255
        return image

    def depth(self, state, camera, size, edits=None):
        return np.ones((size, size))

    def camera(self, state, camera, size, edits=None):
        return Camera(np.zeros(3), np.eye(3), size, size)

    def hand_position(self, state):
        return np.array([state[0], 0, 0])

    def gripper(self, state):
        return 0.0, 0.0

    def twin(self):
        return Rail

    def close(self):
        pass


class OneWayRail(Rail):
    def restore(self, state, edits):
        raise NotImplementedError("a real cart can't go back")


class Position(Reply):
    x: float

    def pictured_step(self):
        return -1


class CartTools(ToolGroup):
    @tool
    def view_env_state(self, step: int = -1) -> Position:
        """Look."""
        return Position(x=self.context.episode.state(step)[0])

    @tool
    def drive(self, steps: int) -> Position:
        """Drive forward."""
        for _ in self.context.steps(steps):
            self.context.step(np.ones(1))
        return Position(x=self.context.episode.stage.simulator.x)


class Cart(Robot):
    guides = Path(__file__).parent
    simulator = Rail

    def suites(self):
        return ["rail"]

    def tasks(self, suite):
        return [Task(suite, 0, "drive to the end")]

    def guide(self, task):
        return "A cart on a rail."

    def tools(self, options):
        return [CartTools]

    def load(self, task):
        return self.simulator()


class OneWayCart(Cart):
    simulator = OneWayRail


@pytest.fixture(autouse=True, scope="module")
def _carts_are_registered():
    with registered(cart=Cart, one_way_cart=OneWayCart):
        yield


class TestCart(RobotConformance):
    options = {"robot": "cart", "suite": "rail"}  # noqa: RUF012

    def solve(self, session):
        assert session.preview("drive", steps=11).hand_path[-1, 0] == pytest.approx(1.1)
        assert session.robo.drive(steps=11).data["x"] == pytest.approx(1.1)


def test_a_restore_that_raises_moves_and_changes_nothing():
    script = [call("drive", steps=2), call("drive", steps=3), call("finish", status="stuck")]
    with rp.Session(robot="one_way_cart", suite="rail") as s, ScriptedServer(script) as server:

        def everything():
            record = list(s.trace), list(s.branches), s.result
            return s._sim_thread.simulator.x, record, files_under(s.output_dir.parent)

        s.robo.view_env_state()
        s.rewind(0)
        run = s.start(paused=True, **server.options("anthropic"))
        run.step()
        run.next()
        before = everything()
        for action in (
            run.preview,
            lambda: s.preview("drive", steps=1),
            lambda: s.rewind(0),
            lambda: s.checkout("main"),
            lambda: s.fork(0),
            lambda: run.fork(0),
            lambda: rp.load(s.output_dir).session(),
        ):
            with pytest.raises(UsageError, match="a real cart can't go back"):
                action()
            assert everything() == before
        run.resume()
        assert run.wait().termination_reason == "finish"
        assert s._sim_thread.simulator.x == pytest.approx(0.5)
