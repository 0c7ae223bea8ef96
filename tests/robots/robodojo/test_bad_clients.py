"""Clients that drop, hang, come twice or send nonsense, and addresses that can't be used."""

import contextlib
import pickle
import socket
import urllib.request
from pathlib import Path
from types import SimpleNamespace

import msgpack
import numpy as np
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

import rpent_nb as rp
from rpent_nb.errors import UsageError
from rpent_nb.robots.robodojo import PolicyServer, listener, write_adapter
from rpent_nb.robots.robodojo.codec import ClientError, ClientRequest
from rpent_nb.robots.robodojo.observation import Observation, TrialFacts, read_verdict
from rpent_nb.testing import ToolCall
from tests.helpers import all_bytes, scripted, wait_until, write
from tests.robots.robodojo.stand_in import (
    WAIT_S,
    Client,
    ServerError,
    World,
    in_background,
    with_adapter,
)

MOVE = ToolCall("move_to", {"xyz": [-0.3, -0.2, 1.05]})
ADAPTER = {"rpent": {"version": 1}}


@pytest.fixture(autouse=True)
def _patient_handover(monkeypatch):
    """On a loaded machine, the server may be slow to see that a connection has gone."""
    monkeypatch.setattr(listener, "_HANDOVER_S", WAIT_S)


def take_first_action(client, world):
    """Begin a trial as the adapter would, up to the first action."""
    while (reply := client.call("get_action", world.get_obs() | ADAPTER)[0])["order"] != "act":
        pass
    world.take_action(reply["action"])


def failure_of(server):
    """Return the error of the first trial, from its record."""
    saved = rp.load(server.wait(1, WAIT_S)[0].output_dir)
    assert (saved.result.verdict, saved.result.error_kind) == ("verdict unknown, error", "machine")
    return saved.result.planner_error


@pytest.mark.parametrize(
    ("fault", "problem"),
    [
        (Client.drop, "The client left, and was not back within 0.05 s"),
        (lambda client: client.socket.close(), "The client closed its connection in mid-trial"),
        (lambda client: None, "The client sent nothing for 0.05 s"),
    ],
    ids=["drops", "closes", "hangs"],
)
def test_a_client_that_goes_ends_its_trial_and_the_next_is_served(serve, fault, problem):
    server = serve(planner=scripted(MOVE))
    with Client(server.url) as client:
        take_first_action(client, World())
        trial = server.next_trial(WAIT_S)._sim_thread.env._trial
        fault(client)
        wait_until(lambda: trial.departure or "sent nothing" in problem)
        # Only now, since a loaded machine would not keep to this limit before the fault.
        trial._settings = server.settings.model_copy(update={"client_timeout_s": 0.05})
        assert problem in failure_of(server)
    with Client(server.url, "evaluation-2") as client:
        with_adapter(World(), client)
    assert server.wait(2, WAIT_S)[1].verdict == "not solved, finish(stuck)"


def test_a_client_that_reconnects_loses_no_action_and_takes_none_twice(serve):
    server, world = serve(planner=scripted(MOVE)), World()

    class Flaky(Client):
        def call(self, func_name, obs=None):
            if self.step in (2, 4) and func_name == "get_action":
                if self.step == 2:  # The reply is lost, and otherwise the request.
                    self.request("infer", {"observation": obs})
                self.drop()
                self.connect()
            return super().call(func_name, obs)

    with Flaky(server.url) as client:
        with_adapter(world, client)
    (result,) = server.wait(1, WAIT_S)
    assert (result.verdict, result.steps) == ("not solved, finish(stuck)", world.steps)
    assert rp.load(result.output_dir).trace[0].result.data["arrived"]


def test_a_second_client_is_refused_and_the_first_goes_on(serve, monkeypatch):
    monkeypatch.setattr(listener, "_HANDOVER_S", 0)
    server = serve(paused=True, planner=scripted(MOVE))
    in_background(server.url, World())
    run = server.next_trial(WAIT_S).latest_run
    with pytest.raises(ServerError, match="busy with another client"), Client(server.url):
        pass
    run.resume()
    assert server.wait(1, WAIT_S)[0].termination_reason == "finish"
    assert any("A second client was refused" in problem for problem in server.problems)


