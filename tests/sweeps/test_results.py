import csv
import math
import re
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from scipy.stats import binomtest

import rpent_nb as rp
from rpent_nb.cli import main
from rpent_nb.sweeps import statistics
from rpent_nb.sweeps.store import Store
from rpent_nb.widgets import Grid, plot_cost, plot_success
from tests.helpers import write

counts = st.integers(0, 400)


@given(counts, counts)
def test_the_interval_and_the_test_are_scipys(a, b):
    if a + b:
        theirs = binomtest(a, a + b)
        assert statistics.wilson(a, a + b) == pytest.approx(theirs.proportion_ci(method="wilson"))
        assert statistics.mcnemar(a, b) == pytest.approx(theirs.pvalue)


@given(counts, counts, counts, st.integers(1, 400))
def test_a_paired_interval_holds_the_difference_and_turns_with_it(both, a, b, neither):
    low, high = statistics.paired_interval(both, a, b, neither)
    assert -1 <= low <= (a - b) / (both + a + b + neither) <= high <= 1
    assert statistics.paired_interval(both, b, a, neither) == pytest.approx((-high, -low))


def test_paired_intervals_cover_the_truth():
    chances, n, covered = (0.5, 0.2, 0.05, 0.25), 30, 0
    for both in range(n + 1):
        for a in range(n + 1 - both):
            for b in range(n + 1 - both - a):
                cells = (both, a, b, n - both - a - b)
                low, high = statistics.paired_interval(*cells)
                ways = math.factorial(n) / math.prod(map(math.factorial, cells))
                covered += (low <= 0.15 <= high) * ways * math.prod(map(pow, chances, cells))
    assert 0.94 < covered < 0.97


def test_every_table_shows_the_marks_and_leaves_unknown_verdicts_out_of_rates(made, capsys):
    sweep = made(a="AGWU", b="SSSS")
    row = sweep.summary("config").iloc[0]
    assert (row.episodes, row.solved, row.failed, row.unknown, row.not_run) == (3, 2, 1, 1, 0)
    assert (row.assisted, row.solved_at_start, row.privileged_plan) == (1, 1, 1)
    assert (sweep.complete, sweep.compare("a", "b").pairs.iloc[-1]) == (True, 3)
    assert sweep.to_dataframe().outcome[3] == "unknown"
    assert main(["report", str(sweep.output_dir)]) == 0
    legend = plot_success(sweep, ax=Figure().add_subplot()).get_legend().texts[0].get_text()
    texts = [capsys.readouterr().out, repr(sweep), sweep._repr_html_(), sweep.report().read_text()]
    for text in (*texts, legend, rp.runs(sweep.output_dir)[0].verdict):
        for words in ("assisted", "solved at start", "plan written with ground truth"):
            assert words in text
    assert all("no verdict" in text.lower() for text in texts)


def test_errors_stay_in_the_denominator_and_marks_in_every_table(made):
    sweep = made(a="SSPFE-", b="SFFIS-S")
    frame = sweep.to_dataframe()
    assert list(frame.outcome[:6]) == ["solved"] * 3 + ["failed", "error", "not_run"]
    assert (list(frame.seed[frame.privileged]), list(frame.seed[frame.intervened])) == ([2], [3])
    for by in ("config", "suite", "task"):
        a, b = sweep.summary(by).itertuples()
        assert (a.episodes, a.solved, a.failed, a.errors, a.not_run) == (5, 3, 1, 1, 1)
        assert (a.success_rate, a.low, a.high) == pytest.approx((0.6, 0.2307, 0.8824), abs=1e-4)
        assert (a.privileged, a.intervened, b.privileged, b.intervened) == (1, 0, 0, 1)
        assert a.cost_usd == pytest.approx(5 * frame.cost_usd[0])
        *_, c = sweep.compare("a", "b", by).itertuples()
        assert (c.pairs, c.unpaired, c.both, c.only_a, c.only_b, c.neither) == (5, 2, 1, 2, 1, 1)
        assert (c.difference, c.errors_a, c.privileged_a, c.intervened_b) == (0.2, 1, 1, 1)
    assert not sweep.complete
    assert "6 of 13 solved, 1 in error, 2 not run, privileged, intervened" in repr(sweep)
    assert sweep.load("stub_basket", 0, 3, "b").result.intervened


