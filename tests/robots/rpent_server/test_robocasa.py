"""A mobile base on a stand-in for RPent's RoboCasa server, and servers that misbehave."""

import json
import math
import socket
import sys

import numpy as np
import pytest

import rpent_nb as rp
from rpent_nb.cli import main
from rpent_nb.errors import UsageError
from rpent_nb.robots.arm.mobile_base import MobileArm
from rpent_nb.sweeps.spec import SweepSpec
from rpent_nb.testing import ToolCall
from tests.helpers import refusing_url, run_process, scripted, write
from tests.robots.rpent_server.servers import robocasa_server
from tests.services import Raw, serving

UP = ToolCall("move_to", {"xyz": [2.0, -0.7, 1.5]})


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr("rpent_nb.robots.rpent_server.env.IMAGE_SIDE_PX", 64)
    with robocasa_server() as server:
        yield server


def attach(server, **options):
    return rp.Session(robot="robocasa", env_endpoint=server.address, **options)


@pytest.mark.parametrize("is_older", [False, True])
def test_the_arm_works_in_the_world_frame_and_the_base_in_its_own(server, is_older):
    if is_older:
        server.methods["env.render_raw"] = server.methods.pop("env.render_camera")
        language = server.methods.pop("env.get_task_language")
        server.methods["env.get_ep_meta"] = lambda: {"lang": language()}
    with attach(server) as s:
        assert (s.result.episode, s.instruction) == ("OpenDrawer task 0 seed 3", "Open drawer 2.")
        assert list(s.images) == ["agentview", "wrist", "navview"]
        assert s.images["navview"][[0, -1], 0, 0].tolist() == [0, 255]
        floor = s.images.calibration("wrist").back_project(256, 256, s.images.depth("wrist"))
        assert floor == pytest.approx([2, -1, 0], abs=0.01)
        arm = s._sim_thread.simulator.arm("arm")
        assert isinstance(arm, MobileArm)
        s.sim.step(arm.base_action(1, 0, 0, -1))
        assert arm.base_pose() == pytest.approx([2, -0.97, math.pi / 2])
        assert arm.spec.base_position == pytest.approx([2, -0.97, 0.7])
        assert s.robo.move_to([2.1, -0.6, 1.2]).data["arrived"]
        assert s.success is False
        assert s.robo.move_to(**UP.arguments).data["success"]
    assert "env.close" not in {request.method for request in server.requests}


def test_rpents_arguments_and_recipes_have_their_kitchen_meaning(server):
    lines = [
        {"action": "set_gripper"},
        {"action": "move_base", "forward": 1, "steps": 2},
        {"action": "rotate_pitch", "n": 2},
        {"action": "move_to", "xyz": [2.0, -0.6, 1.3], "gripper": "hold"},
        {"action": "move_delta", "dxyz": [0, 0, 0.15]},
        {"action": "release", "steps": 3},
    ]
    write("memory/task_only/OpenDrawer_s0_recipe.jsonl", "\n".join(map(json.dumps, lines)))
    with attach(server) as s:
        shown = s.robo.back_project_batch([[100, 300]]).data["median_xyz"]
        low = s.robo.back_project_batch([[50, 150]], resolution="low").data["median_xyz"]
        assert low == pytest.approx(shown, abs=0.01)
        floor = s.robo.query_world_map(-0.1, 0.1, resolution="low").data["clusters"][0]
        assert floor["pixel"] == pytest.approx([128, 128], abs=2)
        assert s.run(planner="flash", memory_dir="memory").environment_success
        close, _, tilt, move, _, release = s.trace[3:9]
        assert (close.arguments, move.result.data["gripper"]) == (
            {"gripper": 1, "steps": 10},
            "close",
        )
        assert tilt.arguments == {"target_pitch": 0.6, "gripper": 1, "max_steps": 2}
        assert release.arguments == {"max_steps": 3, "wait": True}


def test_another_episode_or_kind_of_server_is_named_and_not_reset(server, tmp_path, capsys):
    wrong = {"suite": "OpenCabinet", "split": "pretrain"}
    with pytest.raises(UsageError, match=r"suite 'OpenDrawer', not 'OpenCabinet' and split 'targ"):
        attach(server, **wrong)
    with pytest.raises(UsageError, match="seed 3, not 4"):
        attach(server, seed=4, output_dir="run")
    assert main(["--env-endpoint", server.address, "--planner", "flash"]) == 2
    assert "is for robocasa, not libero. Give --robot robocasa" in capsys.readouterr().err
    server.world.meta = {"task_config": "demo"}
    with pytest.raises(UsageError, match=r"another robot.*supported: libero, robocasa"):
        attach(server)
    assert {request.method for request in server.requests} == {"env.get_env_meta"}
    assert list(tmp_path.iterdir()) == []


