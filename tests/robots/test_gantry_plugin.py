"""A package that is installed beside ours adds a robot and a planner. It is the manual's."""

import os
import sys

import pytest

from tests.helpers import ROOT, RPENT, read_json, run_process, write
from tests.install import ways
from tests.manual.blocks import steps


@pytest.mark.slow
def test_a_small_package_adds_a_robot_and_a_planner(tmp_path, monkeypatch):
    page, _ = (ROOT / "docs/add-a-robot.md").read_text().split("## Any other arm")
    files = {step.name: step.text for step in steps(page) if step.kind == "file"}
    assert sum(text.count("\n") for text in files.values()) < 150
    for name, text in files.items():
        write(tmp_path / "source" / name, text)
    install = [ways.uv(), "pip", "install", "--python", sys.executable]
    ways.sh(*install, "--target", tmp_path / "site", tmp_path / "source")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"), prepend=os.pathsep)

    flags = ["--robot", "gantry", "--suite", "blocks", "--planner", "lifter"]
    done = run_process(RPENT, "sweep", *flags, "--seeds", "0-2", "--workers", "1", "--out", "s")
    assert done.returncode == 0, done.stderr
    results = sorted(tmp_path.glob("s/**/result.json"))
    assert [read_json(path)["environment_success"] for path in results] == [True] * 3
    assert "Agrees: solved" in (said := run_process(RPENT, "verify", results[0].parent).stdout)
    assert "its own was used" in said

    pointing = (
        "import rpent_nb as rp; s = rp.Session(robot='gantry', suite='blocks');"
        "point = s.robo.list_objects().data['objects'][0]['point'];"
        "ok = s.robo.pick_up(point).data['ok']; s.reset();"
        "print(ok, s.robo.move_to([0, 0.2, -0.05]).data['problem'])"
    )
    assert run_process(sys.executable, "-c", pointing).stdout.startswith("True Contact: ")

    done = run_process(sys.executable, "-m", "pytest", "-q", tmp_path / "source/test_gantry.py")
    assert "7 passed" in done.stdout, done.stdout
