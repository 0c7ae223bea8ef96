"""What `--robot robocasa` lists and refuses before any scene is built."""

import pytest

import rpent_nb as rp
from rpent_nb.cli import main
from rpent_nb.config.options import Options
from rpent_nb.env.registry import robot_registry
from rpent_nb.episode.tool_table import model_visible_tools
from rpent_nb.robots.robocasa.install import folders
from rpent_nb.sweeps.spec import SweepSpec

DRIVING = {"navigate_to", "move_base", "set_torso"}


def tools(**keywords):
    options = Options.build(robot="robocasa", **keywords)
    return set(model_visible_tools(robot_registry.make("robocasa"), options))


def test_rpents_tools_are_there_and_every_toolset_can_drive():
    rpents = {"move_to", "move_delta", "rotate_pitch", "set_gripper", "release", "scripted_grasp"}
    rpents |= {"view_camera_meta", "back_project", "back_project_batch", "query_world_map"}
    assert tools(toolset="primitives") >= rpents | DRIVING
    assert tools(toolset="objects") & (rpents | DRIVING) == DRIVING
    with pytest.raises(rp.UsageError, match="no tool that runs a VLA"):
        tools(vla_endpoint="127.0.0.1:1")


@pytest.mark.parametrize(("names", "count"), [("open_drawer", 1), ("target50", 50)])
def test_a_sweep_takes_rpents_spelling_and_the_groups(names, count):
    keywords = {"robot": "robocasa", "task_name": names, "seeds": "0-1", "planner": "oracle"}
    spec = SweepSpec.of(keywords | {"assets": "stand-in"})
    assert len(list(spec.manifest.entries())) == 2 * count


def test_a_missing_install_is_named_and_leaves_nothing(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv(folders.ROOT_VARIABLE, str(tmp_path / "nowhere"))
    with pytest.raises(rp.SetupError, match="Run: rpent setup robocasa --assets stand-in"):
        rp.Session(robot="robocasa", suite="OpenDrawer", assets="stand-in")
    assert not list(tmp_path.iterdir())
    assert main(["doctor", "--robot", "robocasa"]) == 1
    assert "FAIL  RoboCasa RoboCasa is not set up" in capsys.readouterr().out
