"""When an episode gets its run directory, what that is called, and who is told."""

import copy
import gc
import pickle
import re
import shutil
import signal
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import rpent_nb as rp
from rpent_nb.cli import main
from rpent_nb.episode import episode
from rpent_nb.episode.presence import is_open
from rpent_nb.session import open_episode
from rpent_nb.session.episode_view import EpisodeView
from rpent_nb.testing import BareStubRobot
from tests.env.plugins import registered, stub_session
from tests.helpers import STUB, STUB_FLAGS, all_bytes, grip, planner, run_process, scripted, write

UP = [0, 0, 0.5, 0, 0, 0, -1]
KILLED = """import os, signal, sys
import rpent_nb as rp
idle, busy = (rp.Session(robot="stub", suite="stub_basket", seed=seed) for seed in (1, 2))
idle._repr_html_()
busy.robo.set_gripper(1, steps=2)
print(busy, flush=True)
os.kill(os.getpid(), signal.SIGKILL)
"""
FAILING = """import rpent_nb as rp
class Failing(rp.Planner):
    async def run(self, *, prompt_bundle, toolkit, output_dir):
        toolkit.dispatch("set_gripper", gripper=1, steps=1)
        raise RuntimeError("Broken.")
"""


def folders():
    return sorted(Path("runs").absolute().glob("*"))


def test_looking_leaves_no_folder():
    with rp.Session(**STUB) as s:
        for _ in range(2):
            view, result = EpisodeView(s), s.result
            assert (view.folder, result.folder, s.success, len(s.trace)) == (None, None, False, 0)
            assert repr(s).endswith("not solved, nothing saved>")
            assert repr(result).endswith("not solved, nothing saved>")
            assert copy.deepcopy(result) == result
            assert "output_dir" not in result.model_dump()
            s.images["agentview"], s.branches.current.result, s.prompts(), s.diagnose()
            s.preview("set_gripper", gripper=1), s.preview("python", code="open('a', 'w')")
            s._repr_html_(), result._repr_html_(), s.branches._repr_html_()
            s.reset(seed=1)
    assert list(Path().iterdir()) == []


@pytest.mark.parametrize(
    "act",
    [
        lambda s: s.robo.view_env_state(),
        lambda s: s.call("python", code="open('a', 'w')"),
        lambda s: s.sim.step(UP),
        lambda s: s.run(planner=planner(lambda toolkit: None)),
        lambda s: s.name_branch("mine"),
        lambda s: s.output_dir,
        lambda s: s.result.output_dir,
        lambda s: s.export("episode.py"),
        lambda s: pickle.loads(pickle.dumps(s.result)),
    ],
)
def test_acting_or_asking_makes_it_and_wakes_the_watchers(act):
    with rp.Session(**{**STUB, "seed": 3}) as s:
        view, seen = EpisodeView(s), []
        view.watch(lambda: seen.append(view.folder))
        act(s)
        [folder] = folders()
        assert re.fullmatch(r"\d{8}-\d{6}-stub_basket-t0-s3", folder.name)
        assert folder in seen
        assert is_open(str(folder))
        assert s.result == rp.load(folder).result
        assert folder == s.output_dir == s.result.output_dir == s.result.folder
        for shown in filter(None, (s, s.result, s.latest_run, rp.load(folder))):
            assert repr(shown).endswith(f", in runs/{folder.name}>")
        assert "seed 3: " in (folder / "run.log").read_text().splitlines()[0]


def test_it_can_be_asked_for_after_the_episode_and_keeps_no_session_alive():
    s = rp.Session(**STUB)
    first = s.result
    s.reset(seed=1)
    second, alive = s.result, weakref.ref(s)
    del s
    gc.collect()
    assert (alive(), folders()) == (None, [])
    saved = [rp.load(result.output_dir).result for result in (first, second)]
    assert [(one.seed, one.termination_reason) for one in saved] == [(0, "closed"), (1, "closed")]


def test_only_the_named_directory_is_made_at_once():
    with rp.Session(**STUB, output_dir="runs/a") as s:
        s.reset(seed=1)
        s.reset(seed=2)
        assert [folder.name for folder in folders()] == ["a"]
        s.robo.set_gripper(1, steps=1)
    assert [rp.load(folder).result.seed for folder in folders()] == [0, 2]
    assert folders()[1].name == "a-2"


def test_it_goes_where_the_session_was_opened(monkeypatch):
    here = Path.cwd()
    with rp.Session(**STUB) as s:
        monkeypatch.chdir(write("elsewhere/file", "").parent)
        s.reset(seed=7)
        assert (s.output_dir.parent, s.output_dir.name[-3:]) == (here / "runs", "-s7")