def test_a_bad_observation_ends_the_trial_until_the_next_reset(serve):
    server, world = serve(planner=scripted(MOVE)), World()
    with Client(server.url) as client:
        take_first_action(client, world)
        world.poses["left"][0] = np.nan
        with pytest.raises(ServerError, match="left_ee_pose holds NaN"):
            client.call("get_action", world.get_obs())
        assert "left_ee_pose holds NaN" in failure_of(server)
        with pytest.raises(ServerError, match="send a reset"):
            client.call("get_action", World().get_obs())
        with pytest.raises(ServerError, match="No message_type 'dance'"):
            client.request("dance")
        with_adapter(World(), client)
    assert server.wait(2, WAIT_S)[1].termination_reason == "finish"


@pytest.mark.parametrize(
    ("frame", "problem"),
    [(b"\xc1", "can't be read as msgpack"), (bytes(2**20 + 1), "over 1 MB")],
    ids=["malformed", "oversized"],
)
def test_a_bad_frame_ends_the_trial_and_the_connection(serve, monkeypatch, frame, problem):
    monkeypatch.setattr(listener, "MAX_FRAME_MB", 1)
    server = serve(planner=scripted(MOVE))
    with Client(server.url) as client:
        take_first_action(client, World())
        with contextlib.suppress(ConnectionClosed):
            client.socket.send(frame)
        with pytest.raises(ConnectionClosed):
            client.socket.recv(WAIT_S)
    assert problem in failure_of(server)


class Touch:
    def __reduce__(self):
        return Path.touch, (Path("unpickled"),)


def packed(array):
    return {b"nd": True, b"type": array.dtype.str, b"shape": array.shape, b"data": array.tobytes()}


def observation(state=(), head=(), **rest):
    pose, colour = [0, 0, 1, 1, 0, 0, 0], packed(np.zeros((8, 8, 3), np.uint8))
    arms = {"left_ee_pose": pose, "right_ee_pose": pose}
    arms |= {"left_ee_joint_state": [1], "right_ee_joint_state": 1}
    vision = {"cam_head": {"color": colour, **dict(head)}}
    return {"instruction": "go", "state": arms | dict(state), "vision": vision, **rest}


