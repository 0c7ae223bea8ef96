"""Stepping and a whole episode in RoboCasa, beside its unmodified environment in the same run.

python benchmarks/robocasa_speed.py
python benchmarks/robocasa_speed.py --assets official
"""

import argparse
import os
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np

import rpent_nb as rp
from rpent_nb._util.arrays import Floats
from rpent_nb.record.trace import CallRecord
from rpent_nb.robots import robocasa
from rpent_nb.robots.remote import RobotConnection
from rpent_nb.robots.remote.connection import LOAD_TIMEOUT_S
from rpent_nb.robots.robocasa.install import find_install

TASK, SEED = "OpenDrawer", 0
CAMERA_SIZE = 256
PASSES = 3
TURN_STEPS = 5  # The two take turns this often, so that a change in the machine's load hits both.


def load_peer(peer: RobotConnection, assets: str, camera_size: int | None) -> None:
    """Have the peer's process build the scene anew."""
    peer.call(
        "load",
        LOAD_TIMEOUT_S,
        server_folder=str(Path(robocasa.__file__).with_name("server")),
        camera_size=camera_size,
        task=TASK,
        split="target",
        seed=SEED,
        stand_ins=assets == "stand-in",
    )


def step_seconds(session: rp.Session, peer: RobotConnection, actions: Floats) -> Floats:
    """Return the seconds for our recorded steps, and for the same steps in the peer's process."""
    session.reset()
    seconds = np.zeros(2)
    for turn in np.array_split(actions, len(actions) // TURN_STEPS):
        began = time.perf_counter()
        for action in turn:
            session.sim.step(action)
        seconds += time.perf_counter() - began, peer.call("seconds", actions=turn)
    assert session.success == peer.call("solved")
    return seconds


def episode_seconds(session: rp.Session, calls: list[CallRecord], size: int) -> float:
    """Return the seconds for an episode's calls, with all three cameras read after each."""
    session.reset()
    session._sim_thread._images.clear()  # The last pass drew these very states.
    began = time.perf_counter()
    for call in calls:
        images = session.call(call.tool, **call.arguments).images
        for camera in images:
            images.render(camera, size)
    assert session.success
    return time.perf_counter() - began


def main() -> None:
    """Print every figure. Start-up is left out of all."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--assets", default="stand-in")
    assets = parser.parse_args().assets
    install = find_install(None, assets)
    options = {"robot": "robocasa", "suite": TASK, "seed": SEED, "assets": assets}
    with tempfile.TemporaryDirectory() as folder:
        session = rp.Session(**options, output_dir=Path(folder, "run"))
        peer_class = f"{Path(__file__).with_name('robocasa_peer.py')}:TimedKitchen"
        peer = RobotConnection.start(install.python, peer_class, environ=install.environ)
        session.run(planner="oracle")
        calls, actions = list(session.trace)[:-1], rp.load(session.output_dir).actions
        list(session.images.values())
        print(f"{TASK} on {assets} assets: {len(calls)} calls and {len(actions)} steps")

        passes = []
        for _ in range(PASSES):
            load_peer(peer, assets, None)
            passes.append(step_seconds(session, peer, actions) * 1e3 / len(actions))
        for ours, stock in sorted(passes, key=lambda pair: pair[0] / pair[1]):
            print(f"  A step: {ours:.1f} ms remote / {stock:.1f} ms stock = {ours / stock:.2f}")

        times: dict[str, list[float]] = {}
        for _ in range(PASSES):
            load_peer(peer, assets, CAMERA_SIZE)
            stock = peer.call("seconds", 10 * LOAD_TIMEOUT_S, actions=actions)
            times.setdefault(f"stock, 3 cameras at {CAMERA_SIZE} px", []).append(stock)
            for size in (CAMERA_SIZE, 2 * CAMERA_SIZE):
                taken = episode_seconds(session, calls, size)
                times.setdefault(f"ours, 3 at {size} px", []).append(taken)
        peer.close()
        session.close()
    print(f"The episode, on {os.environ['MUJOCO_GL']}:")
    slowest = statistics.median(next(iter(times.values())))
    for label, taken in times.items():
        median, spread = statistics.median(taken), f"({min(taken):.1f} to {max(taken):.1f})"
        print(f"  {label:28} {median:6.1f} s {spread:17} {slowest / median:5.1f} times as fast")


if __name__ == "__main__":
    main()
