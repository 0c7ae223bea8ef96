import io
import sys
import threading
import time

import pytest
from jupyter_client.manager import run_kernel

import rpent_nb as rp
from rpent_nb._util.serial_executor import SerialExecutor
from rpent_nb._util.threads import forbid_waiting, map_on_cores
from rpent_nb.env import loading
from rpent_nb.planners.api import ApiPlanner
from rpent_nb.robots.libero import Libero
from rpent_nb.session.progress import open_for_run
from rpent_nb.testing import StubRobot
from tests.helpers import STUB, wait_until

LINE = "Loading the scene for the first time: meshes, 1 of 2"


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def first_visits(monkeypatch):
    """The stub robot reports progress as it loads."""
    load = StubRobot.load
    monkeypatch.setattr(
        StubRobot, "load", lambda *given: loading.report("meshes, 1 of 2") or load(*given)
    )


@pytest.mark.parametrize(("stream", "shown"), [(Terminal, True), (io.StringIO, False)])
def test_a_terminal_shows_a_line_that_then_goes(stream, shown, first_visits, monkeypatch):
    monkeypatch.setattr(sys, "stderr", stream())
    with rp.Session(**STUB) as session:
        session.reset(seed=1)  # It keeps the scene.
    assert sys.stderr.getvalue() == (f"\r\x1b[K{LINE}\r\x1b[K" if shown else "")


def test_whoever_takes_the_reports_gets_them_alone(first_visits, monkeypatch):
    monkeypatch.setattr(sys, "stderr", Terminal())
    lines = []
    with loading.reported_to(lines.append):
        rp.Session(**STUB).close()
    assert (lines, sys.stderr.getvalue()) == ([LINE], "")


@pytest.mark.slow
def test_a_notebook_shows_a_first_visit_and_keeps_no_trace_of_it(tmp_path):
    task = tmp_path / "new.bddl"
    stock = Libero().task("libero_object", 2).task_file.read_text()
    task.write_text(stock.replace(" 0.27)", f" 0.27{time.time_ns() % 10**9})"))  # No cache has it.
    code = f"import rpent_nb as rp; rp.Session(bddl={str(task)!r}).close()"
    messages = []
    with run_kernel() as client:
        reply = client.execute_interactive(code, timeout=300, output_hook=messages.append)
    assert reply["content"]["status"] == "ok", reply["content"]
    shown = [m["content"]["data"] for m in messages if m["msg_type"].endswith("display_data")]
    assert shown[1] == {"text/plain": "Loading the scene for the first time: reading the task"}
    assert "meshes and textures, " in shown[2]["text/plain"]
    assert shown[0] == shown[-1] == {}


def test_a_planners_sdk_is_imported_while_the_scene_loads(monkeypatch):
    both, load = threading.Barrier(2, timeout=60), StubRobot.load
    monkeypatch.setattr(ApiPlanner, "warm_up", lambda _: both.wait())
    monkeypatch.setattr(StubRobot, "load", lambda *given: (both.wait(), load(*given))[1])
    keywords = {"model": "openai:scripted", "base_url": "http://127.0.0.1:9", "api_key": "unused"}
    with open_for_run(STUB | keywords) as session:
        assert session.instruction
    assert not both.broken


def test_work_on_several_cores_keeps_its_order_and_its_first_error():
    assert map_on_cores(lambda number: -number, range(50)) == [-number for number in range(50)]
    assert map_on_cores(abs, []) == []
    with pytest.raises(ZeroDivisionError):
        map_on_cores(lambda number: 1 / number, range(-5, 5))


def test_the_garbage_collector_can_close_a_session_from_the_thread_that_draws_for_it():
    session, drawing = rp.Session(**STUB), SerialExecutor("drawing")
    drawing.call(forbid_waiting)
    session._sim_thread.run(lambda _: drawing.submit(session._close).result(timeout=60))
    wait_until(lambda: session._sim_thread.closed)
    drawing.close(lambda: None)
