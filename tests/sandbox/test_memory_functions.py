"""A memory's `functions` folder, which code imports as the package `memory`."""

import os

import pytest

from tests.helpers import coder, python, write

pytestmark = pytest.mark.filterwarnings("ignore:The sandbox is")

PINCH = "def pinch():\n    return robo.set_gripper(1, steps=int(np.sqrt(math.pow(3, 2))))\n"


@pytest.mark.parametrize("sandbox", ["bubblewrap", "landlock"])
def test_code_imports_the_functions_and_can_neither_change_them_nor_read_past_them(
    session, sandbox
):
    source = write("notes/functions/__init__.py", PINCH).absolute()
    write("notes/functions/other.py", "def fail():\n    return 1 / 0\n")
    beside = write("notes/private.md", "not for code").absolute()
    os.symlink(beside, "notes/functions/link.txt")

    def run(code):
        return python(session, code, memory_dir="notes", sandbox=sandbox)

    assert run("from memory import pinch\npinch().data['steps']").data["value"] == "3"
    assert run("pinch()").data["calls"] == 1
    assert '"memory/functions/other.py", line 2' in run("import memory.other as o\no.fail()").text
    for path, mode in ((source, "a"), (beside, "r"), (source.with_name("link.txt"), "r")):
        error = run(f"open({str(path)!r}, {mode!r})").error
        assert error.startswith(("PermissionError", "FileNotFoundError", "OSError"))


def test_a_policy_imports_them_and_a_run_without_the_memory_does_not(session):
    write("notes/functions/grips.py", PINCH)
    write("p.py", "from memory.grips import pinch\n\ndef run(robo):\n    pinch()\n")
    assert session.run(policy="p.py", memory_dir="notes", sandbox="none").steps == 3
    session.run(**coder("from memory.grips import pinch"), memory_dir="notes")
    assert python(session, "pinch.__name__").data["value"] == "'pinch'"
    os.makedirs("linked")
    os.symlink("../notes/functions", "linked/functions")
    heard = []
    session.run(**coder("import memory", heard=heard), memory_dir="linked")
    assert heard[0]["error"] == "ModuleNotFoundError: No module named 'memory'"
