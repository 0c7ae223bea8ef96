"""RoboCasa's own environments on stand-ins. One process of RoboCasa's Python serves every test."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from rpent_nb.robots.robocasa import catalog
from rpent_nb.robots.robocasa.install import find_install, folders

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("robocasa_scenes")]


@pytest.fixture(scope="module")
def facts():
    install = find_install(None, "stand-in")
    done = subprocess.run(
        [install.python, Path(__file__).with_name("probe_scenes.py"), folders.SERVER],
        env=os.environ | install.environ,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def test_a_scene_does_not_depend_on_what_was_built_before(facts):
    assert facts["first"] == facts["again"]
    assert facts["first"]["instruction"].endswith("place it in the sink.")
    assert facts["first"]["layout"] <= 10 < facts["other"]["layout"]


def test_the_base_drives_in_its_own_frame(facts):
    turned, (forward, left, _) = facts["drive"]
    assert turned > 0.4
    assert forward < -0.05
    assert abs(left) < 0.2 * abs(forward)


def test_a_scene_that_cannot_be_built_is_refused(facts):
    assert "no task 'OpenSesame'" in facts["no_task"]
    assert "Choose from target, pretrain, all" in facts["no_split"]
    assert facts["out_of_time"].startswith(
        "The stand-in assets can't build OpenDrawer (split target, seed 0): nothing fitted in"
    )


def test_the_catalog_agrees_with_the_installed_package(facts):
    listed = facts["catalog"]
    assert json.loads(Path(catalog.__file__).with_suffix(".json").read_text()) == listed
    assert (len(listed["atomic"]), len(catalog.TASKS)) == (65, 365)
    assert catalog.TASKS["OpenDrawer"].horizon == listed["atomic"]["OpenDrawer"]
    kinds = [catalog.TASKS[name].kind for name in catalog.GROUPS["target50"]]
    assert kinds == ["atomic"] * 18 + ["composite"] * 32
