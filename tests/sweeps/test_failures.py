"""Why a sweep's episodes failed: its tables, its report, and the way from the grid to a call."""

import json
import re
import shutil
from pathlib import Path

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from playwright.sync_api import expect

import rpent_nb as rp
from rpent_nb.cli import main
from rpent_nb.diagnosis import stored
from rpent_nb.env.scene_pool import scene_pool
from rpent_nb.sweeps.analysis.calls import read_calls, read_tool_errors
from rpent_nb.testing import Reply, StubRobot, ToolCall, call
from rpent_nb.widgets import Grid
from tests import browser
from tests.env.plugins import files_under
from tests.helpers import FINISH, read_json, run
from tests.sweeps.failing import MARKUP, run_sweep

NEW_COLUMNS = ["cause", "false_claim", "goal_fraction", "tool_errors", "failing_call", "diagnosis"]
WRONG_OBJECT = 5  # The place in the records of the episode in which the milk is taken, at call 4.


def values(column):
    return [None if pd.isna(value) else value for value in column]


@pytest.fixture(scope="session")
def swept(tmp_path_factory):
    return run_sweep(tmp_path_factory.mktemp("failing") / "sweep").output_dir


@pytest.fixture
def sweep(swept):
    return rp.load_sweep(shutil.copytree(swept, "sweep"))


@pytest.fixture
def undiagnosed(sweep):
    for name in (stored.DIAGNOSIS, stored.PICTURE):
        for path in sweep.output_dir.rglob(name):
            path.unlink()
    return sweep


@pytest.fixture
def loads(monkeypatch):
    """The index of the task of each scene that is loaded."""
    tasks, load = [], StubRobot.load
    scene_pool.close()
    monkeypatch.setattr(
        StubRobot, "load", lambda self, task: tasks.append(task.index) or load(self, task)
    )
    return tasks


def test_the_tables_and_the_report_need_no_scene(sweep, loads):
    frame = sweep.to_dataframe()
    assert list(frame.columns[-7:]) == ["damage", *NEW_COLUMNS]
    assert values(frame.cause) == [
        *[None] * 3,
        "no_motion",
        None,
        "wrong_object",
        "no_motion",
        None,
    ]
    assert list(frame.index[frame.false_claim]) == [5, 6]
    assert list(frame.goal_fraction) == [1, 1, 1, 0, 1, 0, 0, 1]
    assert list(frame.tool_errors) == [0, 0, 0, 0, 0, 0, 4, 0]
    assert (frame.failing_call[WRONG_OBJECT], "milk_1" in frame.diagnosis[WRONG_OBJECT]) == (
        4,
        True,
    )
    assert values(pd.read_csv("sweep/results.csv").cause) == values(frame.cause)

    careful, sloppy = sweep.failures().itertuples()
    assert (careful.failed, careful.no_motion, careful.claims, careful.false_claims) == (1, 1, 3, 0)
    assert (sloppy.failed, sloppy.no_motion, sloppy.wrong_object, sloppy.dropped) == (2, 1, 1, 0)
    assert (sloppy.claims, sloppy.false_claim_rate, sloppy.tool_errors) == (4, 0.5, 4)
    assert list(sweep.failures("task").wrong_object) == [0, 0, 0, 0, 0, 1, 0, 0]
    errors = sweep.tool_errors()[["tool", "calls", "episodes"]].values.tolist()
    assert errors == [["move_to", 2, 1], ["grasp", 1, 1], [MARKUP, 1, 1]]

    for page in (sweep._repr_html_(), sweep.report().read_text()):
        assert "2/4 (50.0%)" in page
        assert page.count('class="rpent-example"') == 3 <= page.count("data:image/jpeg")
        assert "No tool &#39;grasp&#39;" in page
        assert not re.search(r"<script|<img src=x", page)
    assert loads == []


