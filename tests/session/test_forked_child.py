"""Runs forked_child_cases.py in a new interpreter.

A child that is forked from the suite's own process inherits the native libraries of every earlier
test, and can hang inside `os.fork` before any of its code runs.
"""

import sys
from pathlib import Path

import pytest

from tests.helpers import run_process


@pytest.mark.slow
def test_a_forked_child_works_or_is_told_to_use_spawn():
    cases = Path(__file__).with_name("forked_child_cases.py")
    process = run_process(sys.executable, "-m", "pytest", cases, "--basetemp", Path.cwd() / "cases")
    assert process.returncode == 0, process.stdout
