"""A user's code that is edited after it was loaded is loaded again or refused."""

import importlib
import os
import sys
from pathlib import Path

import pytest
from IPython.extensions.autoreload import ModuleReloader

import rpent_nb as rp
from rpent_nb._util import plugins
from rpent_nb._util.user_code.identity import CodeIdentity
from rpent_nb._util.user_code.loader import user_modules
from rpent_nb.config.options import Options
from rpent_nb.config.preflight import check_requirements
from rpent_nb.env.registry import robot_registry
from rpent_nb.runner.registry import planner_registry
from rpent_nb.testing import ToolCall
from tests.helpers import STUB, read_json, scripted, write

TOOL = "def version() -> int:\n    return {}\n"
# Ways to define the tool `version`. It returns the number that takes the place of EDITED.
LAYOUTS = {
    "from import": {
        "kit.py": "from setting import N\n" + TOOL.format("N"),
        "setting.py": "N = EDITED",
    },
    "import in a function": {
        "kit.py": "def version() -> int:\n    import setting\n    return setting.N",
        "setting.py": "N = EDITED",
    },
    "package": {
        "kit.py": "from lab import setting\n" + TOOL.format("setting.N"),
        "lab/__init__.py": "",
        "lab/setting.py": "from .deep import N",
        "lab/deep.py": "N = EDITED",
    },
    "plain folder": {
        "kit.py": "import lab.setting\n" + TOOL.format("lab.setting.N"),
        "lab/setting.py": "N = EDITED",
    },
    "constant": {"kit.py": "N = EDITED\n" + TOOL.format("N")},
    "default": {"kit.py": "def version(n: int = EDITED) -> int:\n    return n"},
    "body": {"kit.py": TOOL.format("EDITED")},
}
PLANNER = """
import rpent_nb as rp

class Reporter(rp.Planner):
    async def run(self, *, prompt_bundle, toolkit, output_dir):
        toolkit.dispatch("finish", status="stuck", summary=f"{} {toolkit.dispatch('version').data}")
"""