def test_calls_lists_every_call(sweep):
    calls = sweep.calls()
    assert len(calls) == sum(len(rp.load(record.directory).trace) for record in sweep.records)
    bad = calls[(calls.config == "sloppy") & (calls.task == 2)]
    assert list(bad.n) == [1, 2, 3, 4, 5, 6]
    assert list(bad.tool_error) == list(bad.error.notna()) == [False, *[True] * 4, False]
    [blamed] = calls[calls.went_wrong & (calls.task == 1)].itertuples()
    assert (blamed.config, blamed.n, blamed.tool) == ("sloppy", 4, "set_gripper")

    trace = sweep.records[6].directory / "trace.jsonl"
    trace.write_text("?" + trace.read_text()[1:])
    again = rp.load_sweep("sweep")
    with pytest.warns(UserWarning, match="The calls of 1 episode are left out.*line 1"):
        assert len(again.calls()) == len(calls) - len(bad)
    assert values(again.to_dataframe().tool_errors)[6] is None
    assert values(again.disagreements("careful", "sloppy").first_difference) == [2, None, 1]


def test_an_empty_table_keeps_its_columns(made):
    sweep = made(a="--", b="--")
    assert (len(sweep.calls()), list(sweep.calls().columns[:2])) == (0, ["config", "suite"])
    assert list(sweep.tool_errors().message) == list(sweep.disagreements("a", "b").cause_a) == []
    assert list(sweep.failures().failed) == [0, 0]


def test_only_a_failed_episode_has_a_cause(sweep):
    def amend(index, **changes):
        path = sweep.records[index].directory / "result.json"
        path.write_text(json.dumps(read_json(path) | changes))

    amend(3, environment_success=None, finish_status="success")
    amend(5, termination_reason="error", error_kind="provider")
    (sweep.records[6].directory / "states.bin").unlink()
    with pytest.warns(UserWarning, match="1 damaged"):
        sweep = rp.load_sweep("sweep")
    frame = sweep.to_dataframe().iloc[[3, 5, 6]]
    assert list(frame.outcome) == ["unknown", "error", "damaged"]
    assert values(frame.cause) == values(frame.goal_fraction) == [None] * 3
    assert (frame.false_claim.any(), values(frame.tool_errors)) == (False, [0, 0, None])
    assert sweep.failures()[["failed", "claims"]].values.tolist() == [[0, 3], [0, 2]]
    assert list(sweep.disagreements("careful", "sloppy").outcome_b) == ["error"]


def test_missing_diagnoses_are_worked_out_in_memory(undiagnosed, swept, loads):
    before, frame = files_under(undiagnosed.output_dir), undiagnosed.to_dataframe()
    assert (frame.cause.isna().all(), frame.false_claim.sum(), frame.tool_errors.sum()) == (1, 2, 4)
    assert "saved without a diagnosis" in undiagnosed._repr_html_()
    assert loads == []

    assert undiagnosed.report("report.html").read_text().count("data:image/jpeg") >= 3
    assert_frame_equal(undiagnosed.failures(), rp.load_sweep(swept).failures())
    assert_frame_equal(undiagnosed.diagnose().to_dataframe(), rp.load_sweep(swept).to_dataframe())
    assert (loads, files_under(undiagnosed.output_dir)) == ([1, 2, 3], before)


def test_long_texts_are_cut_to_their_share_of_a_report(sweep, monkeypatch):
    monkeypatch.setattr("rpent_nb.widgets.html.sweep_context._ALL_TOOLTIPS_BYTES", 8 * 300)
    monkeypatch.setattr("rpent_nb.widgets.sweep.report._COLUMN_BYTES", 3 * 200)
    before, long = sweep.report().stat().st_size, '"<&\N{ROBOT FACE}' * 10_000
    for record in sweep.records:
        path = record.directory / "result.json"
        path.write_text(json.dumps(read_json(path) | {"instruction": long, "finish_summary": long}))
        diagnosis = stored.read(record.directory)
        stored.write(record.directory, diagnosis.model_copy(update={"summary": long}))
    report = rp.load_sweep("sweep").report()
    assert 0 < report.stat().st_size - before < 5000
    assert 'title="sloppy: stub_basket task 1 seed 0\nwrong_object: &#34;&lt;' in report.read_text()


