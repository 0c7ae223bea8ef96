import numpy as np
import pytest

import rpent_nb as rp
from rpent_nb.session.episode_view import EpisodeView
from tests.helpers import planner

pytestmark = pytest.mark.on_libero


def pixel_of(meta, point):
    local = np.linalg.inv(meta["camera_to_world"]) @ [*point, 1]
    col, row, depth = np.array(meta["intrinsics"]) @ local[:3]
    return round(row / depth), round(col / depth)


@pytest.mark.parametrize("camera", ["agentview", "wrist"])
def test_back_projection_finds_a_known_pose(session, camera):
    session.robo.move_to([0.0, -0.12, 0.3], target_yaw=0.7)
    top = session.sim.data.body("cream_cheese_1_main").xpos + np.array([0, 0, 0.009])
    row, col = pixel_of(session.robo.view_camera_meta().data["cameras"][camera], top)
    point = session.robo.back_project(row, col, camera=camera).data["xyz"]
    assert point == pytest.approx(top, abs=0.004)
    session.robo.move_to([-0.2, 0.2, 0.4])
    assert session.robo.back_project(row, col, step=1, camera=camera).data["xyz"] == point


def test_images_are_upright_and_not_mirrored(session):
    image = session.images["agentview"].astype(int)
    cap = session.sim.data.body("salad_dressing_1_main").xpos + np.array([0, 0, 0.06])
    row, col = pixel_of(session.robo.view_camera_meta().data["cameras"]["agentview"], cap)
    red, green, blue = image[row, col]
    assert green > red + 15
    assert green > blue
    assert row < 256
    assert col < 256  # The bottle is at -y, and +y is to the right.


def test_a_region_gives_the_centre_and_not_the_near_side(session):
    region = {"row_range": [265, 330], "col_range": [170, 220]}
    data = session.robo.back_project(**region, z_min=0.005).data
    truth = session.sim.data.body("tomato_sauce_1_main").xpos
    assert data["top_center"][:2] == pytest.approx(truth[:2], abs=0.004)
    with pytest.raises(rp.ToolError, match="shows nothing"):
        session.robo.back_project(**region, z_min=1)
    assert not session.result.privileged


def test_pixels_refer_to_the_image_as_it_was_sent(session):
    seen = []

    def body(toolkit):
        seen.append(toolkit.dispatch("view_env_state").images["agentview"].shape)
        seen.append(toolkit.dispatch("back_project", row=100, col=32).data["xyz"])

    session.run(planner=planner(body), image_max_side=128)
    assert seen[0] == (128, 128, 3)
    assert seen[1] == pytest.approx(session.robo.back_project(402, 130).data["xyz"], abs=0.005)


def test_an_earlier_step_can_be_viewed(session):
    first = session.robo.view_env_state()
    session.robo.move_to([0, 0.1, 0.3], gripper=1)
    again = session.robo.view_env_state(step=0)
    assert again.data == first.data
    assert np.array_equal(again.images["wrist"], first.images["wrist"])


def test_the_surface_is_where_the_cameras_see_it(session, table):
    for one in (session, table):
        surface = one.robo.view_env_state().data["surface_z"]
        assert one.robo.back_project(480, 400).data["xyz"][2] == pytest.approx(surface, abs=0.001)


def test_segment_by_name_and_by_point(table):
    assert not table.result.privileged
    bowl = table.robo.segment("the Black Bowl").data
    assert bowl["name"] == "akita_black_bowl_1"
    truth = table.sim.data.body("akita_black_bowl_1_main").xpos
    assert bowl["top_center"][:2] == pytest.approx(truth[:2], abs=0.004)
    top, left, bottom, right = bowl["box"]
    by_point = table.robo.segment(point=[(top + bottom) // 2, (left + right) // 2]).data
    assert by_point["top_center"] == bowl["top_center"]
    assert table.robo.segment("middle drawer").data["name"] == "wooden_cabinet_1_cabinet_middle"
    missing = table.robo.segment("banana").data
    assert not missing["found"]
    assert missing["visible"] == [
        seen["name"] for seen in table.robo.list_objects().data["objects"]
    ]
    table.rewind(0)
    assert table.result.privileged  # What was seen can't be unseen.


def test_a_render_copy_draws_the_same_pixels_and_a_draft_nearly_so(table):
    table.robo.move_to([-0.1, 0.1, 1.1])
    table.sim.model.geom_rgba[:, 0] *= 0.5
    frame, aside = table.images, EpisodeView(table).frame(EpisodeView(table).state_index)
    assert aside.source.scene.use(id) != frame.source.scene.use(id)
    for camera in (*frame, rp.Orbit()):
        image = frame.render(camera, 128)
        assert np.array_equal(aside.render(camera, 128), image)
        assert np.array_equal(aside.depth(camera, 128), frame.depth(camera, 128), equal_nan=True)
        assert np.abs(aside.render(camera, 128, "draft") - image.astype(int)).mean() < 8


@pytest.mark.parametrize(
    "camera", ["wrist", rp.Orbit(30, -60, 0.8), rp.Orbit(200, -80, 1, (0, 0, 0))]
)
def test_points_and_pixels_go_both_ways_and_the_floor_is_flat(session, camera):
    frame = session.images
    view, (rows, cols) = frame.calibration(camera, 64), np.indices((64, 64))
    points = view.back_project(rows, cols, frame.depth(camera, 64))
    assert view.project(points) == pytest.approx(np.stack([rows, cols], axis=-1), abs=1e-6)
    assert (np.abs(points[..., 2]) < 0.002).mean() > 0.4
    assert np.isnan(view.project(view.position - view.rotation[:, 2])).all()


def test_a_pixel_has_its_normal_and_is_marked(table):
    meta = table.robo.view_camera_meta().data["cameras"]["agentview"]
    x, y, z = table.sim.data.body("wooden_cabinet_1_main").xpos
    for point, normal in [([0.15, 0.2, 0.9], [0, 0, 1]), ([x + 0.125, y, z + 0.1], [1, 0, 0])]:
        row, col = pixel_of(meta, point)
        result = table.robo.back_project(row, col)
        assert result.data["normal"] == pytest.approx(normal, abs=0.05)
        assert list(result.images) == ["agentview"]
        assert (result.images["agentview"][row, col] != table.images["agentview"][row, col]).any()
    assert "normal" in table.robo.back_project(511, 511).data


def test_a_region_shows_the_pixels_that_it_kept(session):
    region = {"row_range": [265, 330], "col_range": [170, 220]}
    result = session.robo.back_project(**region, z_min=0.005)
    tinted = (result.images["agentview"] != session.images["agentview"]).any(axis=2)
    assert tinted.sum() == tinted[265:331, 170:221].sum() == result.data["pixels"] < 66 * 51
    floor = session.robo.back_project(**region, z_max=0.001).data
    assert floor["normal"] == pytest.approx([0, 0, 1], abs=0.02)
    saved = rp.load(session.output_dir).trace[0].result.images
    assert saved.labels == result.images.labels