@pytest.mark.parametrize(
    ("data", "problem"),
    [
        (None, "no map as its observation"),
        (observation({"left_ee_pose": None}), "sent no state.left_ee_pose"),
        (observation({"left_ee_pose": [0] * 6}), r"shape \(6,\), and not \(7,\)"),
        (observation({"left_ee_pose": [0] * 7}), "no unit quaternion"),
        (observation({"left_ee_pose": "near"}), "not an array of numbers"),
        (observation({"left_ee_pose": [[0], 1]}), "not an array of numbers"),
        (observation({"left_ee_pose": {b"nd": True}}), "not an array of numbers"),
        (observation({"left_ee_pose": packed(np.ones(7)) | {b"shape": [10**9]}}), "has 7 of them"),
        (observation({"right_ee_joint_state": [float("inf")]}), "NaN or a huge number"),
        (observation(head={"color": packed(np.zeros((3, 8, 8), np.uint8))}), r"shape \(3, 8, 8\)"),
        (observation(head={"color": packed(np.zeros((8, 8, 3)))}), "float64"),
        (observation(head={"depth": packed(np.zeros((4, 4)))}), r"depth has the shape \(4, 4\)"),
        (observation(head={"extrinsic_matrix": packed(np.ones((4, 4)))}), "not hold a rotation"),
        (observation(instruction=" "), "no instruction"),
        (observation(instruction="go " * 2000), "over 4000 characters"),
        (observation(rpent={"version": 0}), "--write-adapter"),
        (observation(rpent={"version": 1, "step_limit": -1}), "must be a count"),
        (observation(env_idx=1), "eval_batch"),
        (observation(head={"color": packed(np.zeros((9, 8, 3), np.uint8))}), "gave 8 x 8.*8 x 9"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_wrong_with_an_observation_is_named(data, problem):
    def read():
        Observation.read(data).require_like(Observation.read(observation()), with_images=True)
        TrialFacts.read(data, None)

    with pytest.raises(ClientError, match=problem):
        read()


@pytest.mark.parametrize("kind", [{b"kind": b"O", b"type": [["", "|O"]]}, {b"type": "|O"}])
def test_an_array_of_objects_is_never_unpickled(kind):
    array = {b"nd": True, b"shape": [7], b"data": pickle.dumps(Touch()), **kind}
    frame = {"message_type": "infer", "message_id": "1", "evaluation_id": "e"}
    request = ClientRequest.decode(
        msgpack.packb(frame | {"payload": observation({"left_ee_pose": array})})
    )
    with pytest.raises(ClientError, match="pickles are never loaded"):
        Observation.read(request.payload)
    assert not Path("unpickled").exists()


@pytest.mark.parametrize(
    ("frame", "problem"),
    [
        ("{}", "sent text"),
        (msgpack.packb([1]), "not a msgpack map"),
        (msgpack.packb({"message_type": "hello"}), "message_id"),
        (msgpack.packb([[0] * 1000] * 100), "over 50,000 items"),
        (b"\x91" * 5000, "msgpack"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_wrong_with_a_frame_is_named(frame, problem):
    with pytest.raises(ClientError, match=problem):
        ClientRequest.decode(frame)


def test_a_verdict_is_a_yes_or_a_no_and_a_task_name_is_no_path():
    assert [read_verdict({"success": value}) for value in (True, 0, None)] == [True, False, None]
    with pytest.raises(ClientError, match="success"):
        read_verdict({"success": "false"})
    assert TrialFacts.read(observation(), "../../Stack Bowls_case").suite == "stack_bowls"


def test_a_token_is_required_and_kept_out_of_records_and_browsers_are_refused(serve):
    server = serve(token="open sesame", planner=scripted(MOVE))
    address = server.url.partition("/?")[0]
    assert address.startswith("ws://127.0.0.1:")
    for url, origin in [
        (address, None),
        (f"{address}/?token=no", None),
        (server.url, "http://page"),
    ]:
        with pytest.raises(InvalidStatus, match="403"), connect(url, origin=origin, proxy=None):
            pass
    in_background(server.url, World())
    (result,) = server.wait(1, WAIT_S)
    assert b"sesame" not in all_bytes(result.output_dir)
    assert "sesame" not in f"{server!r} {server.status} {server.problems} {server.settings}"


def test_the_adapter_is_written_or_fetched_and_imports_nothing(serve):
    path = write_adapter("XPolicyLab/policy/rpent")
    assert write_adapter(path.parent) == path
    url = f"{serve(manual=True).url.replace('ws:', 'http:')}/deploy.py"
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as response:
        assert response.read() == path.read_bytes()
    assert "import " not in path.read_text()
    write("deploy.py", "# Another policy's.")
    with pytest.raises(UsageError, match="belongs to another policy"):
        write_adapter(".")


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"port": 70000}, "port"),
        ({"suite": "stack_blocks"}, "takes no --suite"),
        ({"rig": "x6"}, "give arx_x5, or a TOML file"),
        ({"toolset": "objects"}, "no toolset 'objects'"),
        ({"disabled_tools": "grsp"}, "Did you mean grasp"),
        ({"manual": False, "planner": "nobody"}, "No planner 'nobody'"),
    ],
    ids=str,
)
def test_a_bad_option_is_refused_before_any_client_comes(options, problem):
    with pytest.raises(UsageError, match=problem):
        PolicyServer(**{"port": 0, "manual": True, **options})


def test_a_port_in_use_is_refused_and_a_closed_servers_is_free(serve):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(UsageError, match=f"port {port}: Address already in use"):
            serve(port=port, manual=True)
        with pytest.raises(UsageError, match="--dashboard-port"):
            serve(manual=True, dashboard=True, dashboard_port=port)
    serve(port=port, manual=True).close()
    socket.create_server(("127.0.0.1", port)).close()


def test_beyond_loopback_a_token_is_made(serve, monkeypatch):
    assert "token" not in serve(manual=True).url
    outside = SimpleNamespace(ip_address=lambda host: SimpleNamespace(is_loopback=False))
    monkeypatch.setattr(listener, "ipaddress", outside)  # So that no test listens on the network.
    address, _, token = serve(manual=True).url.partition("/?token=")
    assert len(token) >= 32
    with pytest.raises(InvalidStatus, match="403"), connect(address, proxy=None):
        pass
