"""Take a page's steps in order, as written, in the working directory."""

import contextlib
import os
import sys
import warnings
from pathlib import Path

from tests.helpers import read_json, write
from tests.manual.blocks import steps
from tests.manual.limits import names_late_seeds, reason_not_to_run
from tests.manual.reader import Kernel, Terminal
from tests.manual.stand_ins import standing_in


def follow(page, scratch, monkeypatch):
    """What went wrong, a text for each step. A step that is left out draws a warning."""
    taken = []
    for step in steps(page.read_text()):
        if reason := reason_not_to_run(step):
            warnings.warn_explicit(f"Not run. {reason}", UserWarning, str(page), step.line)
        else:
            taken.append(step)
    code = "\n".join(step.text for step in taken)
    assert not names_late_seeds(code), "Keep a page to seeds 0-19."

    Path(".venv").symlink_to(sys.prefix)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    with contextlib.ExitStack() as stack:
        for variable in stack.enter_context(standing_in(code)).items():
            monkeypatch.setenv(*variable)
        monkeypatch.setenv("TMPDIR", str(scratch))  # A killed kernel leaves its temporary folders.
        readers = {"sh": stack.enter_context(contextlib.closing(Terminal(scratch)))}
        if any(step.kind == "python" for step in taken):
            readers["python"] = stack.enter_context(contextlib.closing(Kernel()))
        problems = []
        for step in taken:
            if step.kind == "file":
                write(step.name, step.text)
            elif problem := readers[step.kind].run(step.text):
                problems.append(f"{page.name}:{step.line}\n{step.text}-> {problem}")
        return problems + list(_runs_in_error())


def _runs_in_error():
    """In Python, a planner's error is a result and not an exception."""
    for path in Path().rglob("result.json"):
        if (result := read_json(path))["termination_reason"] == "error":
            yield f"{path.parent} ended in an error: {result['planner_error']}"
