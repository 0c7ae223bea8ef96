"""What can be located, with the calibration and the depth that there are."""

import math

import numpy as np
import pytest

from rpent_nb.errors import ToolError, UsageError
from rpent_nb.robots.robodojo.observation import CameraData, Observation
from rpent_nb.robots.robodojo.rig import CameraMount, RigSpec, load_rig
from tests.helpers import write
from tests.robots.robodojo.stand_in import BLOCK, BLOCK_SIDE, TABLE_Z

CORNER = BLOCK + BLOCK_SIDE / 2 * np.array([-1, -1, 1])  # Of its top, near the robot.
LOCATING = {"locate_on_plane", "triangulate", "view_camera_meta"}
WITH_DEPTH = {"back_project", "segment", "list_objects"}
WRIST = "cam_right_wrist"
DOWN = {"target_yaw": 1.57, "target_pitch": 0, "target_roll": 0, "arm": "right"}


@pytest.mark.parametrize("given", [{"rig": "arx_x5"}, {"sends": ["matrices"]}], ids=str)
def test_a_point_is_found_on_the_table_and_by_triangulation(by_hand, given):
    session, world = by_hand(**given)
    robo = session.robo
    assert session.tools.keys() & (LOCATING | WITH_DEPTH) == LOCATING
    on_table = [-0.2, 0.1, TABLE_Z]
    for camera in ("cam_head", "cam_left_wrist"):
        found = robo.locate_on_plane(world.pixel(camera, on_table), camera).data
        assert math.dist(found["xyz"], on_table) < 0.005
    low = robo.locate_on_plane(world.pixel("cam_head", CORNER)).data
    corrected = np.add(low["xyz"][:2], BLOCK_SIDE * np.array(low["xy_per_z"]))
    assert math.dist(corrected, CORNER[:2]) < 0.003

    robo.move_pose([0.15, -0.2, 0.9], **DOWN)
    step, before = len(session.trace), world.pixel(WRIST, CORNER)
    robo.move_to([0.22, -0.2, 0.9], arm="right")
    now = world.pixel(WRIST, CORNER)
    for other in (
        {"other_camera": "cam_head", "other_point": world.pixel("cam_head", CORNER)},
        {"other_camera": WRIST, "other_step": step, "other_point": before},
        {"other_camera": WRIST, "other_step": step},
    ):
        found = robo.triangulate(now, WRIST, **other)
        assert math.dist(found.data["xyz"], CORNER) < 0.003
        assert list(found.images) == [other["other_camera"]]
    assert math.dist(found.data["other_point"], before) < 2

    plain = world.pixel(WRIST, [0.28, -0.15, TABLE_Z])
    for arguments, problem in [
        ((plain, WRIST, "cam_head"), "No one place"),
        ((now, WRIST, WRIST, now), "same place"),
        ((now, WRIST, "cam_head", [200, 480]), "different spots"),
        (([384, 0], WRIST, "cam_head"), "choose from 0-383"),
    ]:
        with pytest.raises(ToolError, match=problem):
            robo.triangulate(*arguments)
    with pytest.raises(ToolError, match="looks at nothing"):
        robo.locate_on_plane([100, 100], z=2)


def test_without_calibration_nothing_that_locates_is_offered_and_the_lack_is_named(by_hand):
    session, _ = by_hand(sends=["depth"])
    assert not session.tools.keys() & (LOCATING | WITH_DEPTH | {"pick_up"})
    prompt = session.prompts().system
    assert "None is calibrated" in prompt
    assert not any(f"`{name}`" in prompt for name in LOCATING | WITH_DEPTH)
    lack = "no intrinsic_matrix or extrinsic_matrix for cam_head, cam_left_wrist.*--rig arx_x5"
    with pytest.raises(ToolError, match=lack):
        session.call("triangulate")
    assert "No tool can locate" in (session.output_dir / "run.log").read_text()
    assert session.robo.view_env_state().images["cam_head"].shape == (384, 512, 3)


def test_a_head_camera_alone_locates_only_on_a_plane(by_hand):
    text = (
        "[cameras.cam_head]\nfocal = 144.07\nposition = [0, -0.41, 1.308]\nforward = [0, 1, -1.732]"
    )
    write("rig.toml", "\ufeff" + text.replace("\n", "\r\n\r\n"))
    session, world = by_hand(rig="rig.toml")
    assert session.tools.keys() & LOCATING == LOCATING - {"triangulate"}
    assert list(session.robo.view_camera_meta().data["cameras"]) == ["cam_head"]
    found = session.robo.locate_on_plane(world.pixel("cam_head", CORNER), z=CORNER[2]).data
    assert math.dist(found["xyz"], CORNER) < 0.003
    with pytest.raises(ToolError, match="cam_head"):
        session.robo.locate_on_plane([1, 1], WRIST)


def test_with_depth_the_usual_measurements_work(by_hand):
    session, world = by_hand(sends=["matrices", "depth"])
    top = BLOCK + np.array([0, 0, BLOCK_SIDE / 2])
    found = session.robo.back_project(*world.pixel("cam_head", top)).data
    assert math.dist(found["xyz"], top) < 0.004
    (block,) = session.robo.list_objects().data["objects"]
    assert math.dist(block["top_center"], top) < 0.006


def test_an_image_with_an_off_centre_principal_point_is_resampled():
    colour, depth = np.zeros((60, 80, 3), np.uint8), np.full((60, 80), 2.0)
    colour[19:22, 49:52] = 255
    intrinsics = np.array([[100, 0, 45], [0, 120, 26], [0, 0, 1.0]])
    observation = Observation(
        {}, {}, {"cam_head": CameraData(colour, depth, intrinsics, np.eye(4))}, 0
    )
    by_file = {"cam_head": CameraMount(focal=(200, 240), principal_point=(90.5, 52.5), width=160)}
    for cameras in ({}, by_file):
        image = RigSpec(camera_axes="opencv", cameras=cameras).image("cam_head", observation)
        row, col = np.argwhere(image.colour[..., 0] > 128).mean(axis=0).round().astype(int)
        point = image.camera.back_project(row, col, image.depth)
        assert point == pytest.approx([0.1, -0.1, 2], abs=0.011)


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("surface = 1", "Did you mean surface_z"),
        ("surface_z = nan", "finite"),
        ("surface_z =", "not TOML"),
        ("[cameras.head]\nfocal = 300", "Choose from: cam_head"),
        ("[cameras.cam_head]\nposition = [0, 0, 1]", "both position and forward"),
        ("[cameras.cam_head]\nposition = [0, 0, 1]\nforward = [0, 0, -1]", "parallel to up"),
    ],
)
def test_a_bad_rig_file_is_refused(text, problem):
    write("rig.toml", text)
    with pytest.raises(UsageError, match=f"rig.toml.*{problem}"):
        load_rig("rig.toml")
