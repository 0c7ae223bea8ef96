"""The stub robots conform, and the arm tools work on them with no MuJoCo."""

import sys

import numpy as np
import pytest

import rpent_nb as rp
from rpent_nb.env import Orbit
from rpent_nb.errors import ToolError, UsageError
from rpent_nb.testing import BareStubRobot, RobotConformance, TwoArmStubRobot, known_episode
from tests.env.plugins import registered, stub_session
from tests.helpers import ROOT, run_process
from tests.manual.blocks import steps

DRESSING = [-0.198, -0.08, 0.146]


@pytest.fixture(autouse=True, scope="module")
def _variants_are_registered():
    with registered(bare=BareStubRobot, two_arms=TwoArmStubRobot):
        yield


class TestStub(RobotConformance):
    options = {"robot": "stub", "suite": "stub_basket"}  # noqa: RUF012

    def solve(self, session):
        for reply in known_episode():
            assert session.success == (reply.calls[0].name == "finish")
            session.call(reply.calls[0].name, **reply.calls[0].arguments)


class TestBareStub(TestStub):
    options = {"robot": "bare", "suite": "stub_basket"}  # noqa: RUF012


class TestTwoArmStub(TestStub):
    options = {"robot": "two_arms", "suite": "stub_basket"}  # noqa: RUF012


def test_the_stub_imports_no_simulator():
    code = (
        "import sys, rpent_nb as rp\n"
        "with rp.Session(robot='stub', suite='stub_lift', perception='sim') as s:\n"
        "    s.robo.grasp(xyz=s.robo.segment(prompt='dressing').data['top_center'])\n"
        "    assert s.images['wrist'].any()\n"
        "print(sorted({'mujoco', 'numba', 'libero', 'robosuite'} & set(sys.modules)))"
    )
    done = run_process(sys.executable, "-c", code)
    assert done.stdout.strip() == "[]", done.stderr


def test_the_manuals_example_of_an_arm_interface_runs():
    page = (ROOT / "docs/add-a-robot.md").read_text()
    (code,) = [step.text for step in steps(page) if "class Slider(" in step.text]
    done = run_process(sys.executable, "-c", code)
    assert done.returncode == 0, done.stderr


def test_move_to_arrives_and_stalls_at_the_floor():
    with stub_session() as s:
        moved = s.robo.move_to(xyz=[0, 0.1, 0.2], target_yaw=0.5)
        assert moved.data["arrived"]
        assert moved.data["hand_xyz"] == pytest.approx([0, 0.1, 0.2], abs=0.012)
        assert moved.data["yaw"] == pytest.approx(0.5, abs=0.02)
        assert s.robo.move_to(xyz=[0, 0.1, -0.1]).data["stopped_by"] == "stalled"
        with pytest.raises(ToolError, match="outside the workspace"):
            s.robo.move_to(xyz=[3, 0, 0])


@pytest.mark.parametrize("robot", ["stub", "bare", "two_arms"])
@pytest.mark.parametrize("seed", [0, 1, 2])
def test_an_object_is_found_grasped_and_placed(robot, seed):
    with stub_session(robot, seed=seed) as s:
        objects = s.robo.list_objects().data["objects"]
        on_floor = [found for found in objects if found["top_center"][2] < 0.2]
        assert len(on_floor) == 6

        def nearest(xyz):
            return min(on_floor, key=lambda o: np.linalg.norm(np.subtract(o["top_center"], xyz)))

        dressing, basket = nearest(DRESSING), nearest([0, 0.26, 0.14])
        assert s.robo.segment(point=dressing["point"]).data["box"] == dressing["box"]
        x, y, top = dressing["top_center"]
        assert s.robo.grasp(xyz=[x, y, top - 0.03]).data["ok"]
        assert not s.success
        assert s.robo.place(xyz=[*basket["top_center"][:2], 0.2]).data["ok"]
        assert s.success


def test_a_grasp_of_nothing_fails():
    with stub_session() as s:
        assert s.robo.grasp(xyz=[0, -0.1, 0.05]).data["problem"] == "The fingers closed on nothing."


