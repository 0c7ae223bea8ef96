"""A run holds the user's code only until it ends."""

import importlib
import sys

import rpent_nb as rp
from tests._util.test_edited_code import LAYOUTS, PLANNER, imported, outcome, save
from tests._util.test_notebook_habits import _own_modules, paused_at_version  # noqa: F401
from tests.helpers import STUB, write


def test_after_a_run_the_users_own_import_gets_the_edit(session):
    write("setting.py", "N = 1")
    write(
        "kit.py", "def version() -> int: return 0\ndef later():\n import setting\n return setting.N"
    )
    module = imported()
    outcome(session, tools=module.version)
    write("setting.py", "N = 22")
    assert module.later() == 22


def test_the_notebook_gets_its_module_back_when_the_run_ends():
    save(LAYOUTS["package"], 1)
    module, heard = imported(), []
    with rp.Session(**STUB, tools="kit.py") as session:
        run = paused_at_version(session, heard)
        save(LAYOUTS["package"], 2)
        assert session.robo.version().data == {"result": 2}
        run.resume()
        run.wait()
        assert (heard[0]["result"], outcome(session)[0], module.version()) == (1, 2, 2)
    assert importlib.reload(module) is sys.modules["kit"]


def test_a_paused_run_is_forked_with_an_edited_planner(session):
    planner = PLANNER.replace("{}", "{__import__('setting').N}")
    files = {**LAYOUTS["from import"], "reporter.py": "import setting" + planner}
    save(files, 1)
    run = session.start(planner="reporter.py:Reporter", tools="kit.py", paused=True)
    assert run.next().tool == "version"
    run.step()
    assert run.next().tool == "finish"
    save(files, 2)
    assert session.fork(0).wait().finish_summary == "2 {'result': 2}"
