"""Every input of a scene counts, and another LIBERO's settings don't."""

import dataclasses
import importlib.util
import os
import sys
from pathlib import Path

import pytest

import rpent_nb as rp
from rpent_nb.env.scene_inputs import is_outdated
from rpent_nb.env.scene_pool import ScenePool
from rpent_nb.robots.libero import Libero, package
from rpent_nb.robots.robosuite_common import installation
from rpent_nb.robots.robosuite_common.package import import_quietly
from rpent_nb.testing.stub import StubRobot
from tests.helpers import KNOWN, RPENT, run_process, write

BRICK = """<mujoco><worldbody><body>
  <body name="object"><geom name="block" type="box" size="{0} {0} {0}" group="0"/></body>
  <site name="bottom_site" pos="0 0 -{0}"/><site name="top_site" pos="0 0 {0}"/>
  <site name="horizontal_radius_site" pos="0.02 0.02 0"/>
</body></worldbody></mujoco>"""
TASK = """(define (problem LIBERO_Floor_Manipulation) (:domain robosuite) (:language move it)
  (:regions (here (:target floor) (:ranges ((-0.1 -0.1 -0.05 -0.05))))
            (there (:target floor) (:ranges ((0.05 0.1 0.1 0.15)))))
  (:fixtures floor - floor) (:objects brick_1 - brick)
  (:init (On brick_1 floor_here)) (:goal (And (On brick_1 floor_there))))"""


@pytest.fixture
def objects():
    """LIBERO's registry of objects."""
    package.environments()
    return import_quietly("libero.libero.envs.base_object").OBJECTS_DICT


@pytest.mark.slow
def test_an_edit_to_a_users_object_reaches_the_next_scene(objects, monkeypatch):
    class Brick(import_quietly("robosuite.models.objects").MujocoXMLObject):
        def __init__(self, name):
            super().__init__(os.path.abspath("brick.xml"), name=name, joints=[{"type": "free"}])
            self.category_name, self.rotation, self.rotation_axis = "brick", (0, 0), "z"
            self.object_properties = {"vis_site_names": {}}

    monkeypatch.setitem(objects, "brick", Brick)
    robot = Libero()
    for half_m in (0.02, 0.03):
        os.utime(write("brick.xml", BRICK.format(half_m)), (1e9, 1e9))
        task = robot.read_task("bddl_brick", TASK)
        assert is_outdated(robot, task) == (half_m == 0.03)
        simulator = robot.load(task)
        assert simulator.model.geom("brick_1_block").size[0] == half_m
        assert not is_outdated(robot, task)
        simulator.close()
    assert robot.customizations(robot.task("libero_object", 0)) == []


@pytest.mark.slow
def test_changes_in_this_process_keep_a_task_from_the_cache(objects, monkeypatch):
    from rpent_nb.robots.libero import build

    robot = Libero()
    task = robot.task(KNOWN["suite"], KNOWN["task"])
    monkeypatch.setattr(build, "build_scene", lambda task: "built anew")
    assert robot.customizations(task) == []
    macros = import_quietly("robosuite.macros")
    styles = import_quietly("libero.libero.envs.arenas.style").FLOOR_STYLE
    changes = {
        "OBJECTS_DICT": lambda patch: patch.setitem(objects, "milk", objects["ketchup"]),
        "Milk.__init__": lambda patch: patch.setattr(objects["milk"], "__init__", lambda: None),
        "SIMULATION_TIMESTEP": lambda patch: patch.setattr(macros, "SIMULATION_TIMESTEP", 0.001),
        "STYLE_MAPPING": lambda patch: patch.setitem(styles, "dark", "other.png"),
    }
    for name, change in changes.items():
        with monkeypatch.context() as patch:
            change(patch)
            with pytest.warns(UserWarning, match=f"is not the benchmark's.* {name}"):
                assert robot.scene(task) == "built anew"
    predicates = import_quietly("libero.libero.envs.predicates").VALIDATE_PREDICATE_FN_DICT
    monkeypatch.setitem(predicates, "in", lambda *_: True)
    with pytest.raises(rp.UsageError, match="judges goals only as the stock benchmark does"):
        robot.scene(task)


