"""What MuJoCo can't simulate or draw raises an error, and the session goes on."""

import logging
import os

import numpy as np
import pytest

import rpent_nb as rp
from rpent_nb.robots.mujoco_sim import setup
from rpent_nb.robots.mujoco_sim.scene import Arm

setup.prepare()

import mujoco  # noqa: E402

pytestmark = pytest.mark.on_libero

UP = [0, 0, 0.5, 0, 0, 0, -1]
CLOSE = [0, 0, 0.5, 0, 0, 0, 1]
JOINTS = "".join(
    f'<joint name="{kind}{i}" type="{kind}" axis="{axis}"/>'
    for kind in ("slide", "hinge")
    for i, axis in enumerate(["1 0 0", "0 1 0", "0 0 1"])
)
NAMES = [f"{kind}{i}" for kind in ("slide", "hinge") for i in range(3)]
MOTORS = "".join(f'<motor name="{name}" joint="{name}" ctrlrange="-1 1"/>' for name in NAMES)
# There is room to compile this model, but not to solve the contacts of its boxes.
CROWDED_XML = f"""
<mujoco>
  <size memory="MEMORY"/>
  <worldbody>
    <geom type="plane" size="9 9 1"/>
    <body pos="0 0 5"><geom size="0.1"/><site name="hand"/>{JOINTS}</body>
    <replicate count="8" offset="1 0 0">
      <body pos="0 0 1"><freejoint/><geom type="box" size="0.1 0.1 0.1"/></body>
    </replicate>
  </worldbody>
  <actuator>{MOTORS}</actuator>
</mujoco>
"""


def zero_mass(sim):
    sim.model.body("milk_1_main").mass[0] = 0


def negative_inertia(sim):
    sim.model.body_inertia[:] = -1


def huge_speed(sim):
    sim.data.joint("milk_1_joint0").qvel[1] = 1e12


def option(name, value):
    return lambda sim: setattr(sim.model.opt, name, value)


def state_after_a_step(session):
    session.sim.step(UP)
    return session.sim.data.qpos.tolist()


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (zero_mass, r"MuJoCo failed: .*model\.body_mass\[\d+\] = 0"),
        (negative_inertia, r"MuJoCo failed: .*model\.body_inertia\[0, 0\] = -1 and \d+ more"),
        (huge_speed, "diverged: the velocity of joint milk_1_joint0"),
        (option("solver", 9), "unknown solver type 9"),
        (option("integrator", 1), "integrator is 1, but only Euler"),
        (option("timestep", 0), "timestep is 0,"),
        (option("timestep", -0.002), "timestep is -0.002,"),
        (option("timestep", 0.003), "timestep is 0.003, but it must divide .* 0.05 s"),
        (option("timestep", 1e-9), "timestep is 1e-09,"),
        (option("timestep", 1), "timestep is 1,"),
    ],
)
def test_a_step_that_fails_says_why_and_can_be_rewound(session, write, cause):
    expected = state_after_a_step(session)
    session.rewind(0)
    write(session.sim)
    before = session.sim.data.qpos.copy()
    for attempt in (session.preview, session.call):
        with pytest.raises(rp.SimulatorError, match=cause):
            attempt("move_to", xyz=[-0.1, 0, 0.3])
        assert np.array_equal(session.sim.data.qpos, before)
    assert session.result.steps == 0
    session.rewind(0)
    assert state_after_a_step(session) == expected
    assert os.listdir() == []


def test_a_write_that_cannot_be_simulated_can_be_corrected(session):
    expected = state_after_a_step(session)
    session.rewind(0)
    masses = session.sim.model.body_mass.copy()
    zero_mass(session.sim)
    with pytest.raises(rp.SimulatorError):
        session.sim.step(UP)
    session.sim.model.body_mass[:] = masses
    assert state_after_a_step(session) == expected


@pytest.mark.parametrize(("memory", "cause"), [("50K", "no room"), ("60K", "stack overflow")])
def test_running_out_of_arena_memory_is_a_failure_each_time(memory, cause):
    from rpent_nb.robots.mujoco_sim.physics.controller import OscController, StepTiming

    model = mujoco.MjModel.from_xml_string(CROWDED_XML.replace("MEMORY", memory))
    arm = Arm.of(model, "hand", NAMES, {}, np.zeros(6))
    controller = OscController(model, data := mujoco.MjData(model), arm, StepTiming(0.002, 25, 0))
    for _ in range(2):
        data.qpos[8::7] = 0.09  # Drop each box into the floor.
        assert cause in controller.step(np.zeros(7))
        assert data.pstack == 0


def test_a_state_is_restored_even_if_mujoco_fails_on_it(session, monkeypatch):
    def fail(*_):
        raise mujoco.FatalError("mj_stackAlloc: out of memory, stack overflow")

    start = session.sim.data.xpos.copy()
    session.sim.step(UP)
    monkeypatch.setattr(mujoco, "mj_fwdPosition", fail)
    session.rewind(0)
    assert np.array_equal(session.sim.data.xpos, start)


def test_mujocos_own_bindings_still_raise_on_the_simulator_thread(session):
    session.sim.step(UP)
    model = mujoco.MjModel.from_xml_string("<mujoco/>")
    model.opt.integrator = 9
    with pytest.raises(mujoco.FatalError):
        session._sim_thread.run(lambda _: mujoco.mj_step(model, mujoco.MjData(model)))


@pytest.mark.parametrize("timestep", [0.001, 0.005])
def test_another_timestep_keeps_the_control_period_and_the_speeds(session, timestep):
    def close_while_rising():
        began = session.sim.data.time
        for _ in range(4):
            session.sim.step(CLOSE)
        assert session.sim.data.time - began == pytest.approx(0.2)
        return session.sim.data.qpos[:9].copy()

    usual = close_while_rising()
    session.rewind(0)
    session.sim.model.opt.timestep = timestep
    changed = close_while_rising()
    assert changed == pytest.approx(usual, abs=0.003)
    assert not np.array_equal(changed, usual)
    session.rewind(0)
    assert np.array_equal(close_while_rising(), usual)


@pytest.mark.parametrize(
    ("field", "value"), [("geom_matid", 9999), ("geom_condim", 2), ("body_parentid", 9999)]
)
def test_an_integer_out_of_range_is_neither_drawn_nor_recorded(session, field, value):
    getattr(session.sim.model, field)[1] = value
    with pytest.raises(rp.UsageError, match=field):
        session.sim.render(size=32)
    with pytest.raises(rp.UsageError, match="undone"):
        session.sim.step(UP)
    assert len(session.trace) == 0


def test_a_view_that_cannot_be_drawn_is_an_error(session):
    session.sim.model.stat.extent = 0
    with pytest.raises(rp.SimulatorError, match=r"stat\.extent \(0\)"):
        session.sim.render(size=32)


def test_a_fatal_error_while_drawing_is_a_simulator_error(session, monkeypatch):
    def fail(*_):
        raise mujoco.FatalError("Offscreen framebuffer is not complete")

    monkeypatch.setattr(mujoco, "mjr_render", fail)
    with pytest.raises(rp.SimulatorError, match="framebuffer"):
        session.sim.render(size=32)


def test_mujocos_warnings_are_logged_and_write_no_file(session, caplog):
    huge_speed(session.sim)
    with caplog.at_level(logging.WARNING), pytest.raises(rp.SimulatorError):
        session.sim.step(UP)
    assert "huge value in QVEL" in caplog.text
    assert os.listdir() == []
