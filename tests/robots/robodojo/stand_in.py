"""A stand-in for RoboDojo: its evaluation environment in NumPy, and a client of the protocol."""

import contextlib
import itertools
import threading
from concurrent import futures

import msgpack
import numpy as np
from scipy.spatial.transform import Rotation
from websockets.sync.client import connect

from rpent_nb.env import PinholeCamera
from rpent_nb.robots.robodojo import deploy
from rpent_nb.testing.stub.raycast import Cuboid, RaycastImage

TABLE_Z = 0.765
BLOCK_SIDE = 0.04
BLOCK = np.array([0.18, -0.2, TABLE_Z + BLOCK_SIDE / 2])
WIDTH, HEIGHT = 320, 240
WAIT_S = 120  # Only a test that fails waits this long.

_FINGERS_AHEAD = 0.145
_STROKE, _OVERTRAVEL = 0.108, 0.02
# Cameras as Isaac Sim gives them: they look along -z, with y up.
_HEAD = Rotation.from_euler("x", 30, degrees=True).as_matrix(), np.array([0, -0.41, 1.308])
_WRIST = Rotation.from_euler("ZX", [-90, 60], degrees=True).as_matrix(), [0.08484, 0, 0.05094]


class ServerError(Exception):
    """An `error` frame."""


class World:
    """Two arms that go where they are told, and a block to lift, with RoboDojo's interface.

    Args:
        sends: What each camera gives beside its colour: `matrices`, `depth`.
        ends_on_success: Whether the goal is checked after every step, or only at the end.
        sag: How far below its target an arm comes to rest, in metres.
    """

    task_name = "Lift_Block"

    def __init__(self, *, step_lim=300, sends=(), ends_on_success=True, sag=0.0):
        self.step_lim, self.sends, self.ends_on_success = step_lim, sends, ends_on_success
        self.sag, self.env_seeds, self.success, self.ended = sag, [7], [True], False
        facing_y = [0.5**0.5, 0, 0, 0.5**0.5]
        self.poses = {
            "left": np.array([-0.3, -0.35, 0.92, *facing_y]),
            "right": np.array([0.3, -0.35, 0.92, *facing_y]),
        }
        self.readings = {"left": 1.0, "right": 1.0}
        self.block, self.grasps, self.steps = BLOCK.copy(), {}, 0

    def fingertips(self, arm):
        return self.poses[arm][:3] + _FINGERS_AHEAD * _axes(self.poses[arm])[:, 0]

    def take_action(self, action):
        keys = [f"{arm}_{key}" for arm in self.poses for key in ("ee_pose", "ee_joint_state")]
        assert {key: np.shape(value) for key, value in action.items()} == dict(
            zip(keys, [(7,), (1,)] * 2, strict=True)
        )
        self.steps += 1
        for arm in self.poses:
            self.poses[arm] = action[f"{arm}_ee_pose"] - [0, 0, self.sag, 0, 0, 0, 0]
            (command,) = action[f"{arm}_ee_joint_state"]
            is_around = arm in self.grasps or np.abs(self.fingertips(arm) - self.block).max() < 0.02
            blocked_at = (BLOCK_SIDE + _OVERTRAVEL) / _STROKE if is_around else 0
            # RoboDojo reports the fingers' target, which it keeps near where they really are.
            self.readings[arm] = max(command, blocked_at - _OVERTRAVEL / _STROKE)
            if command < blocked_at:
                offset = self.grasps.setdefault(arm, self.block - self.fingertips(arm))
                self.block = self.fingertips(arm) + offset
            else:
                self.grasps.pop(arm, None)

    def is_episode_end(self):
        is_final = self.steps >= self.step_lim or not self.success[0]
        is_solved = self.block[2] > TABLE_Z + 0.07 and (is_final or self.ends_on_success)
        if not self.ended and (is_solved or is_final):
            self.ended, self.success = True, [bool(is_solved)]
        return self.ended

    def get_obs(self):
        state = {f"{arm}_ee_pose": pose.astype(np.float32) for arm, pose in self.poses.items()}
        state |= {f"{arm}_ee_joint_state": [np.float32(x)] for arm, x in self.readings.items()}
        return {
            "instruction": "lift the red block",
            "vision": self.vision,  # It is drawn only if it is sent.
            "state": state,
            "additional_info": {"frequency": 25},
            "env_idx": 0,
        }

    def camera(self, name, size=WIDTH):
        (axes, position), focal = _HEAD, 288.13
        if name != "cam_head":
            pose, focal = self.poses[name.split("_")[1]], 397.04
            axes, position = _axes(pose) @ _WRIST[0], pose[:3] + _axes(pose) @ _WRIST[1]
        return PinholeCamera(position, axes * [1, -1, -1], focal, 640, 480).resized(size)

    def pixel(self, name, xyz):
        """Return where a point is in the image that a planner gets."""
        return self.camera(name, 512).project(xyz).round().astype(int).tolist()

    def vision(self):
        table = np.array([0, -0.05, TABLE_Z - 0.02]), np.eye(3), np.array([0.7, 0.55, 0.02])
        block = self.block, np.eye(3), np.full(3, BLOCK_SIDE / 2)
        boxes = [Cuboid(*table, np.full(3, 0.7), 0), Cuboid(*block, np.array([1, 0.1, 0.1]), 1)]
        cameras = {}
        for name in ("cam_head", "cam_left_wrist", "cam_right_wrist"):
            camera = self.camera(name)
            image = RaycastImage(camera, boxes)
            cameras[name] = data = {"color": image.colour()}
            if "matrices" in self.sends:
                focal = camera.focal
                data["intrinsic_matrix"] = [
                    [focal, 0, WIDTH / 2],
                    [0, focal, HEIGHT / 2],
                    [0, 0, 1],
                ]
                data["extrinsic_matrix"] = camera.pose * [1, -1, -1, 1]
            if "depth" in self.sends:
                data["depth"] = image.depth().astype(np.float32)
        return cameras


