import dataclasses
import subprocess
import sys

import numpy as np
import pytest

from rpent_nb._util.disk_cache import DiskCache, content_hash
from rpent_nb.robots.libero import Libero
from rpent_nb.robots.mujoco_sim import setup
from tests.helpers import KNOWN
from tests.robots.mujoco_sim.assets import digest

setup.prepare()

import mujoco  # noqa: E402

from rpent_nb.robots.libero import build  # noqa: E402
from rpent_nb.robots.mujoco_sim import model_cache  # noqa: E402
from rpent_nb.robots.mujoco_sim.render.level_of_detail import DetailLevels  # noqa: E402

pytestmark = pytest.mark.on_libero

TASK = Libero().task("libero_10", 2)  # It has fixtures, a lamp, and a goal of several kinds.


def plain(value):
    """Something that `==` compares, with every class and dtype in it."""
    if isinstance(value, mujoco.MjModel):
        return digest(value)
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.tobytes()
    if dataclasses.is_dataclass(value):
        return type(value), plain(vars(value))
    if isinstance(value, dict):
        return [(name, plain(item)) for name, item in value.items()]
    return (type(value), list(map(plain, value))) if isinstance(value, tuple) else value


@pytest.fixture(scope="module")
def built():
    return build.build_scene(TASK)


@pytest.fixture
def builds(built, tmp_path, monkeypatch):
    """An empty cache, and a list that grows at each build. All builds give the one real scene.

    List `session` before this fixture, or it would be given that scene too.
    """
    calls = []
    monkeypatch.setenv("RPENT_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(build, "build_scene", lambda task: calls.append(task) or built)
    return calls


def test_a_cached_scene_is_the_built_one_and_damage_is_mended(built, builds):
    build.load_scene(TASK)
    assert plain(build.load_scene(TASK)) == plain(built)
    assert len(builds) == 1
    for file in sorted(DiskCache().folder.iterdir(), key=lambda file: file.stat().st_size)[-2:]:
        with file.open("r+b") as stream:
            stream.seek(100)
            stream.write(b"damage")
    build.load_scene(TASK)
    assert digest(build.load_scene(TASK).model) == digest(built.model)
    assert len(builds) == 2


def test_an_edited_task_is_built_again_and_shares_its_meshes(builds, tmp_path):
    build.load_scene(TASK)
    before = set(DiskCache().folder.iterdir())
    edited = tmp_path / "task.bddl"
    edited.write_text(TASK.task_file.read_text() + "\n")
    build.load_scene(dataclasses.replace(TASK, task_file=edited))
    assert len(builds) == 2
    assert len(set(DiskCache().folder.iterdir()) - before) == 1


def test_different_scenes_share_the_robots_meshes(session, built, builds):
    ours, theirs = (model_cache.store(m, DiskCache()) for m in (built.model, session.sim.model))
    assert len(dict(ours).keys() & dict(theirs).keys()) > 50


@pytest.mark.parametrize("quality", ["fast", "draft"])
def test_mesh_decimation_leaves_the_model_and_gives_the_same_from_the_cache(
    quality, session, builds
):
    model, light = session.sim.model, []
    before, levels = digest(model), DetailLevels(model)
    for _ in range(2):
        meshes = [levels.mesh(mesh, quality) for mesh in range(model.nmesh)]
        assert sum(len(mesh.faces) for mesh in meshes) < model.nmeshface / 2
        light.append(content_hash(*(array for mesh in meshes for array in mesh)))
    assert digest(model) == before
    assert light[0] == light[1]


def test_the_cache_holds_a_scene_in_under_half_its_size(built, builds):
    build.load_scene(TASK)
    assert sum(entry.size for entry in DiskCache().entries()) < built.model.nbuffer / 2


def test_a_cached_scene_needs_no_import_of_robosuite(session):
    code = (
        f"import sys, rpent_nb as rp; s = rp.Session(**{KNOWN}); assert s.images['wrist'].any()\n"
        "assert 'robosuite' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
