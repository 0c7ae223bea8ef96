"""The widgets on robots that lack a capability, an arm, depth or square cameras."""

import io

import numpy as np
import PIL.Image
import pytest
from playwright.sync_api import expect

import rpent_nb as rp
from rpent_nb.env.registry import robot_registry
from rpent_nb.testing import BareStubRobot, StubRobot, ToolCall, TwoArmStubRobot
from rpent_nb.testing.stub import BareStubEnv, StubEnv
from rpent_nb.widgets import Cameras, Controls, Panel, TraceView, plot_hand_path
from rpent_nb.widgets.dashboard.server import dashboard_of
from tests import browser
from tests.browser import press
from tests.helpers import KNOWN_CALLS, grip, play_known, scripted, wait_until


class UntrackedEnv(BareStubEnv):
    """It can restore its state, but does not report where its end effector is."""

    def restore(self, state):
        self._data.state[:] = state


class Untracked(StubRobot):
    env_class = UntrackedEnv


class UnrestorableEnv(BareStubEnv):
    """It reports where its end effector is, but can't restore its state."""

    hand_position = StubEnv.hand_position
    gripper = StubEnv.gripper


class Unrestorable(StubRobot):
    env_class = UnrestorableEnv


class Armless(BareStubRobot):
    def tools(self, *args, **kwargs):
        return []


class FewerCameras(BareStubRobot):
    """Only its first task has the gripper's camera."""

    def load(self, task):
        names = ["front"] if task.index else ["front", "gripper"]
        cameras = {name: self.camera_mounts[name] for name in names}
        return BareStubEnv(lambda *_: False, cameras, self.spec_arms)


@pytest.fixture
def session_on(monkeypatch):
    """Opens a session on a robot class. It is closed after the test."""
    sessions = []

    def open_session(robot, **options):
        monkeypatch.setitem(robot_registry._registered, "variant", robot)
        sessions.append(rp.Session(robot="variant", suite="stub_basket", task=0, **options))
        return sessions[-1]

    yield open_session
    for session in sessions:
        session.close()


@pytest.fixture
def bare(session_on):
    return session_on(BareStubRobot, image_size=320)


def decoded(picture):
    return np.asarray(PIL.Image.open(io.BytesIO(picture)), dtype=int)


def fine_frame(eye, state):
    return eye.wait("frame", lambda frame: frame["fine"] and frame["tiles"][0]["state"] == state)


@pytest.mark.parametrize(
    ("robot", "previews"), [(StubRobot, True), (Unrestorable, False), (Untracked, False)]
)
def test_a_path_is_previewed_only_if_the_robot_restores_and_tracks_its_hand(
    session_on, wire, robot, previews
):
    session = session_on(robot)
    eye = wire(Cameras, session)
    run = session.start(planner=scripted(KNOWN_CALLS[0]), paused=True)
    run.next(60)
    eye.wait("frame", lambda frame: frame["tiles"][0]["marks"].get("targets"))
    requested, _ = eye.part._view_model.path_preview._requested
    assert (requested is not None) == previews
    assert run.stop().steps == 0


def test_stored_images_are_shown_undistorted_and_there_is_no_free_camera(bare, wire):
    eye = wire(Cameras, bare)
    start = bare.images
    assert fine_frame(eye, 0)["cameras"] == ("front", "gripper", "overhead")
    play_known(bare, last=2)
    for view in (eye, wire(Cameras, rp.load(bare.output_dir))):
        frame = fine_frame(view, bare.result.steps)
        pictures = [decoded(picture) for picture in frame["buffers"]]
        assert [picture.shape[:2] for picture in pictures] == [(384, 512), (512, 384)]
        assert np.abs(pictures[1] - bare.images.render("gripper", 512)).mean() < 3
        assert np.abs(pictures[1] - start.render("gripper", 512)).mean() > 3
        assert frame["no_depth"] == ["overhead"]
    ends = {0, *(call.state for call in bare.trace)}
    assert {frame["tiles"][0]["state"] for frame in eye.all("frame")} <= ends
    eye.send("seek", position=3)
    fine_frame(eye, 3)
    for camera in ("free", rp.Orbit()):
        with pytest.raises(rp.UsageError, match="free camera"):
            Cameras(bare, camera)
    with pytest.raises(rp.UsageError, match="plot the hand"):
        plot_hand_path(bare)


@pytest.mark.parametrize(("index", "camera"), [(0, "front"), (1, "gripper")])
def test_marks_and_the_pointer_agree_with_the_tools_on_any_shape(bare, wire, index, camera):
    eye = wire(Cameras, bare)
    height, width = bare.images.calibration(camera).shape
    place = [200.5 / width, 220.5 / height]
    x, y, z = xyz = bare.call("back_project", row=220, col=200, camera=camera).data["xyz"]
    eye.wait("frame")
    eye.send("hover", index=index, x=place[0], y=place[1])
    assert eye.wait("probe")["text"] == f"row 220  col 200\nx {x:.3f}  y {y:.3f}  z {z:.3f}"

    pixel = ToolCall("back_project", {"row": 220, "col": 200, "camera": camera})
    run = bare.start(planner=scripted(pixel, ToolCall("move_to", {"xyz": xyz})), paused=True)
    for n in (1, 2):
        label = f"call {n} · step 0"
        frame = eye.wait(
            "frame", lambda f, at=label: f["timeline"]["label"] == at and f["tiles"][index]["marks"]
        )
        assert frame["tiles"][index]["marks"]["targets"][0][0] == pytest.approx(place, abs=1e-3)
        run.step()


