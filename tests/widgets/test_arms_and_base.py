"""The panel and the plots on a robot with two arms, and on one with a mobile base."""

from typing import Annotated

import matplotlib.pyplot as plt
import numpy as np
import pytest
from pydantic import Field

import rpent_nb as rp
from rpent_nb.env.registry import robot_registry
from rpent_nb.testing import StubRobot, TwoArmStubRobot
from rpent_nb.tools.definition import ToolGroup, ToolOutput, tool_method
from rpent_nb.widgets import plot_gripper, plot_hand_path
from tests.helpers import wait_until

Speed = Annotated[float, Field(ge=-1, le=1)]


class BaseTools(ToolGroup):
    @tool_method
    def move_base(
        self, forward: Speed = 0, lateral: Speed = 0, turn: Speed = 0, steps: int = 10
    ) -> ToolOutput:
        """Drive the base."""
        return ToolOutput()


class MobileStub(StubRobot):
    def tools(self, options):
        return [*super().tools(options), BaseTools]


@pytest.fixture
def session_on(monkeypatch):
    sessions = []

    def open_session(robot, **options):
        monkeypatch.setitem(robot_registry._registered, "variant", robot)
        sessions.append(rp.Session(robot="variant", suite="stub_basket", **options))
        return sessions[-1]

    yield open_session
    for session in sessions:
        session.close()


def in_sight(panel):
    panel._view_model.refresh()
    return {getattr(widget, "description", "") for widget in panel.hands.visible()}


def click(panel, x, y):
    def is_shown():
        panel.eye.send("taken", number=panel.eye.wait("frame")["number"])
        return panel.cameras._streamer.shown is not None

    wait_until(is_shown)
    panel.eye.send("click", index=0, x=x, y=y, centre=False)


def test_the_jog_tab_drives_a_base(session_on, panel_on):
    session = session_on(MobileStub, toolset="objects")  # It has no tool to jog the hand.
    panel = panel_on(session)
    for name in ("Jog", "Forward", "Right"):
        panel.hands.press(name)
    panel.hands.set("Base", 3)
    panel.hands.press("Turn left")
    wait_until(lambda: len(session.trace) == 3)
    assert [(call.tool, call.arguments) for call in session.trace] == [
        ("move_base", {"forward": 0.6, "steps": 10}),
        ("move_base", {"lateral": -0.6, "steps": 10}),
        ("move_base", {"turn": 0.6, "steps": 3}),
    ]
    assert not {"+z", "Stride"} & in_sight(panel)


def test_one_arm_on_a_fixed_base_gets_neither_choice(panel):
    panel.hands.press("Jog")
    assert {"+z", "Arm", "Base", "Forward"} & in_sight(panel) == {"+z"}


def test_jogging_moves_the_chosen_arm(session_on, panel_on):
    session = session_on(TwoArmStubRobot)
    panel = panel_on(session)
    start = np.array(session.preview("view_env_state", arm="right").data["hand_xyz"])
    panel.hands.press("Jog")
    panel.hands.set("Arm", "right")
    for name in ("+z", "+yaw", "Close", "Open"):
        panel.hands.press(name)
    wait_until(lambda: len(session.trace) == 4)
    assert [call.arguments["arm"] for call in session.trace] == ["right"] * 4
    rise = session.trace[0].result.data["hand_xyz"] - start
    assert rise == pytest.approx([0, 0, 0.02], abs=3e-3)


def test_a_click_aims_the_chosen_arm(session_on, panel_on):
    session = session_on(TwoArmStubRobot)
    panel = panel_on(session)
    click(panel, 0.7, 0.6)
    panel.hands.set("Arm", "right")
    panel.hands.press("Look at")
    wait_until(lambda: session.trace)
    assert (session.trace[0].tool, session.trace[0].arguments["arm"]) == ("look_at", "right")


def test_clicks_aim_each_arm_in_turn_and_both_paths_are_drawn(session_on, panel_on):
    panel = panel_on(session_on(TwoArmStubRobot))
    panel.hands.press("Tools")
    panel.hands.set("Tool", "move_arms")
    panel.hands.find("left_xyz 1")
    for x, filled in ((0.3, "left_xyz 1"), (0.7, "right_xyz 1")):
        click(panel, x, 0.6)
        wait_until(lambda filled=filled: panel.hands.find(filled).value)

    def marks(frame):
        return frame["tiles"][0].get("marks", {})

    frame = panel.eye.wait("frame", lambda frame: None in marks(frame).get("path", ()))
    path, targets = marks(frame)["path"], marks(frame)["targets"]
    assert [label for _, label in targets] == ["left_xyz", "right_xyz"]
    ends = [path[path.index(None) - 1], path[-1]]
    assert np.array(ends) == pytest.approx(np.array([at for at, _ in targets]), abs=0.03)


def test_the_plots_have_a_line_for_each_arm(session_on):
    session = session_on(TwoArmStubRobot)
    session.robo.move_to(xyz=[0, 0.2, 0.2], gripper=1, arm="right")
    axes = plot_hand_path(session, plane="xy")
    left, _, right, _ = axes.lines
    assert (left.get_label(), right.get_label()) == ("main, left", "main, right")
    assert np.ptp(left.get_xydata(), axis=0) == pytest.approx(0)
    assert right.get_xydata()[-1] == pytest.approx([0, 0.2], abs=0.012)
    assert [(text.get_text(), text.get_color()) for text in axes.texts] == [
        (" 1", right.get_color())
    ]
    assert [line.get_ydata()[-1] for line in plot_gripper(session).lines] == [80, 0]
    plt.close("all")