def test_a_scene_that_does_not_load_breaks_nothing(made, monkeypatch):
    def fail(self, task):
        tries.append(task)
        raise RuntimeError("no <assets>")

    tries, sweep = [], made(a="FFFFF", b="SSSSS")
    for record in sweep.records:  # So that they are of a task which no session has loaded.
        path = record.directory / "result.json"
        path.write_text(json.dumps(read_json(path) | {"task": 1}))
    scene_pool.close()
    monkeypatch.setattr(StubRobot, "load", fail)
    with pytest.warns(UserWarning, match="5 failed episodes could not be diagnosed.*no <assets>"):
        page = sweep.report().read_text()
    assert "5 could not be diagnosed. RuntimeError: no &lt;assets&gt;" in page
    assert (list(sweep.failures().undiagnosed), len(tries)) == ([5, 0], 3)
    pair = sweep.side_by_side("stub_basket", 0, 0, "a", "b")._repr_html_()
    assert ("No pictures: RuntimeError" in pair, "No call differs" in pair) == (True, True)


def test_a_miss_is_no_tool_error_and_a_cells_error_counts_once(session):
    cells = ["robo.move_to([1])", "robo.teleport()", "robo.grasp([0.3, 0.3, 0.05])"]
    script = [*(call("python", code=code) for code in cells), FINISH]
    result, _ = run(session, script, policy_mode="code", no_images=True)
    assert [(c.n, c.tool) for c in read_tool_errors(result)] == [(2, "move_to"), (3, "python")]
    assert session.trace[0].result.error
    assert session.trace[4].result.data["ok"] is False


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["openai", "claude_code", "codex"])
def test_every_kind_of_bad_call_is_a_tool_error(session, backend):
    script = [call("grasp"), call("move_to", xyz="up"), call("teleport"), FINISH]
    expected = ["grasp", "move_to", "teleport"]
    if backend != "claude_code":  # Anthropic's protocol can't carry arguments that are not JSON.
        script.insert(3, Reply(calls=[ToolCall("release", '{"steps": [')]))
        expected.append("release")
    model = "sonnet" if backend == "claude_code" else "gpt-5.5"
    result, _ = run(session, script, backend, model, disabled_tools=["grasp"], no_images=True)
    assert [one.tool for one in read_tool_errors(result)] == expected
    assert [one.n for one in read_calls(result) if one.n] == [*range(1, len(session.trace) + 1)]


def test_disagreements_and_two_episodes_side_by_side(sweep, capsys):
    table = sweep.disagreements("sloppy", "careful")
    total = sweep.compare("sloppy", "careful").iloc[-1]
    assert (len(table), list(table.task)) == (total.only_a + total.only_b, [1, 2, 3])
    assert values(table.cause_a) == ["wrong_object", "no_motion", None]
    assert list(table.outcome_b) == ["solved", "solved", "failed"]
    assert list(table.first_difference) == [2, 2, 1]
    assert (table.call_a[1], table.call_b[2]) == ("grasp()", "finish(status='stuck')")
    assert main(["report", "sweep"]) == 0
    printed = capsys.readouterr().out
    assert "only sloppy: task 3 seed 0; only careful: task 1 seed 0, task 2 seed 0" in printed

    pair = sweep.side_by_side("stub_basket", 1, 0, "sloppy", "careful")
    assert (pair.shared, pair.one.name, pair.other.success) == (1, "sloppy", True)
    assert (pair.to_dataframe().index[0], "wrong_object: " in repr(pair)) == (2, True)
    page = pair._repr_html_()
    assert re.findall(r'data-n="(\d+)"', page) == [str(n) for n in range(2, 10)]
    assert page.count("data:image/jpeg") == 2 * (2 + 7)
    assert "<img src=x" not in sweep.side_by_side("stub_basket", 2, 0, *sweep.configs)._repr_html_()
    assert sweep.side_by_side("stub_basket", 0, 0, *sweep.configs).pairs == []


def test_the_same_call_differs_if_it_went_otherwise(sweep):
    trace = sweep.records[4].directory / "trace.jsonl"
    lines = [json.loads(line) for line in trace.read_text().splitlines()]
    lines[3]["result"] = {"error": "No tool 'set_gripper'."}
    trace.write_text("".join(f"{json.dumps(line)}\n" for line in lines))
    assert sweep.side_by_side("stub_basket", 0, 0, "careful", "sloppy").shared == 3


