import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import rpent_nb as rp
from rpent_nb.cli import main
from rpent_nb.diagnosis import stored
from rpent_nb.record import writer
from rpent_nb.run_list.examiner import Examiner
from rpent_nb.sweeps.store import Store
from rpent_nb.testing import StubRobot, ToolCall
from tests.env.plugins import files_under
from tests.helpers import ROOT, STUB, read_json, scripted
from tests.sweeps.failing import MILK, carry

HOSTILE = "=1+1 \x1b]0;title\x07\x1b[2J <b>\n\ud800"
FILES = [writer.TRACE, writer.TRANSCRIPT, writer.TOOLS, writer.SPEC, writer.STATES, writer.ACTIONS]


def in_folders_place(path):
    path.unlink()
    path.mkdir()


def in_pipes_place(path):
    path.unlink()
    os.mkfifo(path)


DAMAGE = {
    "removed": Path.unlink,
    "emptied": lambda path: os.truncate(path, 0),
    "halved": lambda path: os.truncate(path, path.stat().st_size // 2),
    "folder": in_folders_place,
    "pipe": in_pipes_place,
    "zeroed": lambda path: path.write_bytes(bytes(path.stat().st_size)),
}


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """Two closed runs: `good` is solved, and `milk` took the wrong object."""
    folder = tmp_path_factory.mktemp("sources")
    for name, index in {"good": 0, "milk": MILK}.items():
        with rp.Session(**STUB, output_dir=folder / name) as session:
            session.run(planner=scripted(*(ToolCall(*one) for one in carry(index))))
    for path in folder.rglob("*"):
        os.utime(path, (1e9, 1e9))
    return folder


@pytest.fixture
def saved(sources):
    """Copies one of `sources` into runs/, with changes to its result."""

    def copy(source, name, **changes):
        directory = shutil.copytree(sources / source, Path("runs", name))
        if changes:
            path = directory / writer.RESULT
            path.write_text(json.dumps(read_json(path) | changes))
        return directory

    return copy


@pytest.fixture
def loads(monkeypatch):
    tasks, load = [], StubRobot.load
    monkeypatch.setattr(StubRobot, "load", lambda *given: tasks.append(given[1]) or load(*given))
    return tasks


def names(found):
    return sorted(entry.name for entry in found)


def test_damage_to_any_file_is_listed_with_that_files_name(saved):
    cases = [(name, how) for name in [*FILES, writer.RESULT] for how in DAMAGE]
    cases.remove((writer.STATES, "zeroed"))  # Any numbers could be states.
    for name, how in cases:
        DAMAGE[how](saved("good", f"{how}-{name}") / name)
    saved("good", "whole")
    found = rp.runs()
    assert names(found.search("-damaged")) == ["whole"]
    for name, how in cases:
        entry = found[f"{how}-{name}"]
        assert (entry.verdict, entry.solved) == ("damaged", None)
        assert name in entry.damage.replace(entry.name, "")


@pytest.mark.parametrize(
    "changes", [{"schema_version": 99}, {"schema_version": None}, {"task": []}, {"storage": 3}]
)
def test_a_result_that_load_refuses_is_damaged_for_the_same_reason(saved, changes):
    with pytest.raises(rp.UsageError) as refusal:
        rp.load(saved("good", "odd", **changes))
    assert rp.runs()[0].damage == str(refusal.value)


def test_damage_that_kept_its_files_date_is_found_before_it_is_shown(saved):
    trace = saved("good", "rotten") / writer.TRACE
    trace.write_text(trace.read_text().replace('"id"', "'id'", 1))
    os.utime(trace, (1e9, 1e9))
    assert "line 1 is not valid JSON" in repr(rp.runs())
    assert list(rp.runs().diagnose().to_dataframe().outcome) == ["damaged"]


def test_a_run_is_still_going_until_its_process_is_killed():
    code = (
        f"import rpent_nb as rp; s = rp.Session(**{STUB}); s.robo.set_gripper(1); "
        "print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], **pipes) as process:
        process.stdout.readline()
        (going,) = rp.runs()
        process.kill()
    (killed,) = rp.runs()
    assert (going.outcome, going.cause) == ("running", None)
    assert going.verdict.startswith("still going, not solved")
    assert (killed.outcome, killed.cause) == ("killed", "undiagnosed")
    assert killed.verdict.startswith("killed, not solved")


def test_no_cause_is_given_to_a_person_who_may_still_be_driving():
    with rp.Session(**STUB) as session:
        session.run(planner=scripted())
        session.robo.set_gripper(1)
        assert rp.runs().diagnose()[0].cause is None
    assert rp.runs()[0].cause is not None


def test_causes_are_stored_at_close_or_worked_out_once_and_no_folder_changes(saved, loads):
    saved("milk", "stored")
    for name in ("bare", "bare-too"):
        (saved("milk", name) / stored.DIAGNOSIS).unlink()
    before = files_under(Path("runs"))
    assert [entry.cause for entry in rp.runs()] == ["wrong_object", "undiagnosed", "undiagnosed"]
    assert loads == []
    assert set(rp.runs().diagnose().to_dataframe().cause) == {"wrong_object"}
    assert set(rp.runs().to_dataframe().diagnosis) == {rp.runs()["stored"].diagnosis}
    assert (len(loads), files_under(Path("runs"))) == (1, before)


def test_closing_leaves_no_cause_in_a_run_that_has_taken_the_directorys_place(saved):
    with rp.Session(**STUB, output_dir="runs/taken") as session:
        session.run(planner=scripted())
        shutil.rmtree("runs/taken")
        directory = saved("good", "taken")
    assert not (directory / stored.DIAGNOSIS).exists()


def test_a_run_whose_robot_is_missing_stays_undiagnosed_with_a_warning(saved):
    (saved("milk", "foreign", robot="gone") / stored.DIAGNOSIS).unlink()
    with pytest.warns(UserWarning, match="1 run could not be diagnosed.*No robot 'gone'"):
        assert rp.runs().diagnose()[0].cause == "undiagnosed"


def test_a_sweep_is_still_going_while_an_attempt_is_open(made):
    sweep = made(a="S-")
    attempt = Store(sweep.output_dir).new_attempt(sweep.records[1].entry)
    with rp.Session(**STUB, output_dir=attempt):
        assert rp.runs("made")[0].verdict == "still going, 1 of 2 solved, 1 not run"
    assert rp.runs("made")[0].outcome == "unfinished"


def test_a_run_that_has_gone_on_since_it_was_listed_is_not_diagnosed():
    with rp.Session(**STUB) as session:
        session.run(planner=scripted())
        os.utime(session.output_dir / writer.RESULT, (1e9, 1e9))
        found = rp.runs()
        session.robo.set_gripper(1)
        with pytest.warns(UserWarning, match="gone on since"):
            assert found.diagnose()[0].cause == "undiagnosed"


def test_a_sweeps_causes_are_counted_even_with_no_cache(made, monkeypatch):
    made(a="SFF")
    monkeypatch.setenv("RPENT_CACHE_MB", "0")
    assert rp.runs("made")[0].diagnosis == "2 undiagnosed"
    (entry,) = rp.runs("made").diagnose()
    assert (entry.cause, entry.diagnosis) == ("no_motion", "2 no_motion")


def test_the_formats_of_every_release_are_listed_as_they_load():
    found = rp.runs(ROOT / "tests/formats")
    assert {"v1/run", "v1/sweep", "v1/replies/openai", "v2/frames"} <= set(names(found))
    assert "damaged" not in repr(found)
    for entry in found:
        opened = entry.open()
        if entry.kind == "run":
            result = opened.result
            assert (entry.verdict, entry.cost_usd) == (result.headline, result.total_cost)
        else:
            assert entry.solved == opened.summary("config").solved.sum()
    frames = found["v2/frames"]  # Its robot can't redraw, so its picture is a captured one.
    assert Examiner().draw(frames.directory, frames._key).startswith(b"\xff\xd8")


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("", "abc"),
        ("SOLVED", "ac"),
        ("not solved", "b"),
        ("failed milk", "b"),
        ("wrong_obj", "b"),
        ("basket -failed", "ac"),
        ("task 1", "c"),
        ("seed 1", "b"),
        ('"the basket" seed 10', "c"),
        ('"basket the', ""),
        ("asket", ""),
        ("(.* [", ""),
        ("2001-09", "a"),
    ],
)
def test_search(saved, query, expected):
    saved("good", "a")
    saved("milk", "b", seed=1)
    saved("good", "c", task=1, seed=10)
    assert names(rp.runs().search(query)) == list(expected)


