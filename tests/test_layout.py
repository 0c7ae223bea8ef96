import ast
import re
import sys
from collections import Counter

import pytest

import rpent_nb as rp
from rpent_nb.cli.reference import page
from tests.helpers import ROOT, run_process

HEAVY = {"mujoco", "robosuite", "libero", "numba", "pydantic_ai", "anthropic", "openai", "pandas"}


MOST_MODULES_IN_A_FOLDER = 20


def source_files():
    # The plug-in folders are symlinks in `rpent_nb/`, which `rglob` does not follow.
    folders = ("rpent_nb", "robots", "planners", "widgets")
    paths = (path for folder in folders for path in (ROOT / folder).rglob("*.py"))
    return [path for path in paths if "example_runs" not in path.parts[:-1]]


def nodes(kinds):
    """Each syntax node of some kinds in the source, with its file's path in the repository."""
    for path in source_files():
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, kinds):
                yield path.relative_to(ROOT).as_posix(), node


def test_one_module_imports_libero():
    importers = {
        path
        for path, node in nodes((ast.Import, ast.ImportFrom))
        if (getattr(node, "module", None) or node.names[0].name).startswith("libero")
    }
    assert importers == {"robots/libero/package.py"}


def test_no_folder_is_crowded():
    modules = Counter(path.parent for path in source_files())
    assert [folder for folder in modules if modules[folder] > MOST_MODULES_IN_A_FOLDER] == []


def test_no_two_classes_share_a_name():
    names = Counter(node.name for _, node in nodes(ast.ClassDef))
    assert [name for name in names if names[name] > 1] == []


@pytest.mark.parametrize(
    "code",
    [
        "import rpent_nb as rp; rp.Session, rp.load",
        "from rpent_nb.cli import main\ntry: main(['--help'])\nexcept SystemExit: pass",
    ],
)
def test_importing_and_help_load_no_simulator_and_no_sdk(code):
    done = run_process(sys.executable, "-c", f"{code}\nimport sys; print(*sys.modules)")
    loaded = set(done.stdout.splitlines()[-1].split())
    assert "rpent_nb" in loaded
    assert not loaded & HEAVY


def test_every_public_name_exists():
    assert all(getattr(rp, name) for name in rp.__all__)


def test_the_reference_page_is_current():
    assert (ROOT / "docs/reference.md").read_text() == page() + "\n", "Run make docs."


def test_the_lock_names_no_registry():
    assert not re.search(
        r"https?://|--index|--find-links", (ROOT / "requirements.lock").read_text()
    )


@pytest.mark.parametrize("name", ["Run", "SavedRun", "Planner", "Robot", "Robo", "sweep"])
def test_any_public_name_can_be_the_first_that_is_imported(name):
    done = run_process(sys.executable, "-c", f"from rpent_nb import {name}")
    assert done.returncode == 0, done.stderr