@pytest.mark.parametrize(("robot", "camera"), [("stub", "wrist"), ("bare", "gripper")])
def test_a_pixel_gives_back_the_point_that_it_shows(robot, camera):
    with stub_session(robot) as s:
        for name in (next(iter(s.images)), camera):
            row, col = s.images.calibration(name).project(DRESSING).round().astype(int)
            found = s.robo.back_project(row=row, col=col, camera=name)
            assert found.data["xyz"] == pytest.approx(DRESSING, abs=0.004)


def test_pixels_are_checked_against_the_shape_of_their_own_camera():
    with stub_session("bare") as s:
        assert s.images["front"].shape == (384, 512, 3)
        assert s.images["gripper"].shape == (512, 384, 3)
        s.robo.back_project(row_range=[300, 384], col_range=[400, 512])
        with pytest.raises(ToolError, match=r"row=400 .* 0-383"):
            s.robo.back_project(row=400, col=400)
        with pytest.raises(ToolError, match=r"col=400 .* 0-383"):
            s.robo.segment(point=[400, 400], camera="gripper")


def test_schemas_name_the_robots_own_cameras_and_arms():
    def arguments(robot, tool):
        with stub_session(robot) as s:
            return s.tools[tool].schema.parameters["properties"]

    camera = arguments("bare", "list_objects")["camera"]
    assert (camera["enum"], camera["default"]) == (["front", "gripper", "overhead"], "front")
    assert "arm" not in arguments("bare", "move_to")
    assert "arm" not in arguments("two_arms", "list_objects")
    arm = arguments("two_arms", "grasp")["arm"]
    assert (arm["enum"], arm["default"]) == (["left", "right"], "left")
    assert arm["description"].startswith("Which arm.")


def test_one_arm_keeps_its_object_while_the_other_moves():
    with stub_session("two_arms") as s:
        held = s.robo.grasp(xyz=[-0.198, -0.08, 0.11], arm="right")
        assert s.robo.move_to(xyz=[0, 0.2, 0.3], gripper=-1).data["arrived"]
        after = s.robo.view_env_state(arm="right")
        assert (after.data["hand_xyz"], after.data["opening"]) == (held.data["hand_xyz"], 0.037)


def test_a_vla_gets_the_usual_observation_and_drives_the_chosen_arm():
    seen = []

    def policy(observation):
        seen.append(observation)
        return [[0, 0, 1, 0, 0, 0, -1]] * 4

    with stub_session("two_arms", vla=policy) as s:
        assert s.robo.pi0_doubled(prompt="up", max_chunks=1, arm="right").data["hand_xyz"][2] > 0.3
        assert s.robo.view_env_state().data["hand_xyz"][2] == 0.2613
    assert seen[0]["wrist_images"].shape == (1, 256, 256, 3)
    assert seen[0]["states"][0] == pytest.approx([-0.1485, -0.2, 0.2613, np.pi, 0, 0, 0.04, -0.04])


def test_ground_truth_marks_the_result():
    with stub_session(perception="sim") as s:
        assert not s.result.privileged
        assert s.robo.segment(prompt="milk").data["name"] == "milk_1"
        assert s.result.privileged


def test_the_free_camera_looks_at_its_target():
    with stub_session() as s:
        above = Orbit(0, -90, 0.5, (0.154, 0.032, 0))
        assert s.images.depth(above, 64)[32, 32] == pytest.approx(0.5 - 0.14)


def test_writes_are_recorded_rewound_and_exported(tmp_path):
    with stub_session() as s:
        plain = s.images["agentview"]
        s.sim.model.geom_rgba[0, 0] = 1
        assert s.result.replayable
        s.sim.data.qpos[0] = 0.3
        s.sim.data.time = 7
        s.robo.set_gripper(gripper=1)
        assert [call.arguments for call in s.trace][:2] == [
            {"model.geom_rgba[0, 0]": 1},
            {"data.time": 7, "data.qpos[0]": 0.3},
        ]
        assert not s.result.replayable
        script = s.export(tmp_path / "again.py")
        assert "data.qpos[0] = 0.3" in script.read_text()
        s.sim.data.qpos[1] = np.nan
        with pytest.raises(UsageError, match="undone"):
            s.robo.view_env_state()
        s.rewind(0)
        assert np.array_equal(s.images["agentview"], plain)
        assert s.sim.model.geom_rgba[0, 0] == 0.2
    done = run_process(sys.executable, script)
    assert done.returncode == 0, done.stderr
    assert rp.load(s.output_dir).result.intervened
