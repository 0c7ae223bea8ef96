import json
import sys
import threading

import pytest

import rpent_nb as rp
from rpent_nb._util import plugins
from tests.helpers import RPENT, STUB_FLAGS, planner, read_json, run_process, write

SOURCE = """
import asyncio, time
import rpent_nb as rp

class Quitter(rp.Cerebrum):
    def run(self, *, prompt_bundle, toolkit, output_dir):
        assert not prompt_bundle.history
        toolkit.dispatch("finish", status="failure", summary=__name__)

class Blocker(rp.Planner):
    async def run(self, **_):
        await asyncio.to_thread(time.sleep, 1000)

class Unfinished(rp.Planner): ...
class Stranger: ...
"""


@pytest.fixture(autouse=True)
def _own_modules(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    write("mine.py", SOURCE)
    yield
    for name in ("mine", "other"):
        sys.modules.pop(name, None)


def test_a_planner_by_module_and_by_file(session):
    assert session.run(planner="mine:Quitter").finish_summary == "mine"
    write("some folder/other.py", SOURCE)
    result = session.run(planner="some folder/other.py:Quitter")
    assert (result.finish_summary, result.planner.name) == ("other", "some folder/other.py:Quitter")


def test_a_planner_by_entry_point(session, monkeypatch, tmp_path):
    write("lab-1.dist-info/METADATA", "Name: lab\nVersion: 1")
    write("lab-1.dist-info/entry_points.txt", "[rpent_nb.planners]\nquitter = mine:Quitter")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("rpent_nb.runner.planner.planner_registry", plugins.Registry("planner"))
    assert session.run(planner="quitter").finish_summary == "mine"


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("nowhere:Quitter", "No module named 'nowhere'"),
        ("nowhere.py:Quitter", "No file 'nowhere.py'"),
        ("mine:Quiter", "Did you mean Quitter. Choose from: Quitter, Blocker,"),
        ("mine:Stranger", "no subclass of rpent_nb.Planner"),
        ("mine:Unfinished", "abstract method '?run"),
        ("other:Quitter", "SyntaxError"),
        ("json.py:Quitter", "The module name json is taken"),
        (":", "Can't load the planner ':'"),
        ("mcp", "rpent mcp"),
        (7, "no subclass"),
    ],
)
def test_a_planner_that_wont_load(session, name, message):
    write("other.py", "def")
    write("json.py", SOURCE)
    with pytest.raises(rp.UsageError, match=message):
        session.run(planner=name)


def test_a_run_directory_cannot_name_code_to_import(session):
    result = read_json(session.output_dir / "result.json") | {"robot": "mine.py:Stranger"}
    write("theirs/result.json", json.dumps(result))
    with pytest.raises(rp.UsageError, match="No robot"):
        _ = rp.load("theirs").robot
    assert "mine" not in sys.modules


def test_a_blocked_planner_does_not_keep_the_command_from_ending():
    flags = ["--cerebrum", "mine:Blocker", "--cerebrum-timeout-s", "0.2", "--output-dir", "run"]
    assert run_process(RPENT, *STUB_FLAGS, *flags).returncode == 0
    assert rp.load("run").result.termination_reason == "timeout"


def test_a_persons_message_joins_a_result_until_the_inbox_is_read(session):
    turn, heard = threading.Barrier(2, timeout=60), []

    def body(toolkit):
        for _ in range(2):
            turn.wait(), turn.wait()
            heard.append(toolkit.dispatch("view_env_state").data.get("person_says"))
            heard.append(toolkit.inbox())

    run = session.start(planner=planner(body))
    for text in ("one", " two\n"):
        turn.wait(), run.say(text), turn.wait()
    assert run.wait().intervened
    assert heard == [["one"], [], None, ["two"]]
    assert "person_says" not in session.trace[0].result.data
    for text, message in (("late", "has ended"), (" ", "some text")):
        with pytest.raises(rp.UsageError, match=message):
            run.say(text)
