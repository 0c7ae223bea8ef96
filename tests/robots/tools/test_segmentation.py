import numpy as np
import pytest

import rpent_nb as rp
from rpent_nb._util.images import jpeg
from rpent_nb.env.image_labels import draw_labels
from rpent_nb.robots.mujoco_sim.render.renderer import Renderer
from rpent_nb.robots.mujoco_sim.state_renderer import MujocoStateRenderer
from rpent_nb.tools.result import ImageLabel
from rpent_nb.widgets.html import render
from rpent_nb.widgets.html.tile_images import data_url
from tests.helpers import move_object, planner, python

pytestmark = pytest.mark.on_libero

BOTTLE = (-0.2, -0.08)


def by_camera(session, **options):
    return session._dispatcher(perception="rgbd", **options)


def near(objects, xy):
    return [one for one in objects if np.hypot(*np.subtract(one["top_center"][:2], xy)) < 0.02]


def overlap(one, other):
    def area(box):
        return np.prod(np.maximum(np.subtract(box[2:], box[:2]) + 1, 0))

    shared = area([*np.maximum(one[:2], other[:2]), *np.minimum(one[2:], other[2:])])
    return shared / (area(one) + area(other) - shared)


@pytest.mark.parametrize("size", [256, 512, 1024])
def test_each_object_is_listed_once_and_neither_the_robot_nor_the_room(session, size, monkeypatch):
    monkeypatch.delattr(MujocoStateRenderer, "segmentation")
    objects = by_camera(session, image_size=size).dispatch("list_objects").data["objects"]
    assert [one["number"] for one in objects] == list(range(1, 8))
    assert len(near(objects, BOTTLE)) == len(near(objects, (0.005, 0.258))) == 1
    assert not session.result.privileged


def test_segment_follows_an_object_in_both_cameras(session):
    move_object(session, "salad_dressing_1", dx=0.08, dy=0.02)
    for camera in ("agentview", "wrist"):
        [bottle] = near(session.robo.list_objects(camera).data["objects"], (-0.12, -0.06))
        found = session.robo.segment(point=bottle["point"], camera=camera).data
        assert (found["box"], found["top_center"]) == (bottle["box"], bottle["top_center"])
    assert near(session.robo.list_objects(step=0).data["objects"], BOTTLE)


@pytest.mark.parametrize("base", ["cream_cheese_1", "plate_1", "wooden_cabinet_1"])
def test_a_bowl_is_told_from_what_it_stands_on(table, base):
    top = table.robo.segment(base).data["top_center"]
    table.sim.data.joint("akita_black_bowl_1_joint0").qpos[:3] = np.add(top, [0, 0, 0.005])
    table.robo.set_gripper(-1, 10)
    truth = table.robo.segment("black bowl").data
    objects = by_camera(table).dispatch("list_objects").data["objects"]
    assert max(overlap(one["box"], truth["box"]) for one in objects) > 0.9


def test_what_is_no_object_says_so(session):
    assert "robot itself" in session.robo.segment(point=[60, 256]).data["reason"]
    assert "No object stands" in session.robo.segment(point=[500, 10]).data["reason"]
    for arguments, message in [
        ({}, "either prompt or point"),
        ({"point": [0, 512]}, "col=512 is outside"),
        ({"prompt": "milk"}, "Give point=.*--sam3-endpoint or --molmo-endpoint"),
    ]:
        with pytest.raises(rp.ToolError, match=message):
            session.call("segment", **arguments)


def test_the_numbered_picture_outlasts_a_rewind_and_a_reload(session):
    result = session.robo.list_objects("wrist")
    tags = [ImageLabel(str(one["number"]), *one["point"]) for one in result.data["objects"]]
    expected = draw_labels(session.images["wrist"], tags, 512)
    assert (expected != session.images["wrist"]).any()
    session.robo.move_to([-0.1, 0.1, 0.3])
    saved = rp.load(session.output_dir)
    session.rewind(0)
    session.robo.set_gripper(1)
    for one in (result, saved.trace[0].result):
        assert list(one.images) == ["wrist"]
        assert data_url(expected) in render.to_html(one)
    assert np.array_equal(result.images["wrist"], expected)


def test_a_planner_gets_the_picture_and_gets_it_again_at_another_size(session):
    got = []

    def first(toolkit):
        got.extend(toolkit.encode_images(toolkit.dispatch("list_objects").images))

    def second(toolkit):
        messages = rp.load(session.output_dir).transcript
        got.extend(toolkit.recall_images(next(one for one in messages if one.role == "tool")))

    session.run(planner=planner(first))
    session.run(planner=planner(second), image_size=256)
    images = session.trace[0].result.images
    assert [one.data for one in got] == [jpeg(images.render("agentview", n)) for n in (512, 256)]


def test_code_gets_it_and_so_does_the_model_that_wrote_the_code(session):
    code = "int(robo.list_objects().images['agentview'].sum())"
    cell = python(session, code, images="on-demand")
    numbered = session.trace[-1].result.images["agentview"]
    assert cell.data["value"] == str(numbered.sum())
    assert np.array_equal(cell.images["agentview"], numbered)
    assert np.array_equal(cell.images["wrist"], session.images["wrist"])
    assert rp.load(session.output_dir).trace[0].result.images.labels == cell.images.labels


def test_no_colour_is_drawn_under_no_images(session, monkeypatch):
    monkeypatch.delattr(Renderer, "colour")
    result = by_camera(session, no_images=True).dispatch("list_objects")
    [bottle] = near(result.data["objects"], BOTTLE)
    assert not result.images
    assert "colour" not in bottle
