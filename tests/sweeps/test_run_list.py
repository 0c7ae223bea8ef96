import os
import shutil
from pathlib import Path

import pytest

import rpent_nb as rp
from rpent_nb.record.writer import RESULT, SWEEP, TRACE
from rpent_nb.sweeps import formatting
from rpent_nb.sweeps.store import TABLE


def test_runs_and_sweeps_are_listed_once_newest_first(made):
    sweep = made(a="SPF-")
    shutil.copytree(sweep.output_dir, "runs/deep/er/sweep")
    os.utime(f"runs/deep/er/sweep/{SWEEP}", (2e9, 2e9))
    for name, time in {"old": 1e9, "<b>new": 3e9, "old/inner": 5e8, ".hidden": 1e9}.items():
        os.utime(
            shutil.copytree(sweep.records[1].directory, Path("runs", name)) / RESULT, (0, time)
        )
    Path("runs/latest").symlink_to("old")
    Path("runs/deep/loop").symlink_to("..")

    runs = rp.runs()
    assert [entry.name for entry in runs] == ["<b>new", "deep/er/sweep", "old", "old/inner"]
    assert runs[0].verdict == runs[0].open().result.verdict == "solved, finish(stuck), privileged"
    assert runs[1].verdict == "2 of 4 solved, 1 not run, 1 privileged"
    assert isinstance(runs[1].open(), rp.Sweep)
    frame = runs.to_dataframe()
    assert (list(frame.kind[:2]), list(frame.solved[:2])) == (["run", "sweep"], [1, 2])
    assert frame.cost_usd[1] == pytest.approx(3 * frame.cost_usd[0])
    assert repr(runs[1:]).startswith("<2 runs and 1 sweep in runs>\n#  Name")
    page = runs._repr_html_()
    assert ("&lt;b&gt;new" in page, "<b>" in page, "privileged" in page) == (True, False, True)


def test_what_cannot_be_read_is_listed_as_damaged(made):
    sweep = made(a="S")
    for name in ("cut", "bare"):
        shutil.copytree(sweep.records[0].directory, f"runs/{name}")
    os.truncate(f"runs/cut/{RESULT}", 50)
    os.remove(f"runs/bare/{RESULT}")
    os.truncate(shutil.copytree(sweep.output_dir, Path("runs/sweep")) / SWEEP, 5)
    runs = rp.runs("runs")
    assert [entry.verdict for entry in runs] == ["damaged"] * 3
    assert f"damaged  runs/cut/{RESULT} is not valid JSON" in repr(runs)
    for entry in runs:
        with pytest.raises(rp.UsageError, match=entry.name):
            entry.open()


def test_a_sweep_is_counted_from_its_episodes_as_they_are_now(made):
    sweep = made(a="SPEWU-")
    sweep.to_csv(sweep.output_dir / TABLE)
    assert rp.runs("made")[0].verdict == formatting.verdict(sweep.to_dataframe())
    os.truncate(sweep.records[0].directory / TRACE, 5)
    (entry,) = rp.runs("made")
    assert entry.verdict == formatting.verdict(rp.Sweep(sweep.output_dir).to_dataframe())
    assert ("1 damaged" in entry.verdict, entry.outcome) == (True, "unfinished")
    assert entry.damage.endswith(f"seed-000/{TRACE} is cut short.")


def test_only_the_default_folder_may_be_missing():
    runs = rp.runs()
    assert (len(runs), len(runs.to_dataframe()), repr(runs)) == (
        0,
        0,
        "<0 runs and 0 sweeps in runs>",
    )
    assert "0 runs" in runs._repr_html_()
    with pytest.raises(rp.UsageError, match="No folder rnus"):
        rp.runs("rnus")
