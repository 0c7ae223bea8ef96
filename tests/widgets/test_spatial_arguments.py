"""Which of a call's arguments are drawn, and where."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rpent_nb as rp
from rpent_nb.testing import ToolCall
from rpent_nb.widgets import Cameras
from rpent_nb.widgets.state.spatial_arguments import SpatialArguments
from tests.helpers import play_known, scripted

A, B = [0.1, 0.2, 0.3], [0, 0, 1]
NAMES = ["x", "y", "z", "row", "col", "row_range", "col_range", "pose", "point", "camera", "step"]
ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.sampled_from(NAMES), inner),
    max_leaves=6,
)


@pytest.mark.parametrize(
    ("arguments", "points", "pixels"),
    [
        ({"a": A, "via": [A, B], "speed": 2}, ["a", "via[0]", "via[1]"], []),
        ({"x": 0, "y": 0, "z": 1, "end_x": 1, "end_y": 0, "end_z": 1}, ["xyz", "end"], []),
        ({"stops": [{"x": 0, "y": 0, "z": 1}, {"at": A}]}, ["stops[0]", "stops[1].at"], []),
        ({"pose": [*A, 0, 0, 0, 1], "quat": [0, 0, 0, 1]}, ["pose"], []),
        ({"delta_xyz": A, "rpy": A, "offsets": [A], "axis": B, "rgb": [9, 9, 9]}, [], []),
        ({"xyz": A, "relative": True}, [], []),
        ({"xyz": A, "frame": "hand"}, [], []),
        (
            {"pixels": [[1, 2], [3.5, 4]], "row": 1, "col": 2},
            [],
            ["pixels[0]", "pixels[1]", "pixel"],
        ),
        ({"grab": [1, 2], "size": [8, 8], "camera": "wrist"}, [], ["grab"]),
        ({"pair": [1, 2], "point": [0.1, 0.2], "pixel_xy": [5, 6]}, [], []),
    ],
)
def test_places_are_known_by_their_shapes_and_names(arguments, points, pixels):
    found = SpatialArguments.of(arguments)
    assert [point.label for point in found.points] == points
    assert [pixel.label for pixel in found.pixels] == pixels


def test_every_place_that_a_built_in_tool_takes_is_found(session):
    for tool in session.tools.values():
        schema = tool.schema.parameters
        lists = {name: one for name, one in schema["properties"].items() if "maxItems" in one}
        found = SpatialArguments.of({n: [5] * one["maxItems"] for n, one in lists.items()}, schema)
        labels = {place.label for place in (*found.points, *found.pixels)}
        assert labels == lists.keys() - {"col_range"}, tool.name
    near = {"near": {"size_9_shoe": [*A, 1.5]}}
    assert SpatialArguments.of(near, session.tools["locate"].schema.parameters).points


@given(st.dictionaries(st.sampled_from(NAMES), ANY_JSON, max_size=4))
def test_any_arguments_give_only_finite_places(arguments):
    found = SpatialArguments.of(arguments)
    places = [*(point.xyz for point in found.points), *(pixel.corners for pixel in found.pixels)]
    assert all(np.isfinite(place).all() for place in places)


def pixels_on(eye, count):
    """The row and column of each tile's targets, once so many are drawn in all."""

    def targets(frame):
        return [tile["marks"].get("targets", []) for tile in frame["tiles"]]

    frame = eye.wait("frame", lambda frame: sum(map(len, targets(frame))) == count)
    return [[np.multiply(at, 512)[::-1] - 0.5 for at, _ in tile] for tile in targets(frame)]


def test_a_tools_own_defaults_and_descriptions_count_also_in_a_saved_run(session, wire):
    @session.tool(privileged=False)
    def wipe(corners: list[list[int]], v: list[float], camera: str = "wrist") -> dict:
        """Wipe a patch.

        Args:
            corners: Its corners.
            v: The direction to wipe in.
            camera: Whose image they are in.
        """
        return {}

    session.robo.wipe([[10, 20], [30, 40]], [0.0, 0.0, 0.1])
    for subject in (session, rp.load(session.output_dir)):
        eye = wire(Cameras, subject)
        eye.part._view_model.show_call(1)
        agentview, wrist = pixels_on(eye, 2)
        assert agentview == []
        assert np.array(wrist) == pytest.approx(np.array([[10, 20], [30, 40]]), abs=0.1)


def test_a_pixel_stays_on_its_thing_when_its_camera_has_moved(session, wire):
    pixel = {"row": 250, "col": 260, "camera": "wrist"}
    xyz = session.preview("back_project", **pixel).data["xyz"]
    play_known(session, last=1)
    now = session.images.calibration("wrist").project(xyz)
    assert np.abs(now - [250, 260]).max() > 20
    eye = wire(Cameras, session)
    region = {"row_range": [1, 9], "col_range": [1, 9], "camera": "wrist"}
    calls = [pixel | {"step": 0}, pixel | {"step": 9}, region, region | {"step": 0}]
    run = session.start(
        planner=scripted(*(ToolCall("back_project", c) for c in calls)), paused=True
    )
    agentview, [wrist] = pixels_on(eye, 1)
    assert (agentview, wrist) == ([], pytest.approx(now, abs=0.5))
    for drawn in ([], ["boxes"], []):
        run.step(), run.next(60)
        eye.part._view_model.refresh()
        label = f"call {len(session.trace)} "
        eye.wait(
            "frame",
            lambda f, at=label, names=drawn: (
                f["timeline"]["label"].startswith(at) and list(f["tiles"][1]["marks"]) == names
            ),
        )
    run.stop()
