"""`--toolset`, and prompts that speak only of the tools on offer."""

import dataclasses
import json
import random
import re
from pathlib import Path

import pytest

import rpent_nb as rp
from rpent_nb.cli import main
from rpent_nb.config.options import Options
from rpent_nb.env.task_lookup import find_task
from rpent_nb.episode.tool_table import listed, model_visible_tools, tool_table
from rpent_nb.runner.prompts import render_prompts
from rpent_nb.testing import call
from rpent_nb.testing.stub import StubRobot
from rpent_nb.tools import ToolGroup, ToolOutput, tool_method
from tests.helpers import FINISH, LOOK, STUB, coder, estimate_tokens, run, write

EPISODES = [
    {"suite": "libero_10", "task": 4},
    {"robot": "robosuite", "suite": "PickPlaceCan"},
    STUB,
]
MODES = ["tools", "code", "program", "generate"]
TOOLSETS = ["objects", "skills", "primitives", "all"]
POINTING = {"pick_up", "put_down", "pull_open", "push_shut", "turn_on", "turn_off"}
POINTING |= {"look_at", "check_reach"}
FILE_TOOLS = {"read_text_file", "write_text_file", "list_dir"}


def offered(**keywords):
    options = Options.build(**STUB | keywords)
    return set(listed(tool_table(find_task(options)[0], options)))


def named(names, text):
    """The tools that a text names. `grasp` is a plain word too, so it counts only as a name."""

    def pattern(name):
        return rf"\b{name}\b" if "_" in name else rf"(`|robo\.|[Aa]s for ){name}\b|\b{name}\("

    return sorted(name for name in names if re.search(pattern(name), text))


def test_each_toolset_has_its_own_ways_to_move():
    objects, skills, primitives, everything = (offered(toolset=name) for name in TOOLSETS)
    assert objects == {*POINTING, "view_env_state", "list_objects", "finish"}
    assert {"grasp", "place", "back_project"} <= skills
    assert {"move_to", "release", "back_project", "segment"} <= primitives
    assert skills & primitives == {
        *("view_env_state", "view_camera_meta", "back_project", "segment", "finish"),
        *FILE_TOOLS,
    }
    assert objects | skills | primitives == everything == offered()
    assert offered(toolset="objects", memory_dir="memory") == objects | FILE_TOOLS
    assert offered(toolset="Objects", disabled_tools="grasp,look_at") == objects - {"look_at"}


@pytest.mark.parametrize("seed", range(60))
def test_no_prompt_or_description_names_a_missing_tool(seed):
    draw = random.Random(seed)
    write("memory/global/note.md", "A note.")
    keywords = {
        **draw.choice(EPISODES),
        "toolset": draw.choice([*TOOLSETS, "all", "all"]),
        "policy_mode": draw.choice(MODES),
        "perception": draw.choice(["rgbd", "sim"]),
        "images": draw.choice(["on-motion", "on-demand", "none"]),
        "hide_success": draw.random() < 0.3,
        "memory_dir": draw.choice(["memory", None]),
        "vla_endpoint": "127.0.0.1:1",  # It only adds the tools. Nothing calls them.
    }
    names = offered(vla_endpoint=keywords["vla_endpoint"]) - {"finish"}
    share = draw.choice([0.1, 0.5, 0.9])
    disabled = [name for name in sorted(names) if draw.random() < share]
    options = Options.build(**keywords, disabled_tools=disabled)
    robot, task = find_task(options)
    schemas = [vars(tool.schema) for tool in model_visible_tools(robot, options).values()]
    text = f"{render_prompts(robot, task, options, None)}{json.dumps(schemas)}"
    assert named(names - tool_table(robot, options).keys(), text) == []
    assert "<!--" not in text


@pytest.mark.parametrize("perception", ["rgbd", "sim"])
def test_no_description_names_another_tool(perception):
    options = Options.build(**STUB, perception=perception, vla_endpoint="127.0.0.1:1")
    tools = listed(tool_table(find_task(options)[0], options))
    found = {name: named(tools.keys() - {name}, tool.method.doc) for name, tool in tools.items()}
    assert {name: others for name, others in found.items() if others} == {}


