"""robosuite's suites for two arms."""

import numpy as np
import pytest

import rpent_nb as rp
from rpent_nb.cli import main
from rpent_nb.config.options import Options
from rpent_nb.env.task_lookup import find_task
from rpent_nb.episode.tool_table import tool_table
from rpent_nb.errors import SimulatorError, UsageError
from rpent_nb.testing import RobotConformance
from rpent_nb.widgets import plot_gripper
from tests.helpers import snapshot


def oracle_calls(session):
    """Solve the episode with the oracle, and give the arguments of its motions."""
    assert session.run(planner="oracle").environment_success
    return [call.arguments for call in session.trace if call.moved]


@pytest.mark.parametrize(
    ("suite", "arms", "cameras"),
    [
        ("two arm lift", ["left", "right"], ["agentview", "left_wrist", "right_wrist"]),
        ("Lift", None, ["agentview", "wrist"]),
    ],
)
def test_tools_and_guide_follow_the_suite(suite, arms, cameras):
    options = Options.build(robot="robosuite", suite=suite)
    robot, task = find_task(options)
    tools = tool_table(robot, options)
    arguments = tools["pick_up"].schema.parameters["properties"]
    assert (arguments.get("arm", {}).get("enum"), arguments["camera"]["enum"]) == (arms, cameras)
    assert ("move_arms" in tools) == ("Two Panda arms" in robot.guide(task)) == bool(arms)


def test_the_command_line_lists_the_suites_and_their_tools(capsys):
    assert not main(["tasks", "--robot", "robosuite"])
    assert "TwoArmHandover" in capsys.readouterr().out
    assert not main(["tools", "--robot", "robosuite", "--suite", "TwoArmLift"])
    assert "move_arms" in capsys.readouterr().out


@pytest.mark.slow
class TestTwoArmLift(RobotConformance):
    options = {"robot": "robosuite", "suite": "TwoArmLift"}  # noqa: RUF012

    def solve(self, session):
        *_, up = oracle_calls(session)
        events = [event.text for event in session.diagnose().events]
        assert sorted(events) == [f"picked up pot with the {arm} arm" for arm in ("left", "right")]
        saved = rp.load(session.output_dir)
        assert [line.get_label() for line in plot_gripper(saved).lines] == [
            "main, left",
            "main, right",
        ]

        # With both hands on the pot, a rewind brings back the very same lift.
        lifted = snapshot(session)
        session.rewind(3)
        session.robo.move_arms(**up)
        assert np.array_equal(snapshot(session), lifted)

    def test_writes_are_recorded_and_a_failed_step_is_undone(self):
        session = self.session
        session.sim.data.joint("pot_joint0").qpos[2] += 0.3
        session.robo.set_gripper(gripper=1, steps=1, arm="right")
        assert session.success
        assert session.trace[0].tool == "sim.write"
        session.rewind(0)
        start = snapshot(session)
        session.sim.model.opt.gravity[2] = -1e12
        with pytest.raises(SimulatorError, match=r"diverged.*model\.opt\.gravity"):
            session.sim.step(np.zeros(14))
        assert np.array_equal(snapshot(session), start)

    def test_a_step_can_be_predicted_or_checked_without_being_taken(self):
        session, action = self.session, np.linspace(-0.5, 0.5, 14)
        start = self._state()
        session.sim.step(action)
        end = self._state()

        def check(_):
            simulator = session._sim_thread.simulator
            assert simulator.leads_to(start, {}, [action], end)
            assert not simulator.leads_to(start, {}, [-action], end)
            arm = simulator.arm("right")
            assert arm.free_position(start, action) == pytest.approx(arm.end_effector().position)
            assert not simulator.model_edits()

        session._sim_thread.run(check)
        assert np.array_equal(self._state(), end)

    def test_the_pointing_tools_see_the_other_arm_as_an_obstacle(self):
        at_right_hand = self.session.robo.check_reach(xyz=[0, 0.1, 1.03], arm="left").data
        assert "would touch" in at_right_hand["problem"]

    def test_flash_says_that_it_has_no_plan(self):
        with pytest.raises(UsageError, match=r"No plan for twoarmlift.*--planner oracle"):
            self.session.run(planner="flash")


@pytest.mark.slow
def test_the_oracle_hands_the_hammer_over_and_each_way_to_fail_is_told_apart():
    with rp.Session(robot="robosuite", suite="Lift") as session:
        assert "move_arms" not in session.tools
        session.reset(suite="TwoArmHandover", seed=1)
        *_, let_go = calls = oracle_calls(session)
        assert [event.kind for event in session.diagnose().events] == ["grasp", "grasp", "release"]

        def diagnosis_after(n, *more):
            session.rewind(n)
            for arguments in more:
                session.robo.move_arms(**arguments)
            found = session.diagnose()
            return found.cause, found.summary

        both_hold, right_is_above = len(calls) - 1, len(calls) - 3
        cause, summary = diagnosis_after(both_hold)
        assert (cause, "hammer still in another hand too" in summary) == ("incomplete", True)
        cause, summary = diagnosis_after(right_is_above, {"right_gripper": 1})
        assert cause == "missed_grasp"
        assert "closed the right fingers" in summary, summary
        assert diagnosis_after(right_is_above, let_go)[0] == "dropped"

        # The arm that waits does not sink under the hammer.
        session.rewind(right_is_above)
        before = session.robo.view_env_state(arm="left").data["hand_xyz"]
        session.robo.set_gripper(gripper=-1, steps=20, arm="right")
        after = session.robo.view_env_state(arm="left").data["hand_xyz"]
        assert after == pytest.approx(before, abs=0.004)

        session.reset(suite="Lift")
        assert list(session.robo.view_env_state().images) == ["agentview", "wrist"]
