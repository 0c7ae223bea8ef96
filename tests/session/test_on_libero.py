"""What a session does with real physics, real rendering and LIBERO's reference simulator."""

import shutil

import numpy as np
import pytest

import rpent_nb as rp
from rpent_nb.cli import main
from rpent_nb.robots.mujoco_sim.render.renderer import Renderer
from tests.helpers import move_object, play_known, snapshot
from tests.session import test_branches, test_session
from tests.session.test_fork import Counter
from tests.session.test_saved_run import frames_of
from tests.session.test_session import UP

pytestmark = pytest.mark.on_libero


def test_the_known_episode(session):
    assert session.instruction == "pick the salad dressing and place it in the basket"
    assert (len(session.trace), session.success) == (0, False)
    results = play_known(session)
    assert [result.data["success"] for result in results] == [False] * 6 + [True]
    result = session.result
    assert 160 <= result.steps <= 230
    assert result.steps - 20 < result.steps_to_success <= result.steps
    assert (result.intervened, result.privileged, result.replayable) == (True, False, True)
    assert result.versions["mujoco"] == "3.3.0"
    frame = session.trace.to_dataframe()
    assert list(frame.tool[:3]) == ["move_to", "move_to", "set_gripper"]
    assert set(frame.author) == {"person"}


def test_nothing_is_rendered_until_somebody_looks(session, monkeypatch):
    drawn, draw = [], Renderer._shot
    monkeypatch.setattr(Renderer, "_shot", lambda *a, **k: drawn.append(1) or draw(*a, **k))
    result = session.call("move_to", xyz=[-0.1, 0.0123, 0.3])
    assert list(result.images) == ["agentview", "wrist"]
    assert "wrist" in result.images
    assert not drawn
    assert (result.images["wrist"].shape, result.images["wrist"].dtype) == ((512, 512, 3), np.uint8)
    assert len(drawn) == 1


def test_only_max_episode_steps_ends_an_episode(session):
    for _ in range(1010):  # robosuite's horizon is 1000.
        session.sim.step([0, 0, 0, 0, 0, 0, -1])
    assert session.result.steps == 1010


def test_a_write_to_the_state_is_recorded_but_mj_forward_is_not(session):
    import mujoco

    mujoco.mj_forward(session.sim.model, session.sim.data)
    assert (session.result.replayable, session.result.intervened) == (True, False)
    move_object(session, "milk_1", dx=0.05)
    assert (session.result.replayable, session.result.intervened) == (False, True)
    session.rewind(0)
    assert session.result.replayable


def test_diverging_physics_is_an_error_and_not_a_silent_reset(session):
    session.sim.data.qvel[:] = 1e12
    with pytest.raises(rp.SimulatorError, match="diverged"):
        session.sim.step(UP)
    session.rewind(0)
    assert session.robo.move_to([-0.1, 0, 0.3]).data["arrived"]


def test_a_rewind_in_mid_grasp_is_exact(solved):
    test_session.test_a_rewind_in_mid_grasp_is_exact(solved)


def test_a_preview_in_mid_grasp_is_exact(session):
    test_branches.test_a_preview_is_what_the_call_gives_and_changes_nothing(session)


def test_any_wandering_equals_a_fresh_replay(session):
    test_branches.test_any_wandering_equals_a_fresh_replay_of_the_surviving_branch(session, seed=0)


def test_verify_agrees_without_our_simulator(solved, monkeypatch, capsys):
    solved.rewind(4)
    play_known(solved, 4)
    monkeypatch.delattr("rpent_nb.robots.mujoco_sim.physics.step.step")
    monkeypatch.delattr("rpent_nb.robots.libero.build.build_scene")
    assert main(["verify", str(solved.output_dir)]) == 0
    message = capsys.readouterr().out
    assert message.startswith("Agrees: solved.")
    assert float(message.split()[-1].rstrip(".")) < 1e-3


def test_video_has_every_step_of_both_cameras(session):
    play_known(session, last=1)
    assert main(["video", str(session.output_dir), "--size", "97"]) == 0
    frames = frames_of(session.output_dir / "episode.mp4")
    assert (len(frames), frames[0].shape) == (session.result.steps + 1, (96, 192, 3))
    assert np.abs(frames[-1][:, :96].astype(int) - session.sim.render(size=96)).mean() < 8
    assert (
        main(
            [
                "video",
                str(session.output_dir),
                "--out",
                str(session.output_dir / "episode.mp4/a.mp4"),
            ]
        )
        == 2
    )


def test_a_killed_run_is_resumed_without_an_intervention(session, tmp_path):
    run = session.start(planner="flash", break_on=lambda call: call.n == 5)
    run.next(60)
    folder = shutil.copytree(session.output_dir, tmp_path / "killed")
    run.clear_breakpoints()
    run.resume()
    assert run.wait(60).environment_success
    for name, tail in (("trace.jsonl", b'{"id": 4, "par'), ("states.bin", b"\1" * 5000)):
        with (folder / name).open("ab") as file:
            file.write(tail)

    with rp.load(folder).session() as again:
        assert again.result.termination_reason == "stopped"
        result = again.run()
        assert [call.code for call in again.trace] == [call.code for call in session.trace]
        assert snapshot(again) == snapshot(session)
        mine = Counter(0)
        again.run(planner=mine)
        assert mine.histories == [()]
    assert (result.finish_status, result.intervened, result.privileged) == ("success", False, False)
    saved = rp.load(result.output_dir)
    assert (saved.actions[10:] == saved.stepped_actions()).all()


def test_a_reopened_run_keeps_its_branches_and_its_edits(session):
    session.sim.model.opt.gravity[2] = -2
    session.robo.set_gripper(1)
    session.robo.release()
    end = snapshot(session)
    session.rewind(0)
    with rp.load(session.output_dir).session(2, "main", output_dir="elsewhere") as again:
        again.robo.release()
        assert (snapshot(again), again.result.replayable) == (end, False)
        again.rewind(0)
        assert again.sim.model.opt.gravity[2] == -9.81
