"""What people do to their modules in a notebook is not taken for an edit, and loses no state."""

import importlib
import os
import pickle
import sys
from pathlib import Path

import pytest
from IPython.extensions.autoreload import ModuleReloader

import rpent_nb as rp
from rpent_nb._util import plugins
from rpent_nb._util.user_code import sources
from rpent_nb._util.user_code.identity import CodeIdentity
from rpent_nb.env.registry import robot_registry
from rpent_nb.sweeps.manifest import Manifest
from rpent_nb.sweeps.worker_config import WorkerConfig
from rpent_nb.testing import ToolCall
from tests._util.test_edited_code import LAYOUTS, TOOL, imported, outcome, save
from tests.helpers import STUB, scripted, write


@pytest.fixture(autouse=True)
def _own_modules(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    yield
    for name in list(sys.modules):
        if name.partition(".")[0] in ("kit", "setting", "lab", "reporter", "chunk"):
            del sys.modules[name]


def paused_at_version(session, heard, **options):
    run = session.start(planner=scripted(ToolCall("version"), heard=heard), paused=True, **options)
    assert run.next().tool == "version"
    return run


@pytest.mark.parametrize("by_name", [True, False])
def test_a_value_that_the_program_sets_is_kept_and_hashed(by_name, session):
    write("setting.py", "N = 3")
    write("kit.py", "N = 1\nfrom setting import *\n" + TOOL.format("N"))
    module = imported()
    tools = module if by_name else module.version
    first = outcome(session, tools=tools)
    module.N = 5
    second = outcome(session, tools=tools)
    assert (first[0], second[0], first[1] != second[1]) == (3, 5, True)


def test_a_renamed_function_that_a_reload_leaves_behind(session):
    write("kit.py", "def old(): return 1\n" + TOOL.format("old()"))
    module = imported()
    write("kit.py", "def better(): return 2\n" + TOOL.format("better()"))
    assert outcome(session, tools=importlib.reload(module).version)[0] == 2


def test_a_module_that_is_still_being_imported(session):
    first = "import rpent_nb._util.user_code.identity as i\n" + TOOL.format(1)
    write("kit.py", first + "i.require_unedited(version)\ndef later(): pass")
    assert outcome(session, tools=imported().version)[0] == 1


def test_an_edit_is_loaded_into_the_notebooks_module():
    write("kit.py", TOOL.format(1) + "def gone() -> int: return 0")
    module = imported()
    with rp.Session(**STUB, tools=module) as session:
        save(LAYOUTS["body"], 2)
        assert (session.robo.version().data, module.version()) == ({"result": 2}, 2)
        assert "gone" not in session.tools
    save(LAYOUTS["body"], 3)
    assert importlib.reload(module).version() == 3


@pytest.mark.parametrize("patches", [True, False], ids=["autoreload 2", "autoreload 2 --full"])
def test_a_constant_that_autoreload_brings_in(patches, session):
    write("kit.py", "N = 1\n" + TOOL.format("N"))
    function = imported().version
    reloader = ModuleReloader()
    reloader.enabled, reloader.deduper_reloader.enabled = True, patches
    reloader.mark_module_reloadable("kit")
    assert outcome(session, tools=function)[0] == 1
    os.utime(write("kit.py", "N = 22\n" + TOOL.format("N")), (2e9, 2e9))
    reloader.check()
    assert outcome(session, tools=function)[0] == 22


def test_one_file_by_two_paths_is_one_module(monkeypatch, capsys):
    write("kit.py", "print('ran')")
    os.mkdir("notebooks")
    monkeypatch.chdir("notebooks")
    sys.path.append("..")
    importlib.invalidate_caches()
    module = importlib.import_module("kit")
    assert all(plugins.find_module(name) is module for name in ("../kit.py", "kit") * 2)
    assert capsys.readouterr().out == "ran\n"


def test_only_what_an_edit_reaches_runs_again(capsys):
    files = {
        "kit.py": "import lab.setting\ndef size(): return lab.setting.N\nSIZE = size()",
        "lab/__init__.py": "from lab import model, setting",
        "lab/model.py": "import lab.setting\ndef size(): return lab.setting.N",
        "lab/setting.py": "N = EDITED",
    }
    files = {name: f"print(__name__)\n{text}" for name, text in files.items()}
    save(files, 1)
    before = CodeIdentity("kit.py").text
    capsys.readouterr()
    save(files, "1  # A comment.")
    assert (CodeIdentity("kit.py").text, capsys.readouterr().out) == (before, "")
    save(files, 2)
    assert plugins.find_module("kit.py").SIZE == 2
    assert capsys.readouterr().out.split() == ["lab.setting", "kit"]


def test_a_script_resumes_its_sweep_unless_a_file_was_edited():
    namespace = {"__name__": "__main__", "STARTED": 1}
    write("setting.py", "N = 1")
    namespace["setting"] = imported("setting")
    exec(TOOL.format("STARTED + setting.N"), namespace)

    def manifest():
        options = {**STUB, "planner": scripted(), "tools": [namespace["version"]]}
        return Manifest(robot="stub", configs={"a": WorkerConfig.of(options, remote=False).record})

    first = manifest()
    write("setting.py", "N = 1  # A comment.")
    first.take_in(manifest(), Path("sweep"))
    namespace["STARTED"] = 2
    with pytest.warns(UserWarning, match="other values or functions behind its tools"):
        first.take_in(manifest(), Path("sweep"))
    write("setting.py", "N = 2")
    importlib.reload(namespace["setting"])
    with pytest.raises(rp.UsageError, match=r"the content of tools .* has changed"):
        first.take_in(manifest(), Path("sweep"))


def test_the_notebooks_module_keeps_its_name(session):
    write("setting.py", "N = 1\nclass Row: pass")
    setting = imported("setting")
    save(LAYOUTS["from import"], 2, "ideas")
    with pytest.warns(UserWarning, match="not its neighbour ideas/setting.py"):
        assert outcome(session, tools="ideas/kit.py")[0] == 1
    write("other/setting.py", TOOL.format(3))
    assert outcome(session, tools="other/setting.py")[0] == 3
    assert type(pickle.loads(pickle.dumps(setting.Row()))) is setting.Row
    write("variant/lab.py", "import setting")
    write("variant/setting.py", "")
    write("lab.py", "")
    with pytest.raises(rp.UsageError, match="Rename one of the two"):
        plugins.find_module("variant/lab.py")


def test_reloading_an_unedited_module_leaves_a_paused_run_alone(session):
    save(LAYOUTS["body"], 1)
    module, heard = imported(), []
    run = paused_at_version(session, heard, tools=module.version)
    importlib.reload(module)
    run.resume()
    run.wait()
    assert heard[0]["result"] == 1


def test_a_broken_file_blocks_only_its_own_tools():
    save(LAYOUTS["body"], 1)
    with rp.Session(**STUB, tools="kit.py", vla="kit.py:version") as session:
        write("kit.py", "def version(:")
        session.reset()
        assert session.robo.view_env_state().error is None
        for use in (session.robo.version, lambda: outcome(session)):
            with pytest.raises(rp.RPentError, match="SyntaxError"):
                use()
        save(LAYOUTS["body"], 2)
        assert session.robo.version().data == {"result": 2}


def test_a_run_of_an_edited_robot_can_be_read(monkeypatch):
    code = (
        "from rpent_nb.testing.stub import StubRobot\nclass Mine(StubRobot):\n    name = 'mine'\n"
    )
    write("kit.py", code)
    monkeypatch.setitem(robot_registry._registered, "mine", imported().Mine)
    with rp.Session(**{**STUB, "robot": "mine"}) as session:
        session.robo.view_env_state()
    write("kit.py", code + "N = 1")
    assert rp.load(session.output_dir).trace[0].result.images["wrist"].ndim == 3


def test_a_file_on_the_path_may_have_the_name_of_a_standard_module(session):
    write("chunk.py", TOOL.format(1))
    sys.path.insert(0, os.getcwd())
    assert outcome(session, tools="chunk.py")[0] == 1


def test_a_built_in_call_looks_at_no_imported_file(monkeypatch):
    save(LAYOUTS["package"], 1)
    with rp.Session(**STUB, tools="kit.py") as session:
        read, read_file = [], sources.read_file
        monkeypatch.setattr(sources, "read_file", lambda path: read.append(path) or read_file(path))
        save(LAYOUTS["package"], 2)
        session.robo.view_env_state()
        assert read == []
        assert session.robo.version().data == {"result": 2}


def test_an_unchanged_file_is_not_read_again(monkeypatch):
    monkeypatch.setattr(sources, "CLOCK_MARGIN_S", -1)
    path = os.path.abspath(write("kit.py", "N = 1"))
    assert sources.read_file(path) is sources.read_file(path)
    write("kit.py", "N = 22")
    assert sources.read_file(path) == b"N = 22"
