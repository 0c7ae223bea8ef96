"""Benchmark the panel in real JupyterLab and Chromium.

It measures the delay after a click, the frame rate while scrubbing, how much watching slows the
robot, the cost of a long trace, and the kernel's memory.

    python -m benchmarks.panel
"""

import json
import multiprocessing
import re
import statistics
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from playwright.sync_api import expect

from benchmarks import frames, startup
from rpent_nb.robots.libero import reference_env
from tests import browser

CELLS = {
    name.strip(): source.strip()
    for name, source in re.findall(
        r"^# %% (.+)\n((?:(?!# %%).*\n)+)",
        Path(__file__).with_name("panel_cells.py").read_text(),
        re.MULTILINE,
    )
}
PROBES = Path(__file__).with_name("panel_probes.js").read_text()
CLICKS = 20


def run(page: Any, name: str) -> Any:
    """Run a cell of `panel_cells.py`, and return it."""
    return browser.run_cell(page, list(CELLS).index(name))


def printed(page: Any, name: str) -> Any:
    """Run a cell, and read the JSON that it prints."""
    output = run(page, name).locator(".jp-OutputArea-output pre").last
    return json.loads(output.inner_text())


def settle(page: Any, panel: Any) -> None:
    """Bring the panel into sight, and let its thumbnails arrive."""
    panel.evaluate("panel => panel.scrollIntoView()")
    expect(panel.locator(".rp-cameras")).to_have_attribute("data-frame", re.compile(r"\d"))
    page.wait_for_timeout(3000)


def report_clicks(page: Any, panel: Any, label: str, targets: list[Any], stock_s: float) -> None:
    """Print the time from clicking each target to the first frame that shows another state."""
    waits = []
    for target in targets:
        expect(target).to_be_enabled()
        page.wait_for_timeout(700)
        waits.append(
            target.evaluate("(target, p) => clickToFrame(p, target)", panel.element_handle())
        )
    median = statistics.median(waits)
    print(
        f"  {label:10} median {median:3.0f} ms, worst {max(waits):3.0f} ms; "
        f"{median / 1e3 / stock_s:.2f} of a stock frame"
    )


def stock_frame_s() -> float:
    """Return the seconds that stock LIBERO takes to draw two cameras at 224 px."""
    env = reference_env.start(startup.SUITE, startup.TASK, seed=0, camera_size=224)
    taken = statistics.median(frames.stock_frame(env, 224)[0] for _ in range(9))
    env.close()
    return taken


def report_responsiveness(page: Any, panel: Any, stock_s: float) -> None:
    """Print the speed of clicks and scrubbing, relative to LIBERO's renderer on two cameras."""
    print(f"A stock frame, of two cameras at 224 px, takes {stock_s * 1e3:.0f} ms.")
    settle(page, panel)
    print("From a click to the first new frame:")
    step = panel.get_by_role("button", name="Step", exact=True)
    report_clicks(page, panel, "Step", [step] * CLICKS, stock_s)
    browser.press(panel, "Jog")
    jogs = [panel.get_by_role("button", name=name, exact=True) for name in ("+z", "+y")]
    report_clicks(page, panel, "Jog", jogs * (CLICKS // 2), stock_s)
    browser.press(panel, "Stop")
    run(page, "forget")
    settle(page, panel)
    cards = [panel.locator(f'[data-n="{2 * CLICKS - n}"] .rp-code') for n in range(1, CLICKS + 1)]
    report_clicks(page, panel, "A card", cards, stock_s)
    rates = []
    for _ in range(3):
        run(page, "forget")
        settle(page, panel)
        rates.append(panel.evaluate("panel => scrub(panel, 4000)"))
    median = statistics.median(rates)
    print(
        f"Scrubbing states that were never drawn: {median:.1f} frames a second "
        f"({min(rates):.1f} to {max(rates):.1f}), {median * stock_s:.1f} times stock quality's most"
    )
    browser.press(panel, "Live")


def main() -> None:
    """Print every figure."""
    _, stock_mb = startup.measure("stock")  # First, since a child's peak counts its parent's.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as other:
        stock_s = other.submit(stock_frame_s).result()
    with (
        tempfile.TemporaryDirectory() as folder,
        browser.lab(folder, CELLS.values()) as url,
        browser.open_page(viewport={"width": 1366, "height": 768}) as page,
    ):
        page.add_init_script(PROBES)
        page.set_default_timeout(600_000)
        expect.set_options(timeout=600_000)
        browser.open_notebook(page, url)
        panel = run(page, "open").locator(".rp-panel")
        settle(page, panel)
        report_responsiveness(page, panel, stock_s)
        ours_mb = startup.megabytes(printed(page, "memory"))
        print(
            f"The kernel's peak memory is {ours_mb:.0f} MB, and stock LIBERO's {stock_mb:.0f} MB: "
            f"{ours_mb / stock_mb:.2f}"
        )

        browser.run_cell(page, list(CELLS).index("watch"), wait=False)
        panel.evaluate("panel => panel.scrollIntoView()")
        before = int(panel.locator(".rp-cameras").get_attribute("data-frame"))
        while not (report := Path(folder, "watch.json")).exists():
            page.wait_for_timeout(500)
        shown = int(panel.locator(".rp-cameras").get_attribute("data-frame")) - before
        ratio, seconds = json.loads(report.read_text())
        print(
            f"A moving call takes {ratio:.2f} times as long when watched, at about "
            f"{shown / seconds:.0f} frames a second from a blocked kernel."
        )

        panels = run(page, "grow").locator(".rp-panel")
        for index in range(2):
            settle(page, panels.nth(index))
        costs = printed(page, "add")
        print("Adding a planner's call, with its panel on the page:")
        for name, (short, long) in costs.items():
            print(f"  {name:26} at 10: {short:7.2f}, at 1,000: {long:7.2f}; {long / short:.2f}")
        run(page, "show")
        page.keyboard.press("Control+s")
        expect(page.locator(".lm-TabBar-tab.jp-mod-dirty")).to_have_count(0)
        size = Path(folder, "a.ipynb").stat().st_size
        print(f"The saved notebook, with four panels and the long trace: {size / 1e6:.2f} MB")


if __name__ == "__main__":
    main()
