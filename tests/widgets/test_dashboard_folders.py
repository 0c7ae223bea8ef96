"""The dashboard's terminal names each episode's folder, and only looking at the page makes none."""

import re
import signal
from pathlib import Path

import pytest
from playwright.sync_api import expect

import rpent_nb as rp
from tests import browser
from tests.browser import press
from tests.helpers import RPENT, STUB_FLAGS, wait_until, write

pytestmark = pytest.mark.slow

PLANNER = """import rpent_nb as rp
class Grip(rp.Planner):
    async def run(self, *, prompt_bundle, toolkit, output_dir):
        toolkit.dispatch("set_gripper", gripper=1, steps=1)
        toolkit.dispatch("finish", status="stuck")
"""


def printed():
    return Path("log").read_text()


def test_only_the_episode_that_ran_has_a_folder_and_the_terminal_names_it():
    write("grip.py", PLANNER)
    words = (RPENT, "--dashboard", *STUB_FLAGS, "--planner", "grip.py:Grip")
    with browser.started(*words, log="log") as process, browser.open_page() as page:

        def begin_episode(seed):
            if not page.get_by_label("Seed").is_visible():
                press(page, "Task")
            page.get_by_label("Seed").fill(str(seed))
            press(page, "New episode")
            expect(page.locator(".rp-head")).to_contain_text(f"seed {seed}")
            wait_until(lambda: f"stub_basket task 0 seed {seed}" in printed())

        wait_until(lambda: process.poll() is not None or "Press Run" in printed())
        page.goto(re.search(r"http://127\.0\.0\.1:\S+", printed())[0])
        expect(page.locator(".rp-cameras")).to_have_attribute("data-state", "0 0")
        begin_episode(4)
        assert not Path("runs").exists()

        press(page, "Run")
        wait_until(lambda: "finish(" in printed())
        [folder] = Path("runs").iterdir()
        assert folder.name.endswith("-stub_basket-t0-s4")
        assert re.search(f"seed 4 .*\nSaving in {folder}\n1. set_gripper", printed())

        expect(page.get_by_role("button", name="Run", exact=True)).to_be_enabled()
        begin_episode(5)
        process.send_signal(signal.SIGINT)
        assert process.wait(120) == 0
    assert printed().endswith("Nothing happened in this episode, so it has no folder.\n")
    assert list(Path("runs").iterdir()) == [folder]
    assert len(rp.load(folder).trace) == 2
