"""What works, and what is refused without a trace, on robots that lack a capability."""

import contextlib
import dataclasses

import av
import numpy as np
import pytest

import rpent_nb as rp
from rpent_nb.env import Orbit
from rpent_nb.env.sim_thread import find_loaded
from rpent_nb.errors import ToolError, UsageError
from rpent_nb.export.verify import verify
from rpent_nb.export.video import write_video
from rpent_nb.testing import BareStubRobot, ScriptedServer, StubRobot, TwoArmStubRobot, call
from rpent_nb.testing.stub import BareStubEnv
from tests.env.plugins import files_under, registered, stub_session

UP = [0, 0, 1, 0, 0, 0, -1]
HERE = [0, 0, 0.3]
THERE = [0, 0.1, 0.2]


class RestorableEnv(BareStubEnv):
    def restore(self, state):
        self._data.state[:] = state


class SceneBySeedEnv(RestorableEnv):
    scenes = ("kitchen", "garage")

    def reset(self, seed):
        scene = self.scenes[seed]
        start = super().reset(seed)
        return dataclasses.replace(start, instruction=f"tidy the {scene}", scene_key=scene)


class NoVerdictEnv(BareStubEnv):
    def step(self, action):
        return dataclasses.replace(super().step(action), solved=None)


def robot_with(env_class):
    return type("Variant", (BareStubRobot,), {"env_class": env_class})


@pytest.fixture(autouse=True, scope="module")
def _robots_are_registered():
    with registered(
        bare=BareStubRobot,
        restorable=robot_with(RestorableEnv),
        scene_by_seed=robot_with(SceneBySeedEnv),
        no_verdict=robot_with(NoVerdictEnv),
    ):
        yield


def live_state(session):
    return session._sim_thread.run(lambda env: env._data.state.tolist())


@contextlib.contextmanager
def refused_without_a_trace(session):
    def everything():
        record = list(session.trace), list(session.branches), session.result
        return live_state(session), record, files_under(session.output_dir.parent)

    before = everything()
    with pytest.raises(UsageError, match="can't restore a past state"):
        yield
    assert everything() == before


@pytest.mark.parametrize(
    "action",
    [
        lambda s: s.preview("move_to", xyz=HERE),
        lambda s: s.rewind(1),
        lambda s: s.rewind(0, "main"),
        lambda s: rp.load(s.output_dir).session(),
    ],
    ids=["preview", "rewind", "rewind a named branch", "reopen"],
)
def test_going_back_is_refused(action):
    with stub_session("bare") as s:
        s.robo.move_to(xyz=HERE)
        s.robo.move_to(xyz=THERE)
        with refused_without_a_trace(s):
            action(s)
        assert s.robo.move_to(xyz=HERE).data["arrived"]


def test_a_branch_can_be_checked_out_only_until_the_robot_moves():
    with stub_session("bare") as s:
        s.robo.view_env_state()
        s.rewind(0)
        s.checkout("main")
        s.rewind(0)
        s.robo.move_to(xyz=HERE)
        with refused_without_a_trace(s):
            s.checkout("main")


def test_a_run_is_neither_previewed_nor_forked_and_goes_on():
    script = [call("move_to", xyz=HERE), call("move_to", xyz=THERE), call("finish", status="stuck")]
    with stub_session("bare") as s, ScriptedServer(script) as server:
        run = s.start(paused=True, **server.options("anthropic"))
        run.step()
        run.next()
        for action in (run.preview, lambda: run.fork(0), lambda: s.fork(0), lambda: s.rewind(0)):
            with refused_without_a_trace(s):
                action()
            assert run.pending.arguments == {"xyz": THERE}
        run.resume()
        assert run.wait().termination_reason == "finish"


def test_stored_frames_survive_loading():
    with stub_session("bare") as s:
        live = [s.robo.move_to(xyz=xyz).images for xyz in (HERE, THERE)]
        seen = [(i["gripper"], i.depth("gripper"), i.calibration("gripper").pose) for i in live]
    saved = rp.load(s.output_dir)
    assert not np.array_equal(seen[0][0], seen[1][0])
    for record, (colour, depth, pose) in zip(saved.trace, seen, strict=True):
        images = record.result.images
        assert np.array_equal(images["gripper"], colour)
        assert np.array_equal(images.depth("gripper"), depth, equal_nan=True)
        assert np.array_equal(images.calibration("gripper").pose, pose)
    with av.open(write_video(saved, size=64)) as video:
        frames = list(video.decode(video=0))
    assert (len(frames), frames[0].width, frames[0].height) == (saved.result.steps + 1, 176, 64)


