"""The panel in JupyterLab, Notebook 7 and Voilà, with kernels that restart, crash and shut down."""

import os
import re
import signal
from pathlib import Path

import pytest
from playwright.sync_api import expect

import rpent_nb as rp
from tests import browser
from tests.browser import press, run_cell
from tests.helpers import wait_until

pytestmark = pytest.mark.slow

OPENING = """import os, pathlib, rpent_nb as rp
pathlib.Path("pid").write_text(str(os.getpid()))
s = rp.Session(robot="stub", suite="stub_basket", task=0, seed=3, planner="oracle")
s"""
PARTS = """import ipywidgets, rpent_nb.widgets as parts
ipywidgets.HBox([parts.Cameras(s), parts.Controls(s)])"""
BROKEN_LINKS = """() => [...document.querySelectorAll(".jupyter-widgets-disconnected")]
    .filter((element) => getComputedStyle(element, "::before").display !== "none").length"""
OURS = re.compile("blob:|anywidget|jupyter-widgets")  # These front ends have errors of their own.
SOLVED = re.compile(r"^solved, finish\(success\), privileged")


def seen(place, selector):
    return place.locator(f"{selector}:visible")


def folder_of(panel):
    expect(panel.locator(".rp-folder")).to_contain_text("Saved in")
    return panel.locator(".rp-folder").inner_text().strip().removeprefix("Saved in ")


def test_work_outlives_the_kernel_in_jupyterlab(tmp_path):
    with (
        browser.lab(tmp_path, [OPENING, PARTS, "s.reset(seed=4)"]) as url,
        browser.open_page() as page,
    ):
        browser.open_notebook(page, url)
        cell = run_cell(page, 0)
        expect(cell.locator(".rp-folder")).to_have_text("Nothing to save yet")
        box = run_cell(page, 1)
        box.locator(".rp-tiles").scroll_into_view_if_needed()
        expect(box.locator(".rp-cameras")).to_have_attribute("data-fine", "true")
        assert not Path("runs").exists()

        # All that matters happens after a reload, when the kernel can't update an output itself.
        browser.save(page, "model_id")
        browser.reload(page, url)
        run_cell(page, 2, source="s.reset(seed=4);")
        press(cell, "Run")
        expect(cell.locator(".rp-verdict")).to_have_text(SOLVED)
        expect(seen(page, ".rpent-stand-in")).to_have_count(0)
        folder = folder_of(cell)
        steps = rp.load(folder).result.steps
        expect(cell.locator(".rp-cameras")).to_have_attribute("data-state", f"{steps} {steps}")
        expect(cell.locator(".rp-tile canvas").first).to_have_attribute("data-marks", "")
        last_picture = browser.picture(cell)
        expect(cell.locator(".rpent-stand-in .rpent-badge")).to_have_text(SOLVED)
        expect(box.locator(".rpent-stand-in")).to_contain_text(folder)

        browser.kernel_menu(page, "Restart Kernel…", "Restart")
        expect(seen(cell, ".rp-gone")).to_contain_text(f"lost its kernel. Saved in {folder}.")
        expect(seen(cell, ".rp-verdict")).to_have_text(SOLVED)
        expect(seen(cell, ":is(.rp-controls, .rpent-stand-in)")).to_have_count(0)
        expect(seen(box, ".rpent-gone")).to_contain_text(folder)
        assert browser.picture(cell) == last_picture
        assert page.evaluate(BROKEN_LINKS) == 0
        assert not page.problems

        browser.save(page, folder)
        browser.open_notebook(page, url)
        expect(seen(cell, ".rpent-stopped")).to_be_visible()
        expect(seen(cell, ".rpent-badge")).to_have_text(SOLVED)
        expect(seen(cell, ".rpent-stand-in img")).to_have_count(2)
        expect(seen(box, ".rpent-stopped")).to_be_visible()
        assert "model not found" not in page.locator(".jp-Notebook").inner_text()

        reopened = run_cell(page, 2, source=seen(cell, ".rpent-reopen").inner_text())
        expect(reopened.locator(".rp-byline")).to_contain_text(f"seed 4 · oracle · {steps} steps")
        expect(reopened.get_by_role("button", name="Run", exact=True)).to_be_enabled()
        browser.kernel_menu(page, "Shut Down Kernel")
        expect(seen(reopened, ".rp-gone")).to_contain_text("lost its kernel")


def test_the_panel_works_in_notebook_7_and_in_voila(tmp_path):
    with browser.lab(tmp_path, [OPENING]) as url, browser.open_page() as page:
        browser.open_notebook(page, url.replace("/lab/tree/", "/notebooks/"))
        panel = run_cell(page, 0).locator(".rp-panel")
        folder = step_once(panel)
        os.kill(int(Path("pid").read_text()), signal.SIGKILL)
        expect(seen(panel, ".rp-gone")).to_contain_text(f"lost its kernel. Saved in {folder}.")
        expect(panel.get_by_text("paused before call")).to_be_hidden()
        assert len(rp.load(folder).trace) == 1

        page.goto(url.replace("/lab/tree/", "/voila/render/"))
        folder = step_once(panel := page.locator(".rp-panel"))
        press(panel, "Resume")
        expect(panel.locator(".rp-verdict")).to_have_text(SOLVED)
        wait_until(lambda: rp.load(folder).result.environment_success)
        assert not [problem for problem in page.problems if OURS.search(problem)]


def step_once(panel):
    """Make the planner's first call, and return the run's folder."""
    expect(panel.locator(".rp-cameras")).to_have_attribute("data-fine", "true")
    press(panel, "Start paused")
    press(panel, "Step")
    expect(panel.locator(".rp-activity")).to_have_text("paused before call 2")
    panel.locator(".rp-trace").scroll_into_view_if_needed()
    expect(panel.locator('[data-n="1"]')).to_be_visible()
    return folder_of(panel)
