"""The command, the dashboard and a notebook's view."""

import re
import signal
import subprocess
import sys

import pytest

import rpent_nb as rp
from rpent_nb.cli import main
from rpent_nb.testing import ToolCall
from rpent_nb.widgets.dashboard.series import view_of_series
from rpent_nb.widgets.panel import panel_of
from tests import browser
from tests.helpers import scripted, write
from tests.robots.robodojo.stand_in import BLOCK, WAIT_S, Client, World, in_background, with_adapter

PLANNER = f"""
import rpent_nb as rp

class Lifter(rp.Planner):
    async def run(self, *, prompt_bundle, toolkit, output_dir):
        toolkit.dispatch("grasp", xyz={BLOCK.tolist()}, lift=0.1, arm="right")
        toolkit.dispatch("finish", status="success")
"""


@pytest.mark.slow
def test_the_command_prints_each_trial_and_ctrl_c_leaves_a_record():
    write("lifter.py", PLANNER)
    words = "serve robodojo --port 0 --planner lifter:Lifter --output-dir out".split()  # noqa: SIM905
    with subprocess.Popen(
        [sys.executable, "-m", "rpent_nb", *words],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as server:
        try:
            with Client(server.stdout.readline().split()[-1]) as client:
                with_adapter(World(), client)
                client.call("get_action", World().get_obs())  # The second trial's first action.
                server.send_signal(signal.SIGINT)
                printed, errors = server.communicate(timeout=WAIT_S)
        finally:
            server.kill()
    assert server.returncode == 130
    assert printed.index("Solved, finish(success).") < printed.index("stack_bowls task 0 seed 1")
    assert printed.endswith("2 trials: 1 solved, 1 with no verdict.\n")
    assert errors.count("No tool can locate anything") == 1
    assert rp.load("out/0002-stack_bowls").result.termination_reason == "stopped"


def test_the_command_writes_the_adapter_and_pauses_only_with_a_page(capsys):
    assert main(["serve", "robodojo", "--write-adapter", "policy/rpent"]) == 0
    assert capsys.readouterr().out == "Wrote policy/rpent/deploy.py\n"
    assert main(["serve", "robodojo", "--port", "0", "--paused"]) == 2
    assert "--paused needs --dashboard" in capsys.readouterr().err


def test_a_notebooks_view_follows_the_trials(serve):
    server = serve(manual=True)
    view = view_of_series(server)
    assert view.model_id in str(server._repr_mimebundle_())
    assert "Waiting for a client" in server._repr_html_()
    in_background(server.url, World(), World())
    first = panel_of(server.next_trial(WAIT_S))
    view._end.click()
    second = server.next_trial(WAIT_S)
    view.refresh()
    assert view.children[-1] is panel_of(second)
    assert first.comm is None
    assert server.results[0].verdict == "not solved, closed"
    view.close()


@pytest.mark.slow
def test_trials_are_stepped_in_the_dashboard_at_one_address(serve, capsys):
    move = ToolCall("move_to", {"xyz": [-0.2, -0.2, 0.95]})
    server = serve(dashboard=True, paused=True, planner=scripted(move))
    worlds = World(), World()
    worlds[1].task_name = "second_task"
    with browser.open_page() as page:
        page.goto(capsys.readouterr().err.split()[-1])
        page.get_by_text("Waiting for a client").wait_for()
        in_background(server.url, *worlds)
        page.get_by_text("No tool can locate anything").wait_for()
        server.next_trial(WAIT_S).latest_run.next(WAIT_S)
        page.get_by_role("button", name="Step", exact=True).click()
        page.get_by_text(re.compile(r"\b[1-9] steps")).first.wait_for()
        page.get_by_role("button", name="End trial").click()
        page.get_by_text("second_task task 0").first.wait_for()
    assert (server.results[0].steps, worlds[1].steps) == (worlds[0].steps, 0)
