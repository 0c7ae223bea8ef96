import json
import shutil
from pathlib import Path

import pytest

import rpent_nb as rp
from rpent_nb.cli import main
from tests.helpers import FINISH, STUB, read_json, scripted

SPLITS = {
    "atomic": {"tasks": ["OpenDrawer"], "seeds": [1, 2, 3, 4]},
    "composite_seen": {"tasks": ["PreSoakPan"], "seeds": [1]},
}


@pytest.fixture(scope="module")
def add_run(tmp_path_factory):
    """Gives a function that saves a copy of one run of the stub, relabelled as RoboCasa's."""
    source = tmp_path_factory.mktemp("target50") / "run"
    with rp.Session(**STUB, image_size=32, output_dir=source) as s:
        s.run(planner=scripted(*FINISH.calls))

    def add(name, task, seed, options=(), **fields):
        path = shutil.copytree(source, Path("results", name)) / "result.json"
        result = read_json(path) | {"robot": "robocasa", "suite": task, "seed": seed} | fields
        result["options"] |= {"split": "target", "planner_timeout_s": 1800, **dict(options)}
        path.write_text(json.dumps(result))
        return path.parent

    return add


def validate(capsys, **manifest):
    Path("set.json").write_text(json.dumps(manifest), encoding="utf-8-sig")
    flags = ["--manifest", "set.json"] if manifest else []
    status = main(["validate-target50", "results", *flags])
    shown = capsys.readouterr()
    return status, json.loads(shown.out or "null"), shown.err


def test_a_whole_set_is_scored_with_each_task_weighing_the_same(add_run, capsys):
    add_run("pan", "PreSoakPan", 1, environment_success=True)
    add_run("a/1", "OpenDrawer", 1, environment_success=True)
    for seed in (2, 3, 4):
        add_run(f"a/{seed}", "OpenDrawer", seed, termination_reason="timeout")
    status, summary, problems = validate(capsys, splits=SPLITS)
    assert (status, problems, summary["valid_cells"]) == (0, "", 5)
    assert [split["success_rate"] for split in summary["splits"].values()] == [0.25, 1]
    assert summary["overall"]["success_rate"] == 0.625

    status, summary, problems = validate(capsys)
    assert [split["expected_cells"] for split in summary["splits"].values()] == [180, 80, 80]
    assert (status, summary["overall"]["success_rate"]) == (1, 0.006)  # (0.1 + 0.2) / 50
    assert "atomic/OpenDrawer: no result for seed 5, 6, 7, 8, 9, 10." in problems

    timed = SPLITS | {"composite_seen": SPLITS["composite_seen"] | {"timeout_seconds": 3600}}
    status, summary, problems = validate(capsys, splits=timed)
    assert (status, summary["valid_cells"]) == (1, 4)
    assert "results/pan: planner_timeout_s is 1800, and the manifest has 3600.0." in problems
    assert (
        "has 'codex'" in validate(capsys, splits=SPLITS, planner_reference={"planner": "codex"})[2]
    )
    status, _, problems = validate(
        capsys, splits={"atomic": {"tasks": ["OpenDrawer"], "seeds": []}}
    )
    assert status == 2
    assert "set.json is no manifest" in problems


def test_an_episode_with_a_problem_is_named_and_is_no_success(add_run, capsys):
    solved = {"environment_success": True}
    add_run("first", "OpenDrawer", 1, **solved)
    add_run("second", "OpenDrawer", 1, **solved)
    add_run("marked", "OpenDrawer", 2, stand_ins=True, **solved)
    add_run("errored", "OpenDrawer", 3, termination_reason="error", **solved)
    (add_run("broken", "OpenDrawer", 4, **solved) / "states.bin").unlink()
    add_run("other", "PreSoakPan", 1, {"split": "pretrain", "model": "another"}, **solved)
    status, summary, problems = validate(capsys, splits=SPLITS)
    assert (status, summary["valid_cells"], summary["overall"]["success_rate"]) == (1, 0, 0)
    for line in [
        "results/first, results/second: the same episode, run more than once.",
        "results/marked: on stand-in assets",
        "results/errored: did not run to its end (error).",
        "results/broken: damaged.",
        "results/other: pretrain:PreSoakPan seed 1 is not in the set.",
        "composite_seen/PreSoakPan: no result for seed 1.",
        "of several systems",
    ]:
        assert line in problems
