import json
import os
import shutil
from pathlib import Path

import pytest

import rpent_nb as rp
from rpent_nb.cli import main
from rpent_nb.record.result import SCHEMA_VERSION
from rpent_nb.record.writer import ACTIONS, ATTEMPT, RESULT, STATES, TRACE, TRANSCRIPT
from rpent_nb.sweeps.store import Store
from rpent_nb.widgets import Grid
from tests.helpers import grip, read_json, scripted

SWEEP = {"robot": "stub", "suite": "stub_basket", "tasks": 0, "no_images": True, "workers": 1}
SWEEP |= {"seeds": "0-1", "planner": "tests.sweeps.test_damage:Gripper", "quiet": True}
EPISODE = "default: stub_basket task 0 seed 1"


class Gripper(rp.Planner):
    async def run(self, **arguments):
        await scripted(grip(2), grip(2, -1)).run(**arguments)


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return rp.sweep(**SWEEP, output_dir=tmp_path_factory.mktemp("whole")).output_dir


@pytest.fixture
def episode(whole):
    """The second episode of a finished sweep, which is copied to `sw`."""
    return rp.load_sweep(shutil.copytree(whole, "sw")).records[1].directory


def cut(name, size):
    return lambda run: os.truncate(run / name, size if size >= 0 else size_of(run / name) + size)


def size_of(path):
    return path.stat().st_size


def edit(**changes):
    return lambda run: (run / RESULT).write_text(json.dumps(read_json(run / RESULT) | changes))


def drop_last_line(run):
    *lines, _ = (run / TRACE).read_text().splitlines(keepends=True)
    (run / TRACE).write_text("".join(lines))


def replace_with_a_dead_link(run):
    shutil.rmtree(run)
    run.symlink_to("nowhere")


def tree(folder):
    return {p: p.is_file() and p.read_bytes() for p in Path(folder).rglob("*")}


def test_every_kind_of_damage_is_named_and_in_no_rate(whole, episode):
    cases = [
        (cut(RESULT, 100), "not valid JSON"),
        (cut(RESULT, 0), "not valid JSON"),
        (edit(schema_version=SCHEMA_VERSION + 1), "Upgrade rpent-nb"),
        (edit(termination_reason=None), "did not finish"),
        (drop_last_line, TRACE),
    ]
    for name in (RESULT, TRACE, TRANSCRIPT, STATES, ACTIONS):
        cases.append((lambda run, name=name: (run / name).unlink(), name))
        cases += [(cut(name, 0), name), (cut(name, -8), name)]
    for damage, words in [*cases, (replace_with_a_dead_link, "not a run directory")]:
        shutil.copytree(whole, "sw", dirs_exist_ok=True)
        damage(episode)
        with pytest.warns(UserWarning, match=f"{EPISODE}: .*{words}"):
            sweep = rp.load_sweep("sw")
        assert [record.outcome for record in sweep.records] == ["failed", "damaged"]
        assert not sweep.complete
    (row,) = sweep.summary().itertuples()
    assert (row.episodes, row.failed, row.errors, row.damaged, row.not_run) == (1, 1, 0, 1, 0)


def test_every_view_names_a_damaged_episode(made, capsys):
    os.truncate(made(a="SS", b="SF").records[1].directory / RESULT, 100)
    with pytest.warns(UserWarning, match="1 damaged episode"):
        sweep = rp.load_sweep("made")
    name, path = "a: stub_basket task 0 seed 1", f"seed-001/{RESULT} is not valid JSON"
    assert f"1 damaged ({name})" in repr(sweep)
    assert path in sweep.to_dataframe().damage[1]
    *_, total = sweep.compare("a", "b").itertuples()
    assert (total.pairs, total.unpaired, total.damaged_a, total.damaged_b) == (1, 1, 1, 0)
    with pytest.raises(rp.UsageError, match=path):
        sweep.load("stub_basket", 0, 1, "a")
    assert main(["report", "made"]) == 0
    printed, grid = capsys.readouterr().out, Grid(sweep)
    pages = [grid._cells.html, Path("made/report.html").read_text()]
    grid.close()
    assert all(path in text for text in [printed, sweep.to_csv("t.csv").read_text(), *pages])
    assert all(name in text and "Damaged" in text for text in [printed, *pages])
    assert all('rpent-is-damaged" data-index="1"' in page for page in pages)


def test_a_resume_sets_damaged_episodes_aside_and_runs_them_again(episode):
    first = episode.with_name("seed-000")
    states = (episode / STATES).read_bytes()
    cut(RESULT, 100)(first)
    cut(STATES, -8)(episode)
    with pytest.warns(UserWarning, match="is damaged, and is run again") as caught:
        sweep = rp.sweep(**SWEEP, output_dir="sw")
    assert [f"seed-00{n}.attempt-1" in str(w.message) for n, w in enumerate(caught)] == [True] * 2
    assert sweep.complete
    assert (episode / STATES).read_bytes() == states
    assert size_of(first.with_name("seed-000.attempt-1") / ATTEMPT) == 100
    assert (episode.with_name("seed-001.attempt-1") / STATES).read_bytes() == states[:-8]
    assert len(list(Path("sw").rglob(RESULT))) == 2


def test_an_attempt_that_was_not_saved_whole_is_not_recovered(episode):
    sweep = rp.load_sweep("sw")
    store = Store(sweep.output_dir)
    attempts = [r.directory.rename(store.new_attempt(r.entry)) for r in sweep.records]
    cut(STATES, -8)(attempts[1])
    store.recover(sweep.manifest.entries(), {"default": {"plan": "mine.json"}})
    first, second = rp.load_sweep("sw").records
    assert (first.outcome, first.result.options["plan"]) == ("failed", "mine.json")
    assert (second.outcome, len(second.attempts)) == ("not_run", 1)


def test_reopening_an_episode_writes_nothing_inside_its_sweep(episode, monkeypatch):
    sweep = rp.load_sweep("sw")
    attempt = Store(sweep.output_dir).set_episode_aside(sweep.records[0].entry)
    Path("link").symlink_to(episode)
    before, runs = tree(sweep.output_dir), Path("runs").absolute()
    for saved in (sweep.load("stub_basket", 0, 1), rp.load("link"), rp.load(attempt)):
        with saved.session() as session:
            assert (session.output_dir.parent, len(session.trace)) == (runs, 3)
            session.reset(seed=2)
            session.reset(task=1)
            assert session.output_dir.parent == runs
    assert main(["video", "link", "--size", "64"]) == 0
    assert size_of(runs / "sw-default-stub_basket-task-00-seed-001.mp4")
    assert main(["export", "link", "script.py"]) == 0
    grid = Grid(sweep)
    grid.show("stub_basket", 0, 1)
    grid.close()
    monkeypatch.chdir(episode)
    with rp.load(".").session() as session:
        assert session.output_dir.parent == runs.with_name("sw-reopened")
    assert tree(sweep.output_dir) == before


def test_replaying_an_episode_writes_nothing_inside_its_sweep(made):
    sweep = made(a="F")
    before = tree(sweep.output_dir)
    assert main(["run", "--replay", str(sweep.records[0].directory)]) == 0
    assert (len(rp.runs()), tree(sweep.output_dir)) == (1, before)