def test_a_models_message_stays_text_in_the_csv_and_the_report(made, capsys):
    sweep = made(a="FP", b="E-", c="--")
    with sweep.to_csv("table.csv").open(newline="") as file:
        first, *rest = csv.DictReader(file)
    assert first["finish_summary"].startswith("""'=HYPERLINK("x");'@SUM(1) <img""")
    assert (len(rest), first["steps"], rest[-1]["steps"]) == (5, "0", "")
    assert sweep.to_dataframe().finish_summary[0] == made.markup

    assert main(["report", "made"]) == 0
    assert re.search(r"a +stub_basket +1/2 +50.0% .* 1 privileged", capsys.readouterr().out)
    page = (sweep.output_dir / "report.html").read_text()
    assert "&lt;img src=x" in page
    assert not re.search(r"<script|<img src=x|(src|href)=\"(?!data:)", page)
    assert page.count("1 privileged") == 3


def test_plots_and_the_grid(made):
    sweep = made(a="SPFF", b="SSSS")
    ax = plot_success(sweep, "task", ax=Figure().add_subplot())
    assert [bar.get_width() for bar in ax.patches] == [0.5, 1]
    assert [text.get_text() for text in ax.get_legend().texts] == ["a (1 privileged)", "b"]
    ax = plot_cost(sweep, ax=Figure().add_subplot())
    assert list(ax.lines[0].get_xydata()[0]) == [sweep.to_dataframe().cost_usd[0], 0.5]
    grid = Grid(sweep)
    grid.show("stub_basket", 0, 1, "a")
    assert repr(grid.panel) == "<Panel of stub_basket task 0 seed 1>"
    grid.close()


def test_what_is_wrong_is_named(made):
    sweep = made(a="S-", b="S")
    for wrong, message in [
        (lambda: sweep.summary("seed"), "Choose from: config, suite, task"),
        (lambda: sweep.compare("a", "z"), "No configuration 'z'. Choose from: a, b"),
        (lambda: sweep.load("stub_basket", 0, 0), "Say which config: a, b"),
        (lambda: sweep.load("stub_basket", 0, 1, "a"), "no run of a: .* seed 1"),
        (lambda: sweep.to_csv("made/sweep.json/a.csv"), "Can't write .*a.csv: Not a directory"),
        (lambda: rp.load("made"), "rp.load_sweep"),
        (lambda: rp.load_sweep("."), "is not a sweep"),
    ]:
        with pytest.raises(rp.UsageError, match=message):
            wrong()
    text = (sweep.output_dir / "sweep.json").read_text()
    for old, new, message in [('"a"', '"../a"', "damaged"), (":2,", ":3,", "Upgrade rpent-nb")]:
        write("made/sweep.json", text.replace(old, new, 1))
        with pytest.raises(rp.UsageError, match=message):
            rp.load_sweep("made")


def test_a_kill_between_any_two_renames_loses_nothing(made):
    sweep = made(a="SES")
    store, (first, second, third) = Store(sweep.output_dir), sweep.records
    first.directory.rename(store.new_attempt(first.entry))  # It finished, and was not yet kept.
    shutil.copytree(third.directory, store.new_attempt(second.entry))
    store.set_aside(second.directory)  # The error was half set aside for a later success.
    store.recover(sweep.manifest.entries())
    frame = rp.load_sweep("made").to_dataframe()
    assert (list(frame.outcome), list(frame.retries)) == (["solved"] * 3, [0, 1, 0])
    assert len(list(store.path.rglob("result.json"))) == 3
