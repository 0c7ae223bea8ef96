import os
import shutil
from pathlib import Path

import pytest

import rpent_nb as rp
from rpent_nb.cli import main
from rpent_nb.record.writer import SWEEP, VIDEO
from rpent_nb.session.output_location import copy_location, video_location
from tests.helpers import write


@pytest.fixture
def saved(session):
    session.robo.set_gripper(1, 2)
    return Path(shutil.copytree(session.result.output_dir, "kept/run")).absolute()


def test_a_run_of_its_own_is_continued_and_filmed_where_it_is(saved):
    write(SWEEP, "{}")  # Another program's file, further up.
    with rp.load(saved).session() as session:
        assert session.output_dir == saved.with_name("run-2")
    assert video_location(saved) == saved / VIDEO


def test_what_is_made_from_a_read_only_run_goes_under_runs(saved, monkeypatch):
    access = os.access  # The tests may run as root, whom no permission stops.
    monkeypatch.setattr(
        os,
        "access",
        lambda path, mode: access(path, mode) and not (mode & os.W_OK and "kept" in str(path)),
    )
    with rp.load(saved).session() as session:
        assert (session.output_dir.parent, len(session.trace)) == (Path("runs").absolute(), 1)
    assert main(["video", str(saved), "--size", "64"]) == 0
    assert Path("runs/run.mp4").stat().st_size
    assert os.listdir("kept") == ["run"]


def test_an_example_is_not_continued_inside_the_package():
    example, *_ = rp.example_runs().values()
    assert copy_location(example, "copy") == Path("runs/copy").absolute()
