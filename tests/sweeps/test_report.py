"""What a report says beyond its rates, where it may be written, and how it fits a phone."""

import json
import re
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect

import rpent_nb as rp
from rpent_nb.cli import main
from rpent_nb.sweeps.store import Store
from rpent_nb.testing import Reply, ScriptedServer
from tests import browser
from tests.helpers import STUB, read_json, write

LONG_NAME = "b" * 64
PHONE = {"width": 375, "height": 667}
IDLE = """import rpent_nb as rp
class Idle(rp.Planner):
    async def run(self, *, prompt_bundle, toolkit, output_dir):
        toolkit.dispatch("finish", status="stuck")
"""
RETRY = {"message": 2, "problem": "rate limited (429) <b>", "attempt": 2, "total_wait_s": 3.0}
OVERFLOWING = """() => [document.documentElement, ...document.querySelectorAll(".rpent-scroll")]
    .filter(box => box.scrollWidth > box.clientWidth).map(box => box.innerText.slice(0, 80))"""


def edit(directory, **changes):
    path = directory / "result.json"
    path.write_text(json.dumps(read_json(path) | changes))


@pytest.fixture
def eventful(made):
    """A sweep that ran over two days, with a retried episode and a retried request."""
    sweep = made(a="SFEP", **{LONG_NAME: "FSS-"})
    store, (first, second, *others) = Store(sweep.output_dir), sweep.records
    for record in (first, second, *others[:-1]):
        (record.directory / "run.log").write_text("2026-03-01T23:30:00.000-02:00 end: finish\n")
    (first.directory / "run.log").write_text("2026-02-28T09:05:00.000+00:00 end: finish\n")
    attempt = shutil.copytree(first.directory, store.new_attempt(first.entry))
    edit(attempt, termination_reason="error", error_kind="provider", planner_error=made.markup)
    store.set_aside(attempt)
    [run] = read_json(second.directory / "result.json")["runs"]
    edit(second.directory, runs=[run | {"retries": [RETRY]}], instruction=made.markup + "x" * 99)
    return rp.load_sweep(sweep.output_dir)


@pytest.fixture
def rollouts(session):
    session.robo.set_gripper(1, steps=1)
    write("idle.py", IDLE)
    options = {"planner": "idle.py:Idle", "config": {"a": {}, LONG_NAME: {}}, "no_images": True}
    return rp.load(session.output_dir).rollouts(at=0, repeats=1, workers=1, quiet=True, **options)


def cells(page, heading):
    return re.findall(f'<td data-label="{heading}">(.*?)</td>', page, re.DOTALL)


def test_the_report_has_the_dates_the_instructions_and_the_retries(eventful, session):
    page = eventful.report().read_text()
    assert re.search(r"Run from 2026-02-28 09:05 to 2026-03-02 01:30 UTC. Report written 2", page)
    assert cells(page, "Instruction")[-1].startswith(f"{session.instruction} / =HYPERLINK")
    assert f'task 0 <span class="rpent-note">{session.instruction}' in page

    assert list(eventful.summary("config").retries) == [1, 0]
    assert cells(page, "Retries")[:2] == ["1", "0"]
    assert "1 attempt at 1 episode did not count" in page
    assert cells(page, "Why they did not count")[0].startswith("provider error: =HYPERLINK")
    assert cells(page, "Problem") == ["rate limited (429) &lt;b&gt;"]
    assert (cells(page, "Requests sent again"), cells(page, "Waited")) == (["1"], ["3 s"])
    assert "<img src=x" not in page


def test_a_run_with_no_log_is_dated_by_its_result(made):
    sweep = made(a="S")
    (sweep.records[0].directory / "run.log").unlink()
    page = sweep.report().read_text()
    assert re.search(r"Run \d{4}-\d\d-\d\d \d\d:\d\d UTC", page)
    assert "No episode was run again." in page


def test_a_comparison_names_its_sides_in_words(made, capsys):
    sweep = made(old="SFFF", new="FSSS")
    assert main(["report", "made"]) == 0
    printed, page = capsys.readouterr().out, (sweep.output_dir / "report.html").read_text()
    assert re.search(r"Configuration +Baseline +Suite +Episodes +Wins +Losses +Change in", printed)
    headings = ("Baseline", "Wins", "Losses", "Change in success")
    assert [cells(page, heading) for heading in headings] == [["old"], ["3"], ["1"], ["+50.0%"]]
    assert not [heading for heading in re.findall("<th>(.*?)</th>", page) if len(heading) < 3]


def test_whatever_writes_to_a_path_makes_its_folder(made, session):
    sweep, run = made(a="S"), str(session.output_dir)
    assert main(["report", "made", "--out", "a/b/page.html"]) == 0
    assert main(["report", "made", "--out", "c/"]) == 0
    assert sweep.report("a") == Path("a/report.html").absolute()
    sweep.to_csv("d/e/table.csv")
    assert main(["export", run, "f/g/episode.py"]) == 0
    assert main(["video", run, "--out", "h/i/episode.mp4"]) == 0
    with ScriptedServer([Reply("```python\ndef run(robo): pass\n```")]) as server:
        rp.generate(**STUB, **server.options(), out="j/k/policy.py")
    written = ["a/b/page.html", "c/report.html", "d/e/table.csv", "f/g/episode.py"]
    assert all(Path(name).stat().st_size for name in (*written, "h/i/episode.mp4", "j/k/policy.py"))


@pytest.mark.slow
def test_both_reports_fit_a_phone(eventful, rollouts, session):
    with browser.open_page(viewport=PHONE) as page:
        page.goto(rollouts.report().as_uri())
        for words in ("Report written", session.instruction, "No episode was run again."):
            expect(page.locator("body")).to_contain_text(words)
        expect(page.locator('[data-label="Change in success"]')).to_have_text("+0%")
        assert page.evaluate(OVERFLOWING) == []

        page.goto(eventful.report().as_uri())
        page.locator("details summary").first.click()
        assert page.evaluate(OVERFLOWING) == []
        plot = page.get_by_role("img", name="Success by suite")
        assert plot.evaluate("image => image.naturalWidth") < 1.1 * PHONE["width"]
        error = page.locator('[data-label="Outcome"]').filter(has_text="provider error")
        expect(error).to_be_visible()
        page.get_by_role("radio").last.check()  # A cause, which no error has.
        expect(error).to_be_hidden()
        assert not page.problems