def test_the_grid_in_code(undiagnosed):
    grid = Grid(undiagnosed)
    grid.filter("undiagnosed")
    grid.show("stub_basket", 1, 0, "sloppy")
    assert (grid.panel._view_model.wanted.n, grid.cause) == (4, "undiagnosed")
    grid.diagnose()
    assert (grid.cause, "saved without" in grid._cells.html) == (None, False)
    grid.show("stub_basket", 1, 0, "sloppy", call=2)
    for wrong, message in [
        (lambda: grid.show("stub_basket", 1, 0, "sloppy", call=99), "No call 99: choose from 1-9"),
        (lambda: grid.filter("dropped"), "'dropped'. Choose from: no_motion, wrong_object, false"),
        (lambda: grid.show_side_by_side("stub_basket", 1, 0, "sloppy", "z"), "configuration 'z'"),
        (lambda: undiagnosed.disagreements("z", "sloppy"), "No configuration 'z'"),
        (lambda: undiagnosed.failures("seed"), "Choose from: config, suite, task"),
    ]:
        with pytest.raises(rp.UsageError, match=message):
            wrong()
    panel = grid.panel
    assert panel._view_model.wanted.n == 2
    grid.show_side_by_side("stub_basket", 1, 0, "sloppy", "careful")
    assert (grid.panel, panel.comm, grid.comparison.shared) == (None, None, 1)
    grid.close()


def assert_filters(place):
    """Filter by one cause, and return the only cell that is left."""
    rows = place.locator(".rpent-grid tr:visible")
    expect(rows).to_have_count(5)
    place.get_by_role("radio", name="wrong_object").check()
    expect(rows).to_have_count(2)
    expect(place.locator('[data-index="1"]')).to_have_css("opacity", "0.15")
    cell = place.locator(f'[data-index="{WRONG_OBJECT}"]')
    expect(cell).to_have_css("opacity", "1")
    return cell


@pytest.mark.slow
def test_from_the_grid_to_the_failing_call_in_a_browser(sweep, tmp_path):
    report = sweep.report(tmp_path / "report.html")
    diagnosis = stored.read(sweep.records[WRONG_OBJECT].directory)
    (sweep.records[3].directory / stored.DIAGNOSIS).unlink()
    cells = ["import rpent_nb as rp\nrp.load_sweep('sweep')"]
    with browser.lab(tmp_path, cells) as url, browser.open_page() as page:
        browser.open_notebook(page, url)
        grid = browser.run_cell(page, 0)
        assert_filters(grid).click()
        chosen = grid.locator(".rp-card.rp-chosen")
        expect(chosen).to_have_attribute("data-n", "4")
        expect(chosen).to_be_in_viewport()
        expect(grid.locator(".rpent-grid")).to_be_hidden()
        state = f"{diagnosis.state} {diagnosis.state}"
        expect(grid.locator(".rp-cameras")).to_have_attribute("data-state", state)

        browser.press(grid, "Back to the grid")
        browser.press(grid, "Diagnose")
        expect(grid.locator(".rpent-example")).to_have_count(3)
        expect(grid.get_by_role("radio", name="wrong_object")).to_be_checked()
        grid.locator('[data-example="6"]').click()
        expect(grid.locator(".rp-head")).to_contain_text("task 2 seed 0")
        browser.press(grid, "Back to the grid")
        grid.locator("[data-pair]").first.click()
        expect(grid.locator('.rpent-pair[data-n="4"] .rpent-went-wrong img')).to_be_visible()
        expect(grid.locator(".rp-panel")).to_have_count(0)
        assert (page.problems, page.evaluate("window.hacked")) == ([], None)

        page = page.context.browser.new_page(java_script_enabled=False)
        page.goto(Path(report).as_uri())
        assert_filters(page)
        expect(page.locator("form .rpent-prose tr[data-is]:visible")).to_contain_text(["milk_1"])
        page.locator("summary.rpent-disagreement").first.click()
        expect(page.locator("details[open] img")).to_be_visible()