def _axes(pose):
    return Rotation.from_quat(pose[[4, 5, 6, 3]]).as_matrix()


def _encode(value):
    if callable(value):
        return value()
    packed = {b"nd": isinstance(value, np.ndarray), b"type": value.dtype.str}
    if isinstance(value, np.ndarray):
        packed |= {b"kind": b"", b"shape": value.shape}
    return packed | {b"data": value.tobytes()}


def _decode(value):
    if b"nd" not in value:
        return value
    return np.frombuffer(value[b"data"], value[b"type"]).reshape(value[b"shape"])


class Client:
    """A client with the `call` of XPolicyLab's, and the means to misbehave.

    Attributes:
        sizes: The bytes of each `infer` that it has sent.
    """

    def __init__(self, url, evaluation="evaluation-1"):
        self.url, self.evaluation, self.step, self.sizes = url, evaluation, 0, []
        self._ids = itertools.count()
        self._sockets = contextlib.ExitStack()

    def connect(self):
        self.socket = self._sockets.enter_context(connect(self.url, proxy=None, compression=None))
        assert self.request("hello") == {"ok": True}

    def send(self, kind, payload=None):
        frame = {
            "message_type": kind,
            "message_id": str(next(self._ids)),
            "evaluation_id": self.evaluation,
            "action_case_id": "stack_bowls_case",
            "trial_id": "trial",
            "repeat_index": None,
            "step": self.step,
            "payload": payload or {},
        }
        data = msgpack.packb(frame, default=_encode)
        if kind == "infer":
            self.sizes.append(len(data))
        self.socket.send(data)
        return frame["message_id"]

    def request(self, kind, payload=None):
        sent = self.send(kind, payload)
        reply = msgpack.unpackb(self.socket.recv(WAIT_S), object_hook=_decode)
        assert (reply["message_id"], reply["evaluation_id"]) == (sent, self.evaluation)
        if reply["message_type"] == "error":
            raise ServerError(reply["payload"]["message"])
        assert reply["message_type"] in (f"{kind}_ack", f"{kind}_result")
        return reply["payload"]

    def call(self, func_name, obs=None):
        if func_name != "get_action":
            self.step = 0
            return self.request(func_name, obs)
        actions = self.request("infer", {"observation": obs})["actions"]
        self.step += 1
        return actions

    def drop(self):
        """Lose the connection, with no goodbye."""
        self.socket.socket.shutdown(2)

    def __enter__(self):
        try:
            self.connect()
        except BaseException:
            self._sockets.close()
            raise
        return self

    def __exit__(self, *_):
        self._sockets.close()


def with_adapter(world, client):
    deploy.eval_one_episode(TASK_ENV=world, model_client=client)


def usual_loop(world, client):
    """The loop of an ordinary policy, which reports nothing at the end."""
    client.call("reset")
    while not world.is_episode_end():
        for action in client.call("get_action", world.get_obs()):
            if not world.is_episode_end():
                world.take_action(action)


def in_background(url, *worlds, loop=with_adapter):
    """Run a trial for each world on a thread. Return a future of the client."""
    outcome = futures.Future()

    def evaluate():
        try:
            with Client(url) as client:
                for world in worlds:
                    loop(world, client)
            outcome.set_result(client)
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=evaluate, daemon=True).start()
    return outcome
