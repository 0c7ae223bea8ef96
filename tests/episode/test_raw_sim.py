"""Writes to MuJoCo's model and data. tests/testing/test_stub.py has those to the stub's."""

import numpy as np
import pytest

import rpent_nb as rp
from rpent_nb.cli import main
from tests.helpers import grip, move_object, play_known, scripted, snapshot

pytestmark = pytest.mark.on_libero


def test_a_moved_object_is_kept_on_its_branch(session):
    start = snapshot(session)
    move_object(session, "milk_1", dx=0.05)
    moved = snapshot(session)
    session.rewind(0)  # Nothing has looked since the write.
    assert (snapshot(session), session.result.replayable) == (start, True)
    session.checkout("main")
    assert (snapshot(session), session.result.replayable) == (moved, False)
    place = session.sim.model.joint("milk_1_joint0").qposadr[0]
    assert session.trace[0].arguments == {f"data.qpos[{place}]": session.sim.data.qpos[place]}


def test_the_trace_shows_a_write_at_once(session):
    session.sim.data.xfrc_applied[3, 2] = 1
    assert [call.code for call in session.trace] == ["sim.write(data.xfrc_applied[3, 2]=1.0)"]


@pytest.mark.parametrize(
    "edit",
    [
        lambda model: model.opt.gravity.fill(1),
        lambda model: setattr(model.opt, "viscosity", 5),
        lambda model: model.body("milk_1_main").mass.fill(50),
        lambda model: model.geom_contype.fill(0),
    ],
)
def test_an_edit_of_the_physics_is_recorded_rewound_and_not_verified(session, edit, capsys):
    session.robo.set_gripper(1)
    usual = snapshot(session)
    session.rewind(0)
    edit(session.sim.model)
    session.robo.set_gripper(1)
    edited = snapshot(session)
    assert (edited != usual, session.result.replayable) == (True, False)
    assert main(["verify", str(session.output_dir)]) == 1
    assert capsys.readouterr().out.startswith("Can't verify")
    for n, expected in ((1, edited), (0, usual)):
        session.rewind(n)
        session.robo.set_gripper(1)
        assert snapshot(session) == expected
    session.checkout("branch-2")
    session.reset()
    session.robo.set_gripper(1)
    assert (snapshot(session), session.result.replayable) == (usual, True)


def test_the_constants_that_mujoco_derives_are_rewound_too(session):
    import mujoco

    model = session.sim.model
    before = model.stat.meaninertia, model.dof_invweight0.tolist()
    model.body("milk_1_main").mass *= 100
    mujoco.mj_setConst(model, mujoco.MjData(model))
    assert "model.stat.meaninertia" in session.trace[0].arguments
    session.rewind(0)
    assert (model.stat.meaninertia, model.dof_invweight0.tolist()) == before


def test_a_fixture_that_was_moved_is_put_back(table):
    body, start = table._sim_thread.simulator.scene.fixtures[0], snapshot(table)
    table.sim.model.body_pos[body, 1] += 0.1
    assert list(table.trace[0].arguments) == [f"model.body_pos[{body}, 1]"]
    assert not table.result.replayable
    table.rewind(0)
    assert snapshot(table) == start


def test_a_new_colour_is_an_intervention_that_still_replays(session):
    before, usual = session.robo.set_gripper(1), session.sim.render()
    session.sim.model.light_diffuse[:] = (1, 0, 0)
    after, red = session.robo.view_env_state(), session.sim.render()
    assert not np.array_equal(usual, red)
    assert np.array_equal(before.images["agentview"], usual)
    session.robo.release()
    assert (session.result.replayable, session.trace[1].tool) == (True, "sim.write")
    saved = rp.load(session.output_dir)
    assert np.array_equal(saved.actions[10:], saved.stepped_actions())
    assert [bool(call.model_edits) for call in saved.trace] == [False, True, True, True]
    session.reset()
    assert np.array_equal(after.images["agentview"], red)
    assert np.array_equal(session.images["agentview"], session.sim.render())


def test_what_cannot_be_recorded_is_refused(session):
    model = session.sim.model
    with pytest.raises(ValueError, match="read-only"):
        model.mesh_vert[0] = 0
    for array, value, message in (
        (model.geom_bodyid, 1, r"geom_bodyid\[0\] is part of the model's structure"),
        (model.dof_damping, np.nan, "NaN"),
    ):
        old, array[0] = array[0], value
        with pytest.raises(rp.UsageError, match=f"{message}.*undone"):
            session.robo.release()
        assert array[0] == old
    assert (len(session.trace), session.result.intervened) == (0, False)


@pytest.mark.parametrize("target", ["data", "model"])
def test_a_write_during_a_planners_call_is_found_out(session, monkeypatch, target):
    play_known(session, last=3)
    simulator, sim = session._sim_thread.simulator, session.sim
    array = sim.data.qvel if target == "data" else sim.model.dof_damping
    assert session.run(planner=scripted(grip(9))).replayable

    def step_and_write(action, step=simulator.step):
        array[-1] += 1e-3
        return step(action)

    with monkeypatch.context() as patch:
        patch.setattr(simulator, "step", step_and_write)
        assert not session.run(planner=scripted(grip(2))).replayable
    assert [call.replayable for call in session.trace[4:6]] == [True, False]
    with pytest.raises(rp.UsageError, match="written to during set_gripper"):
        session.export("script.py")
