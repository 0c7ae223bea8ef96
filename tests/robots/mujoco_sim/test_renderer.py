import contextlib
import copy
import gc
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from rpent_nb.env.camera import Orbit
from tests.helpers import wait_until
from tests.robots.mujoco_sim.assets import digest, mujoco, scene_xml

# isort: split
from rpent_nb.robots.mujoco_sim.render import gl_backend, gl_calls, visible_faces
from rpent_nb.robots.mujoco_sim.render.renderer import Renderer

pytestmark = pytest.mark.slow

FROM_ABOVE = Orbit(azimuth=30, elevation=-80, distance=1.5, target=(0, 0, 0.3))  # It sees no sky.


@pytest.fixture(scope="module")
def xml(tmp_path_factory):
    return scene_xml(tmp_path_factory.mktemp("assets"))


def posed(xml):
    model = mujoco.MjModel.from_xml_string(xml)
    data = mujoco.MjData(model)
    mujoco.mj_forward(model, data)
    return model, data


@pytest.fixture
def scene(xml):
    model, data = posed(xml)
    with contextlib.closing(Renderer(model)) as renderer:
        yield renderer, data


@pytest.fixture
def drawings(monkeypatch):
    """A list that gets the number of geoms in each of MuJoCo's drawings."""
    counts, render = [], mujoco.mjr_render

    def counted(viewport, scene, context):
        counts.append(scene.ngeom)
        render(viewport, scene, context)

    monkeypatch.setattr(mujoco, "mjr_render", counted)
    return counts


def random_views(count):
    """Cameras all around, some of them under the floor or inside a mesh, with their sizes."""
    rng = np.random.default_rng(0)
    for _ in range(count):
        target = tuple(rng.uniform(-0.3, 0.6, 3))
        orbit = Orbit(rng.uniform(0, 360), rng.uniform(-89, 20), rng.uniform(0.3, 1.6) ** 3, target)
        yield orbit, int(rng.integers(16, 160))


def mujocos_images(model, data, views):
    """Draw with MuJoCo alone, on a thread of its own so that no other context is disturbed."""

    def draw():
        gl = gl_backend.make_context()
        gl.make_current()
        context = mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_50)
        scene, options, camera = mujoco.MjvScene(model, 100), mujoco.MjvOption(), mujoco.MjvCamera()
        options.geomgroup[0] = 0
        for orbit, size in views:
            camera.azimuth, camera.elevation = orbit.azimuth, orbit.elevation
            camera.distance, camera.lookat = orbit.distance, orbit.target
            mujoco.mjv_updateScene(model, data, options, None, camera, 7, scene)
            mujoco.mjr_resizeOffscreen(size, size, context)
            mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, context)
            mujoco.mjr_render(viewport := mujoco.MjrRect(0, 0, size, size), scene, context)
            mujoco.mjr_readPixels(
                image := np.empty((size, size, 3), np.uint8), None, viewport, context
            )
            yield image[::-1]
        context.free()
        gl.free()

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(list, draw()).result()


@pytest.mark.parametrize(
    ("old", "new", "count"),
    [
        ("", "", 40),
        ('castshadow="false"', 'castshadow="true"', 1),
        ('size="2 2 .1"', 'size="0 0 1" material="mirror"', 8),
        ("<light", '<flexcomp name="f" type="grid" count="9 9 1" dim="2" pos="0 0 .3"/><light', 2),
    ],
)
def test_exact_images_are_mujocos_own_from_any_view(xml, old, new, count):
    model, data = posed(
        xml.replace(old, new).replace(
            "<asset>", '<visual><quality shadowsize="256"/></visual><asset>'
        )
    )
    if "mirror" in new:
        model.geom_matid[0] = -1  # MuJoCo reflects only in the first.
    views, before = list(random_views(count)), digest(model)
    with contextlib.closing(Renderer(model)) as renderer:
        ours = [renderer.colour(data, orbit, size, "exact") for orbit, size in views]
    assert digest(model) == before
    for image, theirs, view in zip(ours, mujocos_images(model, data, views), views, strict=True):
        assert np.array_equal(image, theirs), view


def test_culling_faces_leaves_few_of_them_and_changes_no_image(scene, monkeypatch):
    renderer, data = scene
    kept, gather = [], visible_faces.gather

    def counted(mesh, faces, *corners):
        kept.append(len(faces) / len(mesh.faces))
        gather(mesh, faces, *corners)

    def images(renderer):
        for orbit, size in random_views(12):
            yield renderer.colour(data, orbit, size, "fast")
            yield renderer.colour(data, orbit, size, "draft")
            yield from renderer.segmentation(data, orbit, size)

    monkeypatch.setattr(visible_faces, "gather", counted)
    monkeypatch.setattr(gl_calls, "is_software", lambda: True)
    culled = list(images(renderer))
    assert np.mean(kept) < 0.25
    kept.clear()
    monkeypatch.setattr(gl_calls, "is_software", lambda: False)  # As on a GPU.
    with contextlib.closing(Renderer(renderer._model)) as whole:
        for image, expected in zip(culled, images(whole), strict=True):
            assert np.array_equal(image, expected, equal_nan=True)
    assert not kept


def test_depth_is_the_same_whatever_was_drawn_before(scene):
    renderer, data = scene
    with contextlib.closing(Renderer(renderer._model)) as depth_only:
        for orbit, size in [(FROM_ABOVE, 64), *random_views(20)]:
            renderer.colour(data, orbit, size, "fast")
            expected = depth_only.depth(data, orbit, size)
            assert np.array_equal(renderer.depth(data, orbit, size), expected, equal_nan=True)


def test_depth_comes_from_the_drawing_of_the_colours_or_of_the_masks(scene, drawings):
    renderer, data = scene
    renderer.colour(data, FROM_ABOVE, 64, "fast")
    renderer.depth(data, FROM_ABOVE, 64)
    assert drawings[1:] == [1]  # The translucent mesh, which left no depth.
    renderer._model.geom_rgba[:, 3] = 1
    drawings.clear()
    renderer.colour(data, FROM_ABOVE, 64, "fast")
    renderer.depth(data, FROM_ABOVE, 64)
    assert len(drawings) == 1
    renderer.segmentation(data, FROM_ABOVE, 80)
    renderer.depth(data, FROM_ABOVE, 80)
    renderer.segmentation(data, FROM_ABOVE, 80)
    assert len(drawings) == 2


def test_any_change_to_the_scene_is_drawn(scene):
    renderer, data = scene
    model, seen = renderer._model, set()
    for array in (model.light_diffuse, model.mat_specular, model.geom_rgba, data.geom_xpos, None):
        seen.add(renderer.colour(data, 0, 48, "fast").tobytes())
        if array is not None:
            array *= 0.5
    assert len(seen) == 5


def test_copies_of_a_model_share_one_context_until_the_last_is_gone(xml, drawings):
    def gl_threads():
        return {thread for thread in threading.enumerate() if thread.name == "rpent-gl"} - others

    others = set(threading.enumerate())
    model, data = posed(xml)
    original = Renderer(model)
    twin = Renderer(copy.copy(model), original.canvas)
    assert np.array_equal(original.colour(data, 0, 64, "fast"), twin.colour(data, 0, 64, "fast"))
    assert len(drawings) == len(gl_threads()) == 1
    original.close()
    original.close()
    assert twin.colour(data, 0, 32, "fast").any()
    del twin
    gc.collect()
    wait_until(lambda: not gl_threads())
