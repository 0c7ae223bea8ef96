"""Names, paths and lists as people type them."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import rpent_nb as rp
from rpent_nb.cli import main
from rpent_nb.cli.parser import parse
from rpent_nb.config.options import Options
from rpent_nb.config.spelling import find_name
from rpent_nb.env.task_lookup import canonical_suite, find_task
from rpent_nb.robots.libero import catalog
from rpent_nb.sweeps import config_file
from rpent_nb.sweeps.settings import Settings
from rpent_nb.sweeps.spec import SweepSpec

FLASH_PLAN = Path(rp.__file__).with_name("planners") / "flash/plans/libero_object_swap/2.json"
TOOL = 'def version(robo) -> dict:\n    """Say which."""\n    return {}\n'


def touch(name, text=""):
    path = Path(name).absolute()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def swept_suites(**keywords):
    spec = SweepSpec.of({"planner": "flash", "tasks": 0, "seeds": 0, **keywords})
    return [entry.suite for entry in spec.manifest.entries()]


@pytest.mark.parametrize(
    ("robot", "typed", "suite"),
    [
        ("libero", "LIBERO-Goal", "libero_goal"),
        ("LIBERO", " LIBERO Spatial ", "libero_spatial"),
        ("libero", "LIBERO\N{EN DASH}10", "libero_10"),
        ("libero", "libero90", "libero_90"),
        ("libero", "LIBERO\N{NO-BREAK SPACE}Object-Swap", "libero_object_swap"),
        ("RoboSuite", "pick_place_can", "PickPlaceCan"),
        ("robosuite", "Nut Assembly Square", "NutAssemblySquare"),
    ],
)
def test_a_suite_is_found_and_recorded_by_its_own_name(robot, typed, suite):
    options = Options.build(robot=robot, suite=typed)
    assert find_task(options)[1].suite == canonical_suite(typed) == suite
    assert (options.robot, options.recordable()["suite"]) == (robot.lower(), suite.lower())


@pytest.mark.parametrize(
    ("typed", "suite"),
    [
        ("LIBERO-Long", "libero_10"),
        ("LIBERO-Long-Task", "libero_10_task"),
        ("LIBERO-PRO Goal-Pos", "libero_goal_swap"),
        ("libero_pro_object_obj", "libero_object_object"),
        ("LIBERO-Spatial Semantic", "libero_spatial_lan"),
        ("LIBERO-PRO Goal", None),
        ("LIBERO-Goal-Env", None),
    ],
)
def test_the_papers_names_for_liberos_suites(typed, suite):
    assert catalog.find(typed) == suite


def test_every_suite_of_libero_is_its_own_name():
    assert [catalog.find(suite) for suite in catalog.suites()] == catalog.suites()


def test_an_ambiguous_name_is_not_guessed():
    assert [find_name(name, ["a_b", "a-b"]) for name in ("a-b", "A_B", "ab")] == [
        "a-b",
        "a_b",
        None,
    ]


def test_a_session_and_its_resets_record_canonical_names():
    with rp.Session(robot="Stub", suite="Stub-Basket") as session:
        assert session.result.robot == "stub"
        assert session.result.suite == session.result.options["suite"] == "stub_basket"
        session.reset(suite="STUB LIFT")
        assert session.result.suite == session.result.options["suite"] == "stub_lift"


def test_a_sweep_tells_spaces_in_names_from_spaces_between_them():
    both = ["libero_goal_swap", "libero_object_swap"]
    for typed in (
        "LIBERO Goal Swap, LIBERO-Object-Swap",
        "libero_goal_swap libero_object_swap",
        "LIBERO Goal Swap LIBERO Object Swap",
        np.array(["LIBERO Goal Swap", "libero_object_swap", "libero_goal_swap"]),
    ):
        assert swept_suites(suites=typed, plan=FLASH_PLAN) == both
    assert swept_suites(suite="LIBERO-PRO", plan=FLASH_PLAN) == list(catalog.LEADERBOARD)
    with pytest.raises(rp.UsageError, match=r"No suite 'libero gaol'. Did you mean libero_goal"):
        swept_suites(suites="libero_10 LIBERO Gaol")


def test_the_tasks_command_takes_them_too(capsys):
    assert main(["tasks", "LIBERO-Goal"]) == 0
    assert "turn on the stove" in capsys.readouterr().out
    assert main(["tasks", "LIBERO-PRO"]) == 2
    assert "it is for a sweep. Choose one of: libero_spatial_swap" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "typed", "value"),
    [
        ("planner", "Claude Code", "claude_code"),
        ("planner", "Flash", "flash"),
        ("planner", "My_Module:Mine", "My_Module:Mine"),
        ("perception", "RGB-D", "rgbd"),
        ("perception", "SAM 2", "sam2"),
        ("images", "on_demand", "on-demand"),
        ("robot_model", "Franka Panda", "panda"),
        ("robot_model", "KUKA iiwa", "iiwa"),
        ("robot_model", "UR-5e", "ur5e"),
        ("seed", np.int64(3), 3),
        ("disabled_tools", np.array(["place", "grasp"]), ["grasp", "place"]),
    ],
)
def test_other_names(name, typed, value):
    assert getattr(Options.build(robot="robosuite", **{name: typed}), name) == value


@pytest.mark.parametrize("name", ["bddl", "output_dir", "plan", "memory_dir", "user_prompt_file"])
def test_paths(name, monkeypatch):
    monkeypatch.setenv("HOME", str(Path.cwd()))
    for typed in ("a, b/c", "~/a, b/c/", Path("~/a, b/c"), '"~/a, b/c"', " \u201c./a, b/c\u201d "):
        assert getattr(Options.build(**{name: typed}), name) == Path("a, b/c").absolute()


def test_a_name_that_really_has_quotes_keeps_them():
    path = touch("'odd'")
    assert Options.build(bddl="'odd'").bddl == path


def test_a_comma_in_a_tools_path_does_not_split_it():
    path = str(touch("a, b/tools.py"))
    other = str(touch("c,d,e.py"))
    for typed, sources in (
        ("a, b/tools.py", [path]),
        (Path("a, b/tools.py"), [path]),
        ("'a, b/tools.py'", [path]),
        ("mod, a, b/tools.py:version,c,d,e.py, last", ["mod", f"{path}:version", other, "last"]),
        ("'mod', 'c,d,e.py'", ["mod", other]),
        ("a, x/tools.py", ["a", str(Path("x/tools.py").absolute())]),
    ):
        assert Options.build(tools=typed).tools == sources
    shutil.rmtree("a, b")
    assert Options.build(tools=[path]).tools == [path]


def test_a_sweep_takes_such_paths_in_flags_and_in_its_file():
    path = touch("x, y/a, b/comma_tools.py", TOOL)
    stub = {"robot": "stub", "suite": "Stub-Basket", "planner": "Policy", "seeds": 0}
    policy = touch("x, y/p.py", "def run(robo):\n    pass\n")
    spec = SweepSpec.of({**stub, "policy": policy, "tools": "x, y/a, b/comma_tools.py"})
    assert {entry.suite for entry in spec.manifest.entries()} == {"stub_basket"}
    file = touch("x, y/c.toml", '[one]\nplanner = "Flash"\ntools = "a, b/comma_tools.py"\n')
    assert config_file.read(file, {}) == {"one": {"planner": "flash", "tools": [str(path)]}}


@pytest.mark.parametrize(
    "typed",
    [
        "0 1 2",
        "0, 1, 2",
        "[0, 1, 2]",
        "0..2",
        "0 \N{EM DASH} 2",
        "0\N{NO-BREAK SPACE}1-2",
        range(3),
        (2, 1, 0),
        {0, 1, 2},
        [range(2), np.int64(2)],
        np.arange(3),
        [np.array(0), np.array([[1, 2]], dtype=np.uint8)],
    ],
    ids=repr,
)
def test_seeds_as_keywords(typed):
    assert Settings.split({"seeds": typed})[0].seeds == [0, 1, 2]


def test_a_huge_range_is_refused_without_being_listed():
    with pytest.raises(rp.UsageError, match="at most 100,000"):
        Settings.split({"seeds": [range(10**12)]})


@pytest.mark.parametrize("seeds", ["0 1 2", "0, 1, 2", "0-2", "0,1,2", "0 - 2", "0 --seed 1 2"])
def test_lists_on_the_command_line(seeds):
    line = f"sweep --seeds {seeds} --tasks 3 5 --suite a b --disabled-tools grasp place --quiet"
    settings, options = Settings.split(parse(line.split())[1])
    assert (settings.seeds, settings.tasks, settings.quiet) == ([0, 1, 2], [3, 5], True)
    assert options == {"disabled_tools": ["grasp", "place"]}


def test_positional_arguments_still_follow_flags():
    assert parse(["tasks", "--robot", "robosuite", "Lift"])[1]["suite"] == "Lift"
    assert parse(["export", "--branch", "b", "run/", "x.py"])[1]["directory"] == Path("run")
    with pytest.raises(rp.UsageError, match=r"'Goal' is not expected here. Put quotes"):
        parse(["--suite", "LIBERO", "Goal"])


@pytest.mark.parametrize(
    "words",
    [
        ["--max_turns", "3"],
        ["\N{EN DASH}max-turns", "3"],
        ["\N{EM DASH}max\N{NON-BREAKING HYPHEN}turns=3"],
        ["--max-turns\N{NO-BREAK SPACE}3"],
    ],
)
def test_a_flag_pasted_from_a_web_page(words):
    text = "\N{EM DASH}stop"
    assert parse([*words, "--user-prompt", text])[1] == {"max_turns": "3", "user_prompt": text}


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        ("[a]\nmax_turns =\u00a03\n", "line 2.* no-break"),
        ("[a]\napi_key = \u201csecret\u201d\n", "line 2.* curly quotes"),
        ("```toml\n[a]\n```\n", "Remove the ``` lines"),
    ],
)
def test_a_pasted_config_file_is_refused_with_the_cause(text, hint):
    Path("c.toml").write_text(text, encoding="utf-8")
    with pytest.raises(rp.UsageError, match=hint) as caught:
        config_file.read(Path("c.toml"), {})
    assert "secret" not in str(caught.value)


def test_the_papers_names_work_wherever_a_suite_is_taken():
    assert find_task(Options.build(suite="LIBERO-Long"))[1].suite == "libero_10"
    assert swept_suites(suite="LIBERO-100", plan=FLASH_PLAN) == ["libero_90", "libero_10"]
    assert rp.load_plan(suite="LIBERO-PRO Object-Pos", task=2).suite == "libero_object_swap"


def test_a_session_keeps_its_paths_when_the_working_directory_changes(monkeypatch):
    touch("p.md", "First.")
    memory, elsewhere = Path("notes").absolute(), touch("elsewhere/p.md", "Second.").parent
    paths = {"system_prompt_file": "p.md", "memory_dir": "notes"}
    with rp.Session(robot="stub", suite="stub_basket", **paths) as session:
        monkeypatch.chdir(elsewhere)
        session.reset(seed=1)
        assert (session.prompts().system, session.options.memory_dir) == ("First.", memory)
