"""The pointing tools read no ground truth, and know of no task, suite or object."""

import ast
import configparser
import re

import grimp
import pytest

from rpent_nb.robots.libero import catalog
from rpent_nb.robots.robosuite.suites import SUITES
from tests.helpers import ROOT

PACKAGES = ("rpent_nb.robots.tools.pointing", "rpent_nb.robots.planning")
GROUND_TRUTH = ("mujoco_sim", "privileged", "libero", "robosuite", "robosuite_common")
SHARED = ("scene_map", "solid", "object_points", "clusters")
FILES = [
    *(ROOT / "robots/tools/pointing").glob("*.py"),
    *(ROOT / "robots/planning").glob("*.py"),
    *(ROOT / f"robots/perception/{name}.py" for name in SHARED),
    ROOT / "robots/arm/model.py",
]


def code_words(path):
    """The names and strings in a file's code. Comments and docstrings may give examples."""
    nodes = list(ast.walk(ast.parse(path.read_text())))
    docstrings = {id(node.value) for node in nodes if isinstance(node, ast.Expr)}
    return {
        value
        for node in nodes
        if id(node) not in docstrings
        for _, value in ast.iter_fields(node)
        if isinstance(value, str)
    }


def test_the_layer_check_puts_them_below_every_reader_of_ground_truth():
    config = configparser.ConfigParser()
    config.read(ROOT / ".importlinter")
    contract = config["importlinter:contract:robots"]
    lines = contract["layers"].strip().splitlines()
    rank = {name.strip(): index for index, line in enumerate(lines) for name in line.split("|")}
    assert max(rank[name] for name in GROUND_TRUTH) < min(rank["tools"], rank["planning"])
    assert "ignore_imports" not in contract


def test_nothing_that_they_import_imports_a_simulator():
    # The layer check sees only this project's modules.
    graph = grimp.build_graph("rpent_nb", include_external_packages=True, cache_dir=None)
    imported = set().union(*(graph.find_upstream_modules(p, as_package=True) for p in PACKAGES))
    assert {"numba", "rpent_nb.robots.arm.model"} <= imported
    assert not imported & {"mujoco", "robosuite", "libero"}
    readers = tuple(f"rpent_nb.robots.{name}" for name in GROUND_TRUTH)
    assert [name for name in imported if name.startswith(readers)] == []


def test_they_ask_the_simulator_only_for_the_robots_own_outline():
    # A tool is handed the simulator, so it could read a pose without importing anything.
    asked = {
        node.attr
        for path in FILES
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Attribute) and ast.unparse(node.value).endswith("simulator")
    }
    assert asked == {"own_depth", "arm"}  # Another arm's links are the robot's own too.


@pytest.fixture(scope="module")
def known_names():
    kinds = set()
    for suite in ("libero_spatial", "libero_object", "libero_goal", "libero_10"):
        for task in catalog.tasks(suite):
            kinds |= set(
                re.findall(r"^\s*\w+_\d - (\w+)", task.task_file.read_text(), re.MULTILINE)
            )
    assert {"akita_black_bowl", "microwave", "basket"} <= kinds
    nouns = {"bowl", "mug", "bottle", "stove", "cabinet", "book", "caddy", "rack", "oven"}
    suites = {name.lower() for name in SUITES} - {"lift", "stack", "door"}  # Also plain words.
    return kinds | nouns | suites | {"libero", "robosuite", "suite", "task", "instruction", "bddl"}


def test_their_code_names_no_task_suite_or_object(known_names):
    pattern = re.compile(rf"(?<![a-z])({'|'.join(sorted(known_names))})s?(?![a-z])")
    found = [
        (path.name, word)
        for path in FILES
        for word in code_words(path)
        if pattern.search(word.lower())
    ]
    assert found == []
