"""What plug-ins and users' tools could rely on in the first release, beyond names and flags."""

import pickle

import rpent_nb as rp
from rpent_nb.options import Options
from rpent_nb.robots.arm_tools import ArmTools, HandState
from rpent_nb.robots.libero import Libero
from rpent_nb.testing import StubRobot
from rpent_nb.tools import tool
from tests.env.plugins import registered, stub_session


class Where(HandState):
    folder: str
    found: bool = False


class WhereTools(ArmTools):
    arm = "a subclass's own attribute"

    @tool
    def where(self) -> Where:
        """Say where the hand and the run are."""
        return Where(folder=str(self.context.episode.directory.path), **self.hand_state())


class WithWhere(StubRobot):
    def tools(self, options):
        return (*super().tools(options), WhereTools)


def test_a_released_tool_group_works_and_its_outcome_is_summed_up():
    with registered(where=WithWhere), stub_session("where") as session:
        assert session.robo.where().data["folder"] == str(session.output_dir)
        assert session.trace[0].outcome == "not found"


def test_a_user_defined_tools_outcome_is_summed_up(session):
    @session.tool
    def search():
        return {"found": True, "name": "bowl"}

    session.robo.search()
    assert session.trace[0].outcome == "found bowl"


def test_a_robots_own_cameras_and_arms_attributes_change_no_tool():
    class Mine(Libero):
        cameras = ("front", "eye")
        arms = ("small", "large")

    assert Mine().tools(Options()) == Libero().tools(Options())


def test_a_task_that_was_pickled_without_episode_options_loads():
    task = rp.Task("blocks", 0, "lift the block")
    del vars(task)["episode_options"]
    assert pickle.loads(pickle.dumps(task)) == rp.Task("blocks", 0, "lift the block")