def test_a_camera_without_depth_gives_pixels_and_no_error(bare, panel_on):
    panel = panel_on(bare)
    panel.eye.send("depth", index=0, on=True)
    panel.eye.wait("frame", lambda frame: frame["tiles"][0]["depth"])
    panel.eye.send("camera", index=0, name="overhead")
    frame = panel.eye.wait("frame", lambda frame: frame["tiles"][0]["camera"] == "overhead")
    assert not frame["tiles"][0]["depth"]
    panel.eye.send("hover", index=0, x=0.5, y=0.25)
    assert panel.eye.wait("probe")["text"] == "row 60  col 160"
    bare.start(planner=scripted(ToolCall("back_project", {"row": 1, "col": 1})), paused=True)
    panel.hands.read("1. back_project")
    panel.eye.send("click", index=0, x=0.5, y=0.25, centre=False)
    wait_until(lambda: panel.hands.find("col").value == "160")
    assert not panel.cameras.error


def test_the_cameras_are_those_of_the_episode_after_a_reset(session_on, wire):
    session = session_on(FewerCameras)
    eye = wire(Cameras, session)
    assert len(eye.wait("frame")["tiles"]) == 2
    session.reset(task=1)
    frame = eye.wait("frame", lambda frame: frame["cameras"] == ("front",))
    assert [tile["camera"] for tile in frame["tiles"]] == ["front"]


def test_nothing_offers_to_restore_a_robot_that_cannot(bare, session, wire):
    for subject, can_restore in ((bare, False), (session, True)):
        assert wire(TraceView, subject).wait("page")["can_restore"] == can_restore
        with pytest.raises(rp.UsageError, match="no controls") as error:
            Controls(rp.load(subject.output_dir))
        assert ("Reopen" in str(error.value)) == can_restore


def test_a_result_shows_its_stored_images_after_the_session_has_closed(bare):
    result = bare.run(planner=scripted(grip(1)))
    bare.close()
    assert result._repr_html_().count("<img") == 3


@pytest.mark.parametrize("robot", [BareStubRobot, TwoArmStubRobot])
def test_jogging_needs_no_capability_and_moves_the_first_arm(session_on, panel_on, robot):
    session = session_on(robot)
    panel = panel_on(session)
    start = np.array(session.call("view_env_state").data["hand_xyz"])
    panel.hands.press("Jog")
    panel.hands.press("+z")
    wait_until(lambda: session.trace[-1].tool == "move_to" or panel.controls.error)
    assert session.trace[-1].result.data["hand_xyz"] - start == pytest.approx(
        [0, 0, 0.02], abs=3e-3
    )
    fine_frame(panel.eye, session.result.steps)


def test_the_jog_tab_and_its_buttons_need_their_tools(session_on, session, opened, hands_on):
    def buttons(hands):
        hands.root._view_model.refresh()
        return {widget.description for widget in hands.visible() if hasattr(widget, "click")}

    assert {"Tools", "Jog"} & buttons(hands_on(opened(Panel, session_on(Armless)))) == {"Tools"}
    hands = hands_on(opened(Controls, session))
    hands.press("Jog")
    session.disable_tools("rotate_wrist")
    assert {"+z", "+yaw"} & buttons(hands) == {"+z"}
    session.disable_tools("move_to")
    assert {"Jog", "+z", "Check connection"} & buttons(hands) == {"Check connection"}


@pytest.mark.slow
def test_the_page_fits_a_robot_with_no_capability(bare, tmp_path):
    play_known(bare, last=1)
    xyz = bare.call("back_project", row=180, col=80, camera="front").data["xyz"]
    bare.start(planner=scripted(ToolCall("move_to", {"xyz": xyz})), paused=True)
    with browser.open_page() as page:
        page.goto(dashboard_of(bare, 0).url)
        expect(page.locator(".rp-cameras")).to_have_attribute("data-fine", "true")
        canvases = page.locator(".rp-tile canvas")
        boxes = [canvas.bounding_box() for canvas in canvases.all()]
        ratios = [box["width"] / box["height"] for box in boxes]
        assert ratios == pytest.approx([4 / 3, 3 / 4], abs=0.01)
        expect(canvases.first).to_have_attribute("data-marks", "target")
        # The right-hand side of the target's yellow ring, which is 6/300 of the width in radius.
        ring = "c => [...c.getContext('2d').getImageData(128 + 10, 288, 1, 1).data]"
        assert canvases.first.evaluate(ring) == [0xFF, 0xD2, 0x3F, 0xFF]
        canvases.first.hover(position={"x": boxes[0]["width"] / 4, "y": boxes[0]["height"] * 0.75})
        readout = page.locator(".rp-readout").first
        expect(readout).to_contain_text("col")
        _, row, _, col, *_ = readout.inner_text().split()
        assert [int(row), int(col)] == pytest.approx([180, 80], abs=2)
        page.screenshot(path=tmp_path / "panel.png")

        expect(page.get_by_role("button", name="Details")).to_have_count(2)
        for name in ("Rewind here", "Fork here", "Check out"):
            expect(page.get_by_role("button", name=name)).to_have_count(0)
        camera = page.get_by_label("Camera", exact=True).first
        expect(camera.locator("option")).to_have_text(["front", "gripper", "overhead"])
        expect(page.get_by_role("button", name="Depth")).to_have_count(2)
        camera.select_option("overhead")
        expect(page.get_by_role("button", name="Depth")).to_have_count(1)
        press(page, "Step")
        expect(page.locator(".rp-title")).to_contain_text("finish")
        expect(page.locator(".rp-error:visible")).to_have_count(0)
        assert not page.problems
