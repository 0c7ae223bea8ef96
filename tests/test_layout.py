import ast
import re
import sys

import pytest

import rpent_nb as rp
from rpent_nb.cli.reference import page
from tests.helpers import ROOT, run_process

PARTS = ("robots", "planners", "widgets")
HEAVY = {"mujoco", "robosuite", "libero", "numba", "pydantic_ai", "anthropic", "openai", "pandas"}


def imports(folder):
    for path in (ROOT / folder).rglob("*.py"):
        if folder == "rpent_nb" and path.relative_to(ROOT / folder).parts[0] in PARTS:
            continue
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from ((path.name, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from ((path.name, f"{node.module}.{alias.name}") for alias in node.names)


@pytest.mark.parametrize("folder", ["rpent_nb", *PARTS])
def test_the_parts_meet_only_in_the_core(folder):
    others = tuple(f"rpent_nb.{part}" for part in PARTS if part != folder)
    crossings = {file for file, name in imports(folder) if name.startswith(others)}
    assert crossings == ({"display.py"} if folder == "rpent_nb" else set())


def test_one_module_imports_libero():
    found = {
        file
        for folder in ("rpent_nb", *PARTS)
        for file, name in imports(folder)
        if name.startswith("libero")
    }
    assert found == {"package.py"}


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