@pytest.fixture(autouse=True)
def _own_modules(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    yield
    for name in ("kit", "kit_v2", "setting", "lab", "lab.setting", "lab.deep", "reporter"):
        sys.modules.pop(name, None)


def save(files, number, folder="."):
    """Write files with the same size and modification time as before, which a .pyc would miss."""
    for name, text in files.items():
        os.utime(write(Path(folder, name), text.replace("EDITED", str(number))), (1e9, 1e9))


def imported(name="kit"):
    sys.path.append(os.getcwd())
    importlib.invalidate_caches()
    return importlib.import_module(name)


def outcome(session, **options):
    """What `version` returned in a run, and the run's hash of its tools."""
    heard = []
    result = session.run(planner=scripted(ToolCall("version"), heard=heard), **options)
    return heard[0].get("result", heard[0]), result.hashes["user_tools"]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_reference_is_loaded_again_and_its_hash_follows(layout, session):
    seen = []
    for number, reference in [(1, "kit.py"), (2, "kit.py"), (3, "kit:version"), (1, "kit")]:
        save(LAYOUTS[layout], number)
        seen.append(outcome(session, tools=reference))
    assert [number for number, _ in seen] == [1, 2, 3, 1]
    assert (len(set(dict(seen).values())), seen[0]) == (3, seen[3])


@pytest.mark.parametrize("layout", LAYOUTS)
def test_after_the_users_own_import_an_object_is_refused_and_a_reference_loads(layout, session):
    save(LAYOUTS[layout], 1)
    function = imported().version
    assert function() == 1
    save(LAYOUTS[layout], 2)
    with pytest.raises(rp.UsageError, match=r"\.py was edited after it was imported"):
        outcome(session, tools=function)
    assert outcome(session, tools="kit")[0] == 2


def test_a_neighbour_that_is_written_later_counts(session):
    files = LAYOUTS["import in a function"]
    save({"kit.py": files["kit.py"]}, 0)
    assert "No module named 'setting'" in outcome(session, tools="kit.py")[0]["error"]
    for number in (1, 2):
        save(files, number)
        assert outcome(session, tools="kit.py")[0] == number


def test_an_unedited_module_keeps_its_state(session):
    write("kit.py", "import setting\nCALLS = []\n" + TOOL.format("len(CALLS)"))
    write("setting.py", "")
    module = imported()
    module.CALLS.append(None)
    assert [outcome(session, tools=tools)[0] for tools in ("kit.py", "kit", module.version)] == [
        1
    ] * 3
    write("kit.py", "import setting\n" + TOOL.format(5))
    assert plugins.find_module("kit").setting is module.setting


def test_a_module_that_extends_the_path_runs_once(session, capsys):
    code = "import sys, os\nsys.path.append(os.path.abspath('lib'))\nimport setting\nprint('ran')\n"
    files = {"kit.py": code + TOOL.format("setting.N"), "lib/setting.py": "N = EDITED"}
    for number, output in [(1, "ran\n"), (2, "")]:  # The edit does not reach kit.py.
        save(files, number)
        assert (outcome(session, tools="kit.py")[0], capsys.readouterr().out) == (number, output)


def test_a_persons_call_gets_the_edit_and_a_run_keeps_what_it_began_with():
    files = LAYOUTS["import in a function"]
    save(files, 1)
    with rp.Session(**STUB, tools="kit.py") as session:
        heard = []
        run = session.start(planner=scripted(ToolCall("version"), heard=heard), paused=True)
        assert run.next().tool == "version"
        save(files, 2)
        assert session.robo.version().data == {"result": 2}
        run.resume()
        first = run.wait().hashes["user_tools"]
        assert heard[0]["result"] == 1
        number, second = outcome(session)
        assert (number, second != first) == (2, True)


@pytest.mark.parametrize("patches", [True, False], ids=["autoreload 2", "autoreload 2 --full"])
def test_autoreload(patches, session):
    code = "import math\ndef version({}: int = 0) -> int:\n    return math.floor({})\n"
    write("kit.py", code.format("before", 1))
    function = imported().version
    reloader = ModuleReloader()
    reloader.deduper_reloader.enabled = patches
    reloader.mark_module_reloadable("kit")

    def edit(argument, number):
        os.utime(write("kit.py", code.format(argument, number)), (2e9 + number,) * 2)
        reloader.enabled = True
        reloader.check()

    session.tool(function)
    first = outcome(session)
    edit("after", 2)
    second = outcome(session)
    assert (first[0], second[0], first[1] != second[1]) == (1, 2, True)
    assert list(session.tools["version"].schema.parameters["properties"]) == ["after"]

    run = session.start(planner=scripted(ToolCall("version")), paused=True)
    assert run.next().tool == "version"
    edit("after", 3)
    run.resume()
    run.wait()
    assert "was reloaded during this run" in session.trace[-2].result.error


def test_a_reload_does_not_renew_what_was_taken_from_the_module(session):
    write("setting.py", "N = 1")
    write("kit.py", "from setting import N\n" + TOOL.format("N"))
    module = imported()
    old = module.version
    assert outcome(session, tools=old)[0] == 1
    write("setting.py", "N = 22")
    importlib.reload(sys.modules["setting"])
    with pytest.raises(rp.UsageError, match=r"kit\.py imported code that has been edited"):
        outcome(session, tools=old)
    write("kit.py", "from setting import N\n" + TOOL.format("N + 1"))
    importlib.reload(module)
    with pytest.raises(rp.UsageError, match=r"kit\.py was edited"):
        outcome(session, tools=old)
    assert outcome(session, tools=module.version)[0] == 23


def test_a_notebooks_function_is_hashed_with_what_it_uses():
    cell = "import setting\nN = {}\ndef inner(): return {}\ndef outer(): return inner(), N, setting"
    write("setting.py", "")
    imported("setting")

    def text(*numbers):
        namespace = {"__name__": "__main__"}
        exec(cell.format(*numbers), namespace)
        return CodeIdentity(namespace["outer"]).text

    assert len({text(1, 1), text(1, 1), text(2, 1), text(1, 2)}) == 3
    write("setting.py", "N = 1")
    with pytest.raises(rp.UsageError, match=r"setting\.py was edited"):
        text(1, 1)


def test_planners_and_robots(session, monkeypatch):
    save(LAYOUTS["body"], 0)
    hashes = set()
    for word in ("one", "two"):
        save({"reporter.py": PLANNER.replace("{}", "EDITED")}, word)
        result = session.run(planner="reporter.py:Reporter", tools="kit.py")
        assert result.finish_summary.startswith(word)
        hashes.add(result.hashes["planner"])
    assert len(hashes) == 2
    loaded = sys.modules["reporter"].Reporter
    monkeypatch.setitem(planner_registry._registered, "mine", loaded)
    monkeypatch.setitem(robot_registry._registered, "mine", loaded)
    write("reporter.py", PLANNER.replace("{}", "six"))
    for use in (
        lambda: session.run(planner=loaded()),
        lambda: session.run(planner="mine"),
        lambda: check_requirements(Options(robot="mine")),
    ):
        with pytest.raises(rp.UsageError, match=r"reporter\.py was edited"):
            use()


def test_a_vla_a_policy_and_a_prompt_file_are_hashed_as_they_are_now(session):
    files = {
        **LAYOUTS["from import"],
        "policy.py": "def run(robo):\n    return EDITED",
        "system.md": "Be EDITED.",
    }
    hashes = []
    for number in (1, 2):
        save(files, number)
        options = {"vla": "kit.py:version", "system_prompt_file": "system.md"}
        hashes.append(session.run(planner=scripted(), **options).hashes)
        hashes[-1]["policy"] = session.run(planner="policy", policy="policy.py").hashes["policy"]
    assert all(hashes[0][name] != hashes[1][name] for name in ("vla", "prompts", "policy"))


def test_a_vla_keeps_its_code_for_a_run():
    save(LAYOUTS["body"], 1)
    pinned = plugins.PinnedReference("kit.py:version")
    user_modules.hold(pinned, pinned.identity.snapshots.values())
    save(LAYOUTS["body"], 2)
    references = (pinned, "kit.py:version", pinned)
    assert [plugins.find_object(reference)() for reference in references] == [1, 2, 1]


@pytest.mark.parametrize("layout", list(LAYOUTS)[:4])
def test_files_of_one_name_in_two_folders(layout, session):
    for number in (1, 2):
        save(LAYOUTS[layout], number, f"v{number}")
    assert [outcome(session, tools=f"v{n}/kit.py")[0] for n in (1, 2, 1, 2)] == [1, 2, 1, 2]


def test_a_file_with_dots_in_its_name(session):
    save({"kit.v2.py": TOOL.format("EDITED")}, 1)
    assert outcome(session, tools="kit.v2.py")[0] == 1


def test_a_sweep_runs_the_code_that_it_began_with():
    for number in (1, 2):
        save(LAYOUTS["import in a function"], number, f"v{number}")
    Path("v2/kit.py").rename("v2/kit.v2.py")
    # This planner's first episode edits every file. The later ones must not notice.
    vandal = """
        for file in __import__("pathlib").Path(__file__).parent.rglob("setting.py"):
            file.write_text("N = 9")
        toolkit"""
    write("reporter.py", PLANNER.replace("{}", "").replace("\n        toolkit", vandal))
    save(LAYOUTS["import in a function"], 3, "v3")
    configs = {"a": "v1/kit.py", "b": "v2/kit.v2.py", "c": "v3/kit.py"}
    options = {
        **STUB,
        "planner": "reporter.py:Reporter",
        "config": {name: {"tools": file} for name, file in configs.items()},
        "output_dir": "sweep",
        "quiet": True,
    }
    results = [record.result for record in rp.sweep(**options, workers=1).records]
    assert [one.finish_summary for one in results] == [f" {{'result': {n}}}" for n in (1, 2, 3)]
    assert user_modules.frozen is None
    assert set(read_json("sweep/sweep.json")["configs"]["a"]["code"]) == {"tools", "planner"}
    with pytest.raises(rp.UsageError, match=r"the content of tools .* has changed"):
        rp.sweep(**options)


def test_a_plain_folder_that_gains_a_namesake_on_the_path_keeps_its_modules():
    write("one/lab/setting.py", "N = 1")
    write("two/lab/deep.py", "")
    sys.path.append(os.path.abspath("one"))
    module = importlib.import_module("lab.setting")
    for _ in range(2):
        assert plugins.find_module("lab.setting") is module
        sys.path.append(os.path.abspath("two"))
