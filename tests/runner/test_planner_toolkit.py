import pytest

from rpent_nb.episode.dispatcher import ToolDispatcher
from rpent_nb.runner.planner_toolkit import PlannerToolkit
from tests.helpers import planner, snapshot


def test_a_planner_is_not_given_a_persons_dispatcher(session):
    toolkits = []
    session.run(planner=planner(toolkits.append))
    assert isinstance(toolkits[0], PlannerToolkit)
    assert not isinstance(toolkits[0], ToolDispatcher)


def test_the_deprecated_preview_warns_and_still_works(session):
    before, previews = snapshot(session), []

    def body(toolkit):
        request = toolkit.check("set_gripper", {"gripper": 1, "steps": 3})
        previews.append(toolkit.preview(request, raising=True))

    with pytest.warns(DeprecationWarning, match=r"toolkit\.preview is deprecated") as warned:
        assert session.run(planner=planner(body)).planner_error is None
    assert warned.pop(DeprecationWarning).filename == __file__
    assert (snapshot(session), len(session.trace)) == (before, 0)
    assert previews[0].data == session.robo.set_gripper(1, 3).data
    assert previews[0].hand_path.shape == (4, 3)
