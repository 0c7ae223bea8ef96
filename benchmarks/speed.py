"""Stepping and whole episodes, beside stock LIBERO in the same run.

python benchmarks/speed.py
"""

import os
import platform
import statistics
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

import rpent_nb as rp
from rpent_nb.robot import Floats
from rpent_nb.robots.libero import stock
from rpent_nb.testing import known_episode

KNOWN = ("libero_object_swap", 2)
SCENES = {
    "floor": KNOWN,
    "table": ("libero_goal", 0),
    "kitchen": ("libero_10", 3),
    "living room": ("libero_10", 0),
}
REPEATS = 5


def seconds(job: Callable[[], object]) -> float:
    """Time a job once."""
    began = time.perf_counter()
    job()
    return time.perf_counter() - began


def step_ratio(session: rp.Session, actions: Iterable[Floats]) -> tuple[float, float]:
    """Seconds for a recorded `sim.step`, and for 25 bare `mj_step` through the same states.

    The bare steps start from our state and controls before each of our steps, so they meet the
    same contacts, and they run in one call into MuJoCo.
    """
    import mujoco

    session.reset()
    sim, spec = session.sim, mujoco.mjtState.mjSTATE_INTEGRATION
    bare, actions = mujoco.MjData(sim.model), list(actions)
    states = np.empty((len(actions), mujoco.mj_stateSize(sim.model, spec)))
    ours = theirs = 0.0
    for action, state in zip(actions, states, strict=True):
        mujoco.mj_getState(sim.model, sim.data, state, spec)
        began = time.perf_counter()
        sim.step(action)
        ours += time.perf_counter() - began
    session.reset()  # Saving happens here, not while the bare steps are timed.
    for state in states:
        mujoco.mj_setState(sim.model, bare, state, spec)
        theirs += seconds(lambda: mujoco.mj_step(sim.model, bare, 25))
    return ours / len(actions), theirs / len(actions)


def report_steps(label: str, session: rp.Session, actions: Floats) -> None:
    """Print the median of several passes."""
    passes = sorted(
        (step_ratio(session, actions) for _ in range(REPEATS)), key=lambda p: p[0] / p[1]
    )
    ours, bare = passes[REPEATS // 2]
    print(f"  {label:32} {ours * 1e3:5.2f} ms / {bare * 1e3:5.2f} ms = {ours / bare:.2f}")


def play(session: rp.Session, look: bool) -> None:
    """The known episode through the tools, recorded like any other."""
    for reply in known_episode()[:-1]:
        (call,) = reply.calls
        result = session.call(call.name, **dict(call.arguments))
        if look:
            list(result.images.values())
    assert session.success


def our_episode(folder: Path, look: bool) -> tuple[float, Floats]:
    """Seconds and actions of the known episode. Each pass has a new session, so no cached image."""
    suite, task = KNOWN
    with rp.Session(suite=suite, task=task, output_dir=tempfile.mkdtemp(dir=folder)) as session:
        session.sim.render()  # Start-up is left out, as it is for stock.
        taken = seconds(lambda: play(session, look))
    return taken, rp.load(session.output_dir).actions


def stock_episode(actions: Floats, camera_size: int | None) -> float:
    """Seconds for the same actions in stock LIBERO, without start-up and settling."""
    env = stock.start(*KNOWN, seed=0, camera_size=camera_size)
    for action in actions[:10]:
        env.step(action)
    taken = seconds(lambda: [env.step(action) for action in actions[10:]])
    assert env.check_success()
    env.close()
    return taken


def main() -> None:
    """Print every figure."""
    print(f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        seen = [our_episode(folder, look=True) for _ in range(3)]
        blind = statistics.median(our_episode(folder, look=False)[0] for _ in range(3))
        looking, actions = statistics.median(taken for taken, _ in seen), seen[0][1]
        peer, peer_blind = stock_episode(actions, 256), stock_episode(actions, None)
        print(f"The known episode, {len(actions) - 10} steps, on {os.environ['MUJOCO_GL']}:")
        for label, taken, target in (
            ("stock, two 256 px cameras", peer, ""),
            ("stock, no cameras", peer_blind, ""),
            ("ours, both 512 px cameras a call", looking, "(target: at least 12)"),
            ("ours, no image read", blind, "(target: at least 60)"),
        ):
            print(f"  {label:32} {taken:6.2f} s {peer / taken:6.1f} times faster {target}")

        print("A step / 25 bare mj_step (target: at most 1.3):")
        random = np.random.default_rng(0).uniform(-1, 1, (100, 7))
        for label, (suite, task) in SCENES.items():
            with rp.Session(suite=suite, task=task, output_dir=folder / label) as session:
                if (suite, task) == KNOWN:
                    report_steps("the known episode", session, actions[10:])
                report_steps(f"random actions, {label}", session, random)


if __name__ == "__main__":
    main()
