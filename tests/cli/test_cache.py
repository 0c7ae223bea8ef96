import os
import re

import pytest

from rpent_nb._util.disk_cache import DiskCache, content_hash
from rpent_nb.cli import main
from rpent_nb.robots.libero import Libero


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("RPENT_CACHE_DIR", str(tmp_path / "cache"))
    return DiskCache()


def test_info_counts_each_kind_and_clear_deletes_only_entries(cache, capsys):
    assert main(["cache", "info"]) == main(["cache", "clear"]) == 0  # There is no folder yet.
    assert "It takes 0 MB, and is kept within 4,096 MB." in capsys.readouterr().out
    key = content_hash("a")
    cache.put([(f"scene-{key}", b"{}"), (f"part-{key}", os.urandom(3 * 2**20)), (key, b"")])
    (cache.folder / "memory").mkdir()
    (cache.folder / "thesis.pdf").write_text("mine")
    assert main(["cache", "info"]) == 0
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert lines[:3] == [
        f"The cache is in {cache.folder}.",
        "Scenes 1 file 0 MB",
        "Their meshes and textures 1 file 3 MB",
    ]
    assert main(["cache", "clear"]) == 0
    assert capsys.readouterr().out == f"Deleted 3 files, 3 MB, from {cache.folder}.\n"
    assert {file.name for file in cache.folder.iterdir()} == {"memory", "thesis.pdf"}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "No suite was given.*libero_pro"),
        (["--suite", "libero_gaol"], "libero_gaol.*libero_goal"),
        (["--suite", "libero_goal", "--tasks", "0,10"], "No task 10"),
    ],
)
def test_warm_refuses_an_unknown_task_before_it_builds_any(words, message, cache, capsys):
    assert main(["cache", "warm", *words]) == 2
    assert re.search(message, capsys.readouterr().err)
    assert not cache.entries()


def test_warm_refuses_a_cache_that_is_off(monkeypatch, capsys):
    monkeypatch.setenv("RPENT_CACHE_MB", "0")
    assert main(["cache", "warm", "--suite", "libero_goal"]) == 2
    assert "RPENT_CACHE_MB is 0" in capsys.readouterr().err


@pytest.mark.slow
def test_a_warmed_task_opens_without_being_built(capsys, monkeypatch):
    assert main(["cache", "warm", "--suite", "libero_object_swap", "--tasks", "9"]) == 0
    printed = capsys.readouterr().out
    assert re.fullmatch(r"1/1 libero_object_swap task 9: .* s\nThe cache takes .* MB.\n", printed)
    from rpent_nb.robots.libero import build

    monkeypatch.delattr(build, "build_scene")
    assert build.load_scene(Libero().task("libero_object_swap", 9)).model.nmesh