def test_an_address_with_no_environment_server_says_what_to_start():
    page = {"env.get_env_meta": lambda: Raw(b"<html>", 404)}
    with (
        refusing_url() as closed,
        serving({}) as model,
        serving(page) as web,
        socket.create_server(("127.0.0.1", 0)) as mute,
    ):
        for address, problem, timeout_s in [
            (closed, "can't be reached", 60),
            (model.address, "unknown RPC method", 60),
            (web.address, "HTTP 404", 60),
            (f"127.0.0.1:{mute.getsockname()[1]}", "no answer in 0.05 s", 0.05),
            ("socket://me:hunter2@127.0.0.1:1", "pickles", 60),
        ]:
            with pytest.raises(UsageError, match=rf"{problem}.*--transport http") as refusal:
                rp.Session(env_endpoint=address, env_timeout_s=timeout_s)
            assert "hunter2" not in str(refusal.value)


def changed(key, value):
    return lambda answer: ({**answer[0], key: value}, *answer[1:])


@pytest.mark.parametrize(
    ("method", "spoil", "problem"),
    [
        ("step", changed("robot0_eef_pos", np.full(3, np.nan)), "robot0_eef_pos holds NaN"),
        (
            "step",
            changed("robot0_base_pos", [1, 2]),
            "robot0_base_pos has the shape (2,), not (3,)",
        ),
        ("step", lambda answer: Raw(b'{"ok": true, "res'), "malformed reply"),
        ("step", None, "no answer in 0.05 s (--env-timeout-s)"),
        ("render_camera", lambda answer: (answer[0][:9], answer[1]), "the shape (9, 64, 3)"),
    ],
    ids=["NaN", "shape", "crash", "hang", "image"],
)
def test_a_fault_ends_the_run_and_leaves_a_record(server, method, spoil, problem):
    working = server.methods[f"env.{method}"]
    with attach(server) as s:
        client, left = s._sim_thread.simulator._client, [3 if method == "step" else 0]

        def failing(*arguments):
            left[0] -= 1
            if left[0] >= 0:
                return working(*arguments)
            return spoil(working(*arguments)) if spoil else server.closing.wait()

        server.methods[f"env.{method}"] = failing
        if spoil is None:  # Only the call that hangs has a short limit.
            call = client.call
            client.call = lambda name, *more: call(
                name, *more, timeout_s=0.05 if (name, left[0]) == ("step", 0) else None
            )
        result = s.run(planner=scripted(UP, UP))
        assert (result.termination_reason, result.error_kind) == ("error", "machine")
        assert problem in result.planner_error
        assert left == [-1], "A server that has failed is not asked again."
        saved = rp.load(s.output_dir)
        assert saved.result.steps == len(saved.stepped_actions()) >= 3
        assert saved.frame(0, 32)["wrist"].shape == (32, 32, 3)

        server.methods[f"env.{method}"] = working
        vars(client).pop("call", None)
        s.reset()
        assert s.robo.move_to(**UP.arguments).data["success"]


def test_only_one_process_drives_a_server(server):
    code = (
        "from rpent_nb.robots.rpent_server.claim import ServerClaim\n"
        f"ServerClaim.take('http://{server.address}', 'It')"
    )
    with attach(server):
        assert (
            "driven by a session in another process"
            in run_process(sys.executable, "-c", code).stderr
        )
    assert run_process(sys.executable, "-c", code).returncode == 0


def test_a_sweep_takes_only_the_servers_episode(server):
    options = {"robot": "robocasa", "env_endpoint": server.address, "planner": "api"}
    options |= {
        "suites": "OpenDrawer",
        "model": "openai-chat:any",
        "api_key": "any",
        "base_url": f"http://{server.address}",
    }
    with pytest.raises(UsageError, match="--suites OpenDrawer --tasks 0 --seeds 3"):
        SweepSpec.of({**options, "seeds": "3-4"})
    assert SweepSpec.of({**options, "seeds": 3, "workers": 4}).settings.workers == 1