def test_a_scaled_depth_image_keeps_the_floor_flat_and_invents_no_points():
    with stub_session("bare") as s:
        depth = s.images.depth("front", 700)
        points = s.images.calibration("front", 700).back_project(*np.indices(depth.shape), depth)
    assert np.abs(points[480:520, 5:-5, 2]).max() < 1e-5
    assert np.nanmin(points[2:-2, :, 2]) > -0.003


def test_a_series_of_raw_steps_is_one_call_that_shows_its_end():
    with stub_session("bare") as s:
        for _ in range(12):
            s.sim.step(UP)
        end = s.sim.render("gripper")
        assert np.array_equal(s.images["gripper"], end)
    (series,) = rp.load(s.output_dir).trace
    assert series.result.data["steps"] == 12
    assert np.array_equal(series.result.images["gripper"], end)


def test_a_robot_that_restores_but_does_not_redraw_previews_and_rewinds():
    with stub_session("restorable") as s:
        assert s.result.storage.capabilities == ("restorable",)
        first = s.robo.move_to(xyz=HERE).images["gripper"]
        state, files = live_state(s), files_under(s.output_dir)
        preview = s.preview("move_to", xyz=THERE)
        assert (live_state(s), files_under(s.output_dir)) == (state, files)
        assert preview.hand_path.shape == (0, 3)
        s.robo.move_to(xyz=[0.1, -0.1, 0.2])
        s.rewind(1)
        assert live_state(s) == state
        assert np.array_equal(s.images["gripper"], first)
        assert np.array_equal(
            s.robo.move_to(xyz=THERE).images["gripper"], preview.images["gripper"]
        )
        with pytest.raises(UsageError, match="free camera"):
            s.sim.render(Orbit())
    assert verify(rp.load(s.output_dir)).agrees
    with rp.load(s.output_dir).session(1) as again:
        assert live_state(again) == state
        assert np.array_equal(again.images["gripper"], first)


def test_the_seed_may_choose_the_instruction_and_the_scene(monkeypatch):
    with stub_session("scene_by_seed") as s:
        assert s.instruction == "tidy the kitchen"
        s.reset(seed=1)
        assert "tidy the garage" in s.prompts().user
    saved = rp.load(s.output_dir)
    assert (saved.result.instruction, saved.result.storage.scene_key) == (s.instruction, "garage")
    with saved.session() as again:
        assert again.instruction == "tidy the garage"
    monkeypatch.setattr(SceneBySeedEnv, "scenes", ("kitchen", "attic"))
    files = files_under(s.output_dir.parent)
    with pytest.raises(UsageError, match="not those of this scene"):
        saved.session()
    assert files_under(s.output_dir.parent) == files


def test_an_episode_without_a_verdict_is_neither_solved_nor_failed():
    with rp.Session(robot="no_verdict", suite="stub_lift") as s:
        assert s.robo.grasp(xyz=[-0.198, -0.08, 0.11], lift=0.15).data["ok"]
        assert s.sim.step(UP) is False
    result = rp.load(s.output_dir).result
    assert (s.success, result.environment_success, s.branches["main"].success) == (None,) * 3
    assert result.verdict.startswith("verdict unknown")


def test_a_camera_without_depth_shows_but_locates_nothing():
    with stub_session("bare") as s:
        assert s.robo.view_env_state().images["overhead"].shape == (384, 512, 3)
        assert "overhead" in s.robo.view_camera_meta().data["cameras"]
        for tool, arguments in [("list_objects", {}), ("back_project", {"row": 1, "col": 1})]:
            with pytest.raises(ToolError, match=r"no depth. Choose from: front, gripper"):
                s.call(tool, camera="overhead", **arguments)
    with pytest.raises(UsageError, match="gives no depth"):
        rp.load(s.output_dir).trace[0].result.images.depth("overhead")


def test_two_robots_with_equal_tasks_never_draw_each_others_states():
    with rp.Session(robot="stub", suite="stub_basket") as session:
        task = session._sim_thread.task
        assert task == TwoArmStubRobot().task("stub_basket", 0, 0)
        assert find_loaded(StubRobot(), task)
        assert find_loaded(TwoArmStubRobot(), task) is not session._sim_thread
