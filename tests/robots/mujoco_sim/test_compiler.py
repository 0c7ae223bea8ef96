import re

import numpy as np
import pytest

from rpent_nb._util.disk_cache import DiskCache
from rpent_nb.env import loading
from rpent_nb.robots.libero import Libero, package
from rpent_nb.robots.robosuite import reference_env
from rpent_nb.robots.robosuite_common.package import compiling_in_parts
from tests.robots.mujoco_sim.assets import digest, mujoco, scene_xml, write_mesh

# isort: split
from rpent_nb.robots.mujoco_sim import model_cache
from rpent_nb.robots.mujoco_sim.models import assets
from rpent_nb.robots.mujoco_sim.models.compiler import compile_model


@pytest.fixture
def compiled(tmp_path, monkeypatch):
    """An empty cache, and a list that gets the file name of each asset that is compiled apart."""
    names = []
    monkeypatch.setenv("RPENT_CACHE_DIR", str(tmp_path / "cache"))
    for method in (assets.Asset._mesh, assets.Asset._texture):

        def counted(asset, *arguments, method=method):
            names.append(asset.file.name)
            return method(asset, *arguments)

        monkeypatch.setattr(assets.Asset, method.__name__, counted)
    return names


@pytest.fixture
def whole_files(monkeypatch):
    """A list that gets each text with textures in files that MuJoCo itself compiles."""
    texts, stock = [], mujoco.MjModel.from_xml_string

    def compile_and_note(xml):
        if re.search(r'file="[^"]*(cube|texture(_map)?|wood|ceramic)\.png', xml):
            texts.append(xml)
        return stock(xml)

    monkeypatch.setattr(mujoco.MjModel, "from_xml_string", compile_and_note)
    return texts


@pytest.mark.parametrize("seed", range(3))
def test_a_model_is_mujocos_own_and_its_assets_are_compiled_once(
    seed, compiled, whole_files, tmp_path
):
    xml = scene_xml(tmp_path, seed)
    first, second = compile_model(xml), compile_model(xml)
    assert not whole_files
    assert digest(first) == digest(second) == digest(mujoco.MjModel.from_xml_string(xml))
    pictures = [f"{index}.png" for index in range(7)]
    assert sorted(compiled) == [*pictures, "a.obj", "b.stl", "c.msh", "cube.png", "unused.obj"]


def test_only_an_edited_or_damaged_asset_is_compiled_again(compiled, tmp_path):
    xml = scene_xml(tmp_path)
    compile_model(xml)
    compiled.clear()
    write_mesh(tmp_path / "c.msh", np.random.default_rng(1))
    assert digest(compile_model(xml)) == digest(mujoco.MjModel.from_xml_string(xml))
    assert compiled == ["c.msh"]
    for entry in DiskCache().entries():
        entry.path.write_bytes(entry.path.read_bytes()[:-1])
    assert digest(compile_model(xml)) == digest(mujoco.MjModel.from_xml_string(xml))


def test_it_needs_no_cache(compiled, whole_files, tmp_path, monkeypatch):
    monkeypatch.setenv("RPENT_CACHE_MB", "0")
    model = compile_model(xml := scene_xml(tmp_path))
    assert not whole_files
    assert not DiskCache().folder.exists()
    assert digest(model) == digest(mujoco.MjModel.from_xml_string(xml))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('inertiagrouprange="0 0"', ""),  # Drawn meshes now have mass.
        ('angle="radian"', 'eulerseq="zyx"'),
        ('angle="radian"', 'discardvisual="true"'),
        ("<asset>", '<default><mesh scale="2 2 2"/></default><asset>'),
        ("<asset>", '<statistic extent="7"/><asset>'),
        ('group="1" mesh="b"/>', 'group="1" mesh="b" fluidshape="ellipsoid"/>'),
        ("<light", '<geom type="box" mesh="a"/><light'),  # The box is fitted to the mesh.
        ("<light", '<flexcomp name="f" type="grid" count="2 2 1" dim="2"/><light'),
    ],
)
def test_unusual_files_compile_and_are_cached_as_mujoco_has_them(old, new, compiled, tmp_path):
    xml = scene_xml(tmp_path)
    assert old in xml
    model = compile_model(xml := xml.replace(old, new))
    assert digest(model) == digest(mujoco.MjModel.from_xml_string(xml))
    cache = DiskCache()
    assert digest(model_cache.load(model_cache.store(model, cache), cache)) == digest(model)


@pytest.mark.parametrize("name", ["a.obj", "0.png"])
@pytest.mark.parametrize("content", [None, b"", b"not what its name says"])
def test_a_bad_file_gets_mujocos_own_error(name, content, compiled, tmp_path):
    xml = scene_xml(tmp_path)
    (tmp_path / name).unlink()
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=r"\w") as stock:
        mujoco.MjModel.from_xml_string(xml)
    with pytest.raises(ValueError, match=re.escape(str(stock.value))):
        compile_model(xml)


def test_progress_is_reported_to_the_last_asset(compiled, tmp_path):
    lines = []
    with loading.reported_to(lines.append):
        compile_model(scene_xml(tmp_path))
    assert len(lines) == 12
    assert "Loading the scene for the first time: meshes and textures, 12 of 12" in lines


@pytest.mark.slow
@pytest.mark.parametrize(
    ("suite", "index"),
    [
        ("libero_goal", 7),
        *(
            pytest.param(*task, marks=pytest.mark.exhaustive)
            for task in [
                ("libero_object_swap", 2),
                ("libero_10", 0),
                ("libero_10", 3),
                ("libero_10", 5),
            ]
        ),
    ],
)
def test_a_libero_model_is_stock_liberos(suite, index, whole_files):
    task = Libero().task(suite, index)
    with compiling_in_parts():
        ours = digest(package.make_env(task.task_file).env.sim.model._model)
    assert not whole_files
    assert ours == digest(package.make_env(task.task_file).env.sim.model._model)
    assert whole_files


@pytest.mark.slow
@pytest.mark.exhaustive
@pytest.mark.parametrize(("suite", "arm"), [("Lift", "Panda"), ("PickPlaceCan", "UR5e")])
def test_a_robosuite_model_is_stock_robosuites(suite, arm):
    with compiling_in_parts():
        ours = digest(reference_env.make_env(suite, arm).sim.model._model)
    assert ours == digest(reference_env.make_env(suite, arm).sim.model._model)
