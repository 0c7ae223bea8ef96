import json
import os
import subprocess
import sys
import time
from pathlib import Path

import rpent_nb as rp
from rpent_nb.testing import known_episode

ROOT = Path(__file__).parent.parent
KNOWN = {"suite": "libero_object_swap", "task": 2, "seed": 0}
KNOWN_FLAGS = ["--suite", "libero_object_swap", "--task", "2", "--seed", "0"]
KNOWN_CALLS = [reply.calls[0] for reply in known_episode()[:-1]]
PROTOCOLS = ["anthropic", "openai", "openai-chat"]
RPENT = str(Path(sys.executable).with_name("rpent"))


def play_known(session, first=0, last=None):
    return [session.call(call.name, **call.arguments) for call in KNOWN_CALLS[first:last]]


def run_process(*words, **variables):
    return subprocess.run(
        [str(word) for word in words],
        capture_output=True,
        text=True,
        stdin=subprocess.DEVNULL,
        env={**os.environ, **variables},
        timeout=300,
    )


def read_json(path):
    return json.loads(Path(path).read_text())


def all_bytes(folder):
    return b"".join(path.read_bytes() for path in Path(folder).rglob("*") if path.is_file())


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.01)


def planner(body):
    """A planner that passes its toolkit to a plain function."""

    class Scripted(rp.Planner):
        async def run(self, *, prompt_bundle, toolkit, output_dir):
            body(toolkit)

    return Scripted()


def move_object(session, name, dx=0.0, dy=0.0):
    session.sim.data.joint(f"{name}_joint0").qpos[:2] += (dx, dy)
