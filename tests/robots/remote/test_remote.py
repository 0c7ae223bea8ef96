"""A robot in another process: what works through it, and what its failures leave behind."""

import json
import os
import socket
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis.extra import numpy as arrays

import rpent_nb as rp
from rpent_nb.env.registry import robot_registry
from rpent_nb.errors import SetupError, SimulatorError, UsageError
from rpent_nb.robots.base_arm_robot import BaseArmRobot
from rpent_nb.robots.remote import RobotConnection, remote_env, server
from rpent_nb.testing import RobotConformance

SERVER = Path(__file__).with_name("slider_server.py")


def start(kind="Slider"):
    return RobotConnection.start(sys.executable, f"{SERVER}:{kind}")


def robot_class(connect=start, arms=("arm",), **settings):
    class Remote(BaseArmRobot):
        spec_cameras = ("top",)
        spec_arms = arms

        def suites(self):
            return ["reach"]

        def tasks(self, suite):
            return [rp.Task(suite, 0, "lower a hand")]

        def load(self, task):
            return remote_env(connect(), arms=arms, **settings)

    return Remote


@pytest.fixture
def open_session(monkeypatch):
    def open_session(**keywords):
        monkeypatch.setitem(robot_registry._registered, "remote", robot_class(**keywords))
        return rp.Session(robot="remote", suite="reach")

    return open_session


def has_ended(pid):
    try:
        psutil.Process(pid).wait(0.01)
    except psutil.NoSuchProcess:
        return True
    except psutil.TimeoutExpired:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    return True


def wait_for_end(*pids):
    assert all(any(has_ended(pid) for _ in range(3000)) for pid in pids)


class TestTwoRemoteArms(RobotConformance):
    options = {"robot": "remote_pair", "suite": "reach"}  # noqa: RUF012

    @classmethod
    def setup_class(cls):
        rp.register_robot("remote_pair", robot_class(arms=("left", "right")))
        super().setup_class()

    @classmethod
    def teardown_class(cls):
        super().teardown_class()
        del robot_registry._registered["remote_pair"]

    def solve(self, session):
        session.robo.move_to(xyz=[0, 0, 0.05])


@given(
    arrays.arrays(
        arrays.floating_dtypes() | arrays.integer_dtypes(),
        arrays.array_shapes(min_dims=0, min_side=0),
    )
)
def test_an_array_crosses_bit_for_bit(array):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        server.send(ours, {"first": np.arange(3, dtype=np.uint8), "second": [array.T]})
        (received,) = server.receive(theirs.recv_into)["second"]
    assert (received.dtype, received.shape) == (array.dtype, array.T.shape)
    assert received.tobytes() == array.T.tobytes()


@pytest.mark.parametrize("reference", [["|O", [1], 0], ["<f8", [9], 0], ["<f8", [1], -8], 5])
def test_no_message_makes_an_object_or_reads_beyond_itself(reference):
    text = json.dumps({"$array": reference}).encode()
    ours, theirs = socket.socketpair()
    with ours, theirs:
        ours.sendall(struct.pack("!II", len(text), 8) + text + bytes(8))
        with pytest.raises(ValueError):  # noqa: PT011
            server.receive(theirs.recv_into)


def test_a_step_is_one_round_trip_and_the_server_has_nothing_of_ours(open_session, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-secret")
    with open_session(connect=lambda: start("OneWaySlider")) as s:
        connection = s._sim_thread.simulator.connection
        described = connection.call("describe")
        methods, begin = [], connection.begin
        monkeypatch.setattr(connection, "begin", lambda m, **a: (methods.append(m), begin(m, **a)))
        steps = s.robo.move_to(xyz=[0, 0, 0.05]).data["steps"]
        assert methods == ["step"] * steps + ["capture"]
        assert s.success
        assert s.instruction == "lower a hand, from start 0"
        with pytest.raises(UsageError, match="Can't rewind"):
            s.rewind(0)
    assert not {"rpent_nb", "pydantic"} & set(described["modules"])
    assert "OPENAI_API_KEY" not in described["variables"]
    assert has_ended(described["pid"])


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("crash", r"ended during step \(exit status 3\). Its last output was: the driver gave up"),
        ("hang", "did not answer step within 0.5 s"),
        ("nan", "bad state from step: it holds NaN"),
        ("shape", "a state of 2 numbers, not 4"),
        ("matrix", r"its shape is \(2, 2\)"),
        ("no hands", r"sent hands for \[\], but its arms are \['arm'\]"),
        ("verdict", "bad solved from step"),
    ],
)
def test_a_failed_server_gives_an_error_and_a_record_and_is_gone(open_session, fault, message):
    with open_session(fault=fault) as s:
        connection = s._sim_thread.simulator.connection
        pid = connection.call("describe")["pid"]
        s.robo.move_to(xyz=[0, 0, 0.25])
        connection.call_timeout_s = 0.5 if fault == "hang" else 30
        with pytest.raises(rp.RPentError, match=message):
            s.robo.move_to(xyz=[0, 0, 0.05])
        assert has_ended(pid)
        folder = s.output_dir
    saved = rp.load(folder)
    assert [bool(call.result.error) for call in saved.trace] == [False, True]
    assert not saved.result.environment_success


def test_the_robots_own_exception_leaves_it_usable(open_session):
    with open_session(fault="raise") as s:
        with pytest.raises(rp.RPentError, match="failed in step: RuntimeError: joint 4 is hot"):
            s.robo.move_to(xyz=[0, 0, 0.05])
        assert s.robo.move_to(xyz=[0, 0, 0.3]).data["arrived"]


def test_an_image_of_the_wrong_shape_is_refused():
    env = remote_env(start(), fault="image")
    env.reset(0)
    with pytest.raises(SimulatorError, match=r"shape \(10, 64, 3\), not \(48, 64, 3\)"):
        env.capture("top")


def test_a_missing_python_or_class_is_named():
    with pytest.raises(SetupError, match="Can't run /no/python: No such file"):
        RobotConnection.start("/no/python", "robot.py:Robot")
    with pytest.raises(SetupError, match="has no attribute 'Slidr'"):
        remote_env(start("Slidr"))


KERNEL = """
import os, sys
from rpent_nb.robots.remote import RobotConnection
started = RobotConnection.start(sys.executable, sys.argv[1])
attached = RobotConnection.attach(int(sys.argv[2]))
started.call("load"), attached.call("load")
pids = started.call("describe")["pid"], started.call("start_child")
started.begin("hold_the_interpreter")
attached.close()
RobotConnection.attach(int(sys.argv[2])).call("load")  # Closing a session did not end it.
print(*pids, flush=True)
sys.stdin.read()
"""


def test_a_port_needs_the_token_and_every_server_dies_with_the_kernel(monkeypatch):
    monkeypatch.setenv(server.TOKEN_VARIABLE, "sesame")
    robot, pipes = f"{SERVER}:Slider", {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, server.__file__, robot, "--port", "0"], **pipes) as own:
        try:
            address = own.stdout.readline().split()[-1].decode()
            host, port = address.split(":")
            assert host == "127.0.0.1"
            with pytest.raises(SetupError, match="the token is wrong"):
                RobotConnection.attach(int(port), "guess")
            with subprocess.Popen([sys.executable, "-c", KERNEL, robot, port], **pipes) as kernel:
                pids = [int(pid) for pid in kernel.stdout.readline().split()]
                os.kill(kernel.pid, 9)
            assert len(pids) == 2
            wait_for_end(*pids)
            assert own.wait(30) == 0
        finally:
            own.kill()