@pytest.mark.on_libero
def test_a_cache_entry_is_checked_against_the_scenes_files(session, monkeypatch, tmp_path):
    import mujoco

    from rpent_nb.robots.libero import build
    from rpent_nb.robots.mujoco_sim.scene_cache import cached_scene

    real = Libero().scene(session._sim_thread.task)
    assert {".xml", ".msh", ".png"} <= {Path(path).suffix for path in real.files}
    assert all(map(os.path.isfile, real.files))
    monkeypatch.setenv("RPENT_CACHE_DIR", str(tmp_path / "cache"))
    model, builds = mujoco.MjModel.from_xml_string("<mujoco/>"), []
    small = dataclasses.replace(real, model=model, files=(str(write("arm.xml", "one")),))
    for edit, expected in [(False, 1), (False, 1), (True, 2)]:
        if edit:
            write("arm.xml", "other")
        cached_scene("key", lambda: builds.append(None) or small, build._CLASSES)
        assert len(builds) == expected


def test_the_fingerprint_covers_code_and_settings_and_edited_code_is_refused(monkeypatch, tmp_path):
    for name in ("macros_private.py", "config/osc_pose.json", "__pycache__/x.pyc"):
        write(tmp_path / "bench" / name, "")
    assert len(list(installation.files_under(tmp_path / "bench"))) == 2
    monkeypatch.setattr(installation, "package_folder", lambda *_: tmp_path / "bench")
    monkeypatch.setitem(sys.modules, "bench", sys)
    installation.require_unedited("bench", "bench")
    write("bench/macros_private.py", "SIMULATION_TIMESTEP = 0.001")
    with pytest.raises(rp.SetupError, match="has changed since it was imported"):
        installation.require_unedited("bench", "bench")


def test_the_pool_loads_an_outdated_scene_again():
    class Watching(StubRobot):
        changed = False

        def inputs_changed(self, task):
            return Watching.changed

        def customizations(self, task=None):
            return ()

    pool, task = ScenePool(), StubRobot().tasks("stub_lift")[0]
    first, second = (pool.use(Watching(), task, lambda thread: thread) for _ in range(2))
    Watching.changed = True
    third = pool.use(Watching(), task, lambda thread: thread)
    assert (second is first, third is first, first.closed) == (True, False, True)
    pool.close()


@pytest.mark.parametrize("config", ["bddl_files: {}", "[not, a, mapping"])
def test_another_installs_config_is_ignored_with_a_warning(config, tmp_path):
    ours = package.task_files()["libero_object"][0][0]
    text = ours.read_text().replace("(:language ", "(:language forked ")
    write(tmp_path / "libero_object" / ours.name, text)
    write("config.yaml", config.format(tmp_path))
    done = run_process(RPENT, "tasks", "libero_object", LIBERO_CONFIG_PATH=str(tmp_path))
    assert (done.returncode, "forked" in done.stdout, "soup" in done.stdout) == (0, False, True)
    assert "LIBERO_CONFIG_PATH" in done.stderr


@pytest.mark.parametrize("name", ["libero", "robosuite"])
def test_another_copy_on_the_path_is_refused(name, monkeypatch, tmp_path):
    other = write(tmp_path / name / "__init__.py", "")
    spec = importlib.util.spec_from_file_location(name, other)
    monkeypatch.setitem(sys.modules, name, importlib.util.module_from_spec(spec))
    distribution = package.DISTRIBUTION if name == "libero" else name
    with pytest.raises(rp.SetupError, match=f"Another copy of {name}, in .* PYTHONPATH"):
        installation.package_folder.__wrapped__(name, distribution)


@pytest.mark.on_libero
def test_a_schedulers_variables_change_nothing(session):
    code = (
        f"import rpent_nb as rp; s = rp.Session(**{KNOWN}); s.robo.set_gripper(1, 2)\n"
        "print(s.sim.data.qpos.tobytes().hex())\n"
        "from rpent_nb.robots.libero import package; package.environments()"
    )
    done = run_process(
        *(sys.executable, "-c", code),
        CUDA_VISIBLE_DEVICES="GPU-5b3c",
        MUJOCO_EGL_DEVICE_ID="77",
        NUMBA_DISABLE_JIT="1",
        NUMBA_NUM_THREADS="0",
    )
    session.robo.set_gripper(1, 2)
    assert done.stdout.strip() == session.sim.data.qpos.tobytes().hex(), done.stderr
    assert done.returncode == 0, done.stderr
    assert "Exception ignored" not in done.stderr
    assert "Ignoring NUMBA_DISABLE_JIT and NUMBA_NUM_THREADS" in done.stderr