def test_a_place_that_cannot_be_written_is_refused_before_any_work():
    write("runs", "A file.")
    with pytest.raises(rp.UsageError, match="Can't write to 'runs/"):
        rp.Session(**STUB)


def test_sessions_that_want_one_name_get_a_directory_each(monkeypatch):
    monkeypatch.setattr(open_episode, "default_name", lambda task, seed: "same")
    sessions = [rp.Session(**{**STUB, "seed": seed}) for seed in range(4)]
    with ThreadPoolExecutor(8) as pool:
        asked = pool.map(lambda s: s.output_dir, sessions)
        list(pool.map(lambda s: s.robo.set_gripper(1, steps=1), sessions))
    for s, folder in zip(sessions, asked, strict=True):
        s.close()
        assert rp.load(folder).result == s.result
    assert [folder.name for folder in folders()] == ["same", "same-2", "same-3", "same-4"]


def test_captured_images_wait_for_the_directory():
    with registered(bare=BareStubRobot), stub_session("bare") as s:
        before = s.images["front"]
        assert folders() == []
        s.robo.set_gripper(1, steps=1)
        assert (rp.load(s.output_dir).frame(0, s.options.image_side)["front"] == before).all()


def test_a_reopened_run_is_copied_when_something_happens_and_as_it_was_when_opened():
    def look_and_note(toolkit):
        toolkit.encode_images(toolkit.dispatch("view_env_state").images)
        for text in ("early", "late"):
            toolkit.dispatch("write_text_file", path="scratch/a.md", content=text)

    with rp.Session(**STUB, output_dir="runs/a") as s:
        s.run(planner=planner(look_and_note))
    before, images = all_bytes("runs/a"), all_bytes("runs/a/images")
    with rp.load("runs/a").session(step=2) as s:
        view = EpisodeView(s)
        assert (view.folder, view.original) == (None, Path("runs/a").absolute())
        assert repr(s).endswith("an unsaved copy of runs/a>")
        assert [image for message in view.messages for image in view.sent_images(message)]
        assert (all_bytes("runs/a"), len(folders())) == (before, 1)
        Path("runs/a/scratch/a.md").write_text("from the future")
        shutil.rmtree("runs/a/images")
        s.rewind(1)
        s.rewind(2, "main")
        assert Path("runs/a-2/scratch/a.md").read_text().strip() == "early"
        assert sorted(all_bytes("runs/a-2/images")) == sorted(images)
        assert s.result == rp.load("runs/a-2").result


def test_a_loop_of_steps_is_saved_though_it_never_pauses(monkeypatch):
    monkeypatch.setattr(episode, "_RAW_SAVE_INTERVAL_S", 0)
    with rp.Session(**STUB) as s:
        monkeypatch.setattr(s._sim_thread.executor, "when_idle", lambda job: None)
        for _ in range(3):
            s.sim.step(UP)
        saved = rp.load(s.output_dir)
        assert (len(saved.trace), len(saved.stepped_actions())) == (1, 3)


def test_a_kill_leaves_the_work_and_nothing_else():
    killed = run_process(sys.executable, "-c", KILLED)
    assert killed.returncode == -signal.SIGKILL
    [folder] = folders()
    assert f"in runs/{folder.name}>" in killed.stdout
    with rp.load(folder).session() as s:
        assert (s.result.seed, s.result.steps) == (2, 2)
        s.run(planner=scripted(grip(1)))


def test_the_terminal_names_the_folder_first_and_last(capsys, monkeypatch):
    write("failing.py", FAILING)
    flags = [*STUB_FLAGS, "--planner", "failing.py:Failing"]
    assert main(flags) == 1
    lines = capsys.readouterr().out.splitlines()
    name = f"runs/{folders()[0].name}"
    assert (lines[1], lines[-1]) == (f"Saving in {name}", f"Saved in {name}")

    def interrupt(self, events):
        raise KeyboardInterrupt

    monkeypatch.setattr("rpent_nb.cli.progress.TerminalProgress.end", interrupt)  # A second Ctrl-C.
    assert main([*flags, "--out", "named"]) == 130
    assert capsys.readouterr().out.splitlines()[-1] == "Saved in named"


def test_a_run_that_cannot_start_leaves_no_folder():
    assert main([*STUB_FLAGS, "--planner", "flash"]) == 2
    assert list(Path().iterdir()) == []