def test_a_guide_that_is_read_as_a_file_names_no_missing_tool(session):
    names = offered() - {"finish", "read_text_file"}
    whole = session.robo.read_text_file("guides/arm.md").data["content"]
    assert {"pick_up", "grasp", "back_project"} <= set(named(names, whole))
    for seed in range(10):
        disabled = random.Random(seed).sample(sorted(names), 3 + 2 * seed)
        session.enable_tools()
        session.disable_tools(*disabled)
        text = session.robo.read_text_file("guides/../guides/arm.md").data["content"]
        assert named(disabled, text) == []
        assert "## Frames" in text


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("episode", EPISODES[:2], ids=["libero", "robosuite"])
def test_the_objects_toolset_takes_at_most_3000_tokens(session, episode, mode):
    options = Options.build(**episode, toolset="objects", policy_mode=mode)
    robot, task = find_task(options)
    prompts = render_prompts(robot, task, options, session.robo.view_env_state())
    schemas = [dataclasses.asdict(t.schema) for t in model_visible_tools(robot, options).values()]
    assert "`put_down` aims the object" in prompts.system
    assert estimate_tokens(prompts.system, prompts.user, tools=schemas) <= 3000


def test_a_run_keeps_to_its_toolset_and_so_do_its_fork_and_its_replay(session):
    script = [LOOK, call("release"), FINISH]
    result, requests = run(session, script, toolset="objects", no_images=True)
    assert set(requests[0].tools) == offered(toolset="objects")
    assert named({"move_to", "grasp"}, requests[2].tool_results[1]) == []
    assert (session.trace[1].moved, result.options["toolset"]) == (False, "objects")
    assert "release" in session.tools  # The run's toolset is not the person's.

    with rp.Session(replay=result.output_dir) as again:
        replayed = again.run()
    assert (replayed.termination_reason, replayed.options["toolset"]) == ("finish", "objects")
    with rp.load(result.output_dir).session() as reopened:
        assert "release" not in reopened.tools

    session.run(
        **coder("print(hasattr(robo, 'pick_up'), hasattr(robo, 'grasp'))"), toolset="skills"
    )
    assert "False True" in session.trace[-2].result.text
    assert session.fork(-1).wait(60).options["toolset"] == "skills"


def test_a_users_tools_are_in_every_toolset_and_can_call_any_tool():
    def release(robo) -> float:
        """Open the fingers slowly."""
        return robo.set_gripper(-1, steps=3).data["opening"]

    with rp.Session(**STUB, toolset="objects", tools=[release]) as s:
        s.robo.release()
        assert s.trace[-1].moved
        with pytest.raises(rp.ToolError, match=r"not in the toolset objects\. Give toolset='all'"):
            s.call("set_gripper", gripper=1)


class HornTools(ToolGroup):
    @tool_method
    def honk(self) -> ToolOutput:
        """Sound the horn."""
        return ToolOutput()


class HornRobot(StubRobot):
    def tools(self, options):
        return [*super().tools(options), HornTools]


def test_a_plug_ins_own_tool_is_in_every_toolset_unless_it_says_otherwise():
    robot, objects = HornRobot(), Options.build(toolset="objects")
    assert "honk" in tool_table(robot, objects)
    robot.toolsets = {**robot.toolsets, "skills": robot.toolsets["skills"] | {"honk"}}
    assert "honk" not in tool_table(robot, objects)
    robot.toolsets = {}
    with pytest.raises(rp.UsageError, match=r"has no toolset 'objects'. Choose from: all\."):
        tool_table(robot, objects)


def test_the_command_line_takes_a_toolset(capsys):
    assert main(["tools", "--toolset", "objects", "--json"]) == 0
    assert {tool["name"] for tool in json.loads(capsys.readouterr().out)} >= POINTING
    assert main(["prompts", "--suite", "libero_goal", "--toolset", "object"]) == 2
    assert re.search("object.*primitives", capsys.readouterr().err)


@pytest.mark.parametrize(
    ("planner", "toolset", "advice"),
    [("flash", "objects", "Give --toolset all"), ("oracle", "skills", "from: objects, all")],
)
def test_a_planner_with_no_model_says_which_toolset_it_needs(capsys, planner, toolset, advice):
    assert main(["run", "--planner", planner, "--suite", "libero_goal", "--toolset", toolset]) == 2
    assert advice in capsys.readouterr().err
    assert not Path("runs").exists()