def test_the_command_lists_searches_and_opens(saved, capsys):
    saved("good", "good")
    (saved("milk", "a milk") / stored.DIAGNOSIS).unlink()

    def printed(*words):
        assert main(["runs", *words]) == 0
        return capsys.readouterr().out

    assert all(text in printed() for text in ("2 runs", "undiagnosed", "--diagnose", "Scripted"))
    assert "a milk" not in printed("runs", "--limit", "1")
    assert "wrong_object" in printed("--search", "not", "solved", "--diagnose")
    entry = printed("--open", "1")
    assert entry == printed("--open", "a milk")
    assert all(text in entry for text in ("picked up milk_1", "move_to", "rp.load('runs/a milk')"))
    for words, message in {"--open=2": "Choose from 0-1", "--limit=0": "1 or more"}.items():
        assert (main(["runs", words]), message in capsys.readouterr().err) == (2, True)


def test_the_magic_returns_the_list_or_what_it_opens(saved, shell):
    saved("good", "good")
    saved("milk", "milk")
    rp.load_ipython_extension(shell)
    assert names(shell.run_line_magic("rpent", "runs --search failed")) == ["milk"]
    assert shell.run_line_magic("rpent", "runs --open good").result.environment_success


def test_text_from_a_run_stays_text(saved, capsys):
    changes = dict.fromkeys(("instruction", "planner_error"), HOSTILE)
    saved("good", "huge", seed=10**30, suite=HOSTILE)
    saved("good", "=x\x1b[31m", **changes, termination_reason="error")
    for words in (["--csv", "list.csv"], ["--open", "=x\x1b[31m"]):
        assert main(["runs", *words]) == 0
    table = Path("list.csv").read_text()
    for text in (capsys.readouterr().out, repr(rp.runs()), repr(rp.runs()["=x\x1b[31m"]), table):
        assert "=1+1" in text
        assert text.replace("\n", "").isprintable()
    assert (",=" in table, "\n=" in table, ",'=1+1" in table) == (False, False, True)


def test_loading_a_folder_of_runs_points_to_the_list(saved):
    saved("good", "deep/er/good")
    with pytest.raises(rp.UsageError, match=r"a folder of runs. List them with rp.runs\('runs'\)"):
        rp.load("runs")
    Path("empty").mkdir()
    with pytest.raises(rp.UsageError, match="empty is not a run directory: it has no"):
        rp.load("empty")
