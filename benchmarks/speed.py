"""Stepping and whole episodes, beside stock LIBERO in the same run.

python benchmarks/speed.py
"""

import os
import platform
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

import rpent_nb as rp
from rpent_nb._util.arrays import Floats
from rpent_nb.robots.libero import reference_env
from rpent_nb.testing import known_episode

KNOWN = ("libero_object_swap", 2)
SCENES = {
    "floor": KNOWN,
    "table": ("libero_goal", 0),
    "kitchen": ("libero_10", 3),
    "living room": ("libero_10", 0),
}
ROUNDS, PASSES = 4, 5
SETTLING = 10


def seconds(job: Callable[[], object]) -> float:
    """Time a job once."""
    began = time.perf_counter()
    job()
    return time.perf_counter() - began


def steps(session: rp.Session, actions: Floats) -> tuple[float, float]:
    """Seconds for recorded `sim.step`s, and for 25 bare `mj_step` in place of each.

    The bare steps start from our state and controls, so they meet the same contacts, and they run
    in one call into MuJoCo. The two take turns, so a change in the machine's load hits both.
    """
    import mujoco

    session.reset()
    sim, spec = session.sim, mujoco.mjtState.mjSTATE_INTEGRATION
    bare, state = mujoco.MjData(sim.model), np.empty(mujoco.mj_stateSize(sim.model, spec))
    ours = theirs = 0.0
    for action in actions:
        mujoco.mj_getState(sim.model, sim.data, state, spec)
        mujoco.mj_setState(sim.model, bare, state, spec)
        ours += seconds(lambda action=action: sim.step(action))
        theirs += seconds(lambda: mujoco.mj_step(sim.model, bare, 25))
    return ours, theirs


def our_episode(session: rp.Session, size: int | None) -> float:
    """Seconds for the known episode through the tools, with its images at `size`, if any."""

    def play() -> None:
        for reply in known_episode()[:-1]:
            (call,) = reply.calls
            result = session.call(call.name, **dict(call.arguments))
            for camera in result.images if size else ():
                result.images.render(camera, size)

    session.reset()
    session._sim_thread._images.clear()  # The last pass drew these very states.
    taken = seconds(play)
    assert session.success
    return taken


def driver_time(session: rp.Session) -> float:
    """Seconds inside MuJoCo's drawing and the GL driver, for that episode's images at 256 px."""
    import mujoco

    taken = []

    def timed(name: str) -> Any:
        function = getattr(mujoco, name)
        return mock.patch.object(
            mujoco, name, lambda *given: taken.append(seconds(lambda: function(*given)))
        )

    with timed("mjr_render"), timed("mjr_readPixels"):
        our_episode(session, 256)
    return sum(taken)


def stock_episode(actions: Floats, camera_size: int | None) -> float:
    """Seconds for the same actions in stock LIBERO."""
    env = reference_env.start(*KNOWN, seed=0, camera_size=camera_size)
    for action in actions[:SETTLING]:
        env.step(action)
    taken = seconds(lambda: [env.step(action) for action in actions[SETTLING:]])
    assert env.check_success()
    env.close()
    return taken


def report_episode(session: rp.Session) -> Floats:
    """Print the known episode's figures, and return its actions. Start-up is left out of all."""
    our_episode(session, 512)
    actions = rp.load(session.output_dir).actions
    contestants: dict[str, tuple[int, Callable[[], float]]] = {
        "stock, two 256 px cameras": (1, lambda: stock_episode(actions, 256)),
        "stock, no cameras": (1, lambda: stock_episode(actions, None)),
        "ours, 2 at 256 px": (PASSES, lambda: our_episode(session, 256)),
        "ours, 2 at 512 px": (PASSES, lambda: our_episode(session, 512)),
        "ours, no images": (PASSES, lambda: our_episode(session, None)),
        "bare mj_step alone": (PASSES, lambda: steps(session, actions[SETTLING:])[1]),
        "the GL driver alone, 256 px": (PASSES, lambda: driver_time(session)),
    }
    times: dict[str, list[float]] = {label: [] for label in contestants}
    for _ in range(ROUNDS):
        for label, (passes, measure) in contestants.items():
            times[label] += [measure() for _ in range(passes)]
    medians = {label: statistics.median(taken) for label, taken in times.items()}
    peer = next(iter(medians.values()))
    print(f"The known episode, {len(actions) - SETTLING} steps, on {os.environ['MUJOCO_GL']}:")
    for label, median in medians.items():
        spread = f"({min(times[label]):.2f} to {max(times[label]):.2f})"
        print(f"  {label:32} {median:6.2f} s {spread:17} {peer / median:5.1f} times as fast")
    return actions[SETTLING:]


def report_steps(label: str, session: rp.Session, actions: Floats) -> None:
    """Print the pass with the median ratio."""
    passes = sorted((steps(session, actions) for _ in range(PASSES)), key=lambda p: p[0] / p[1])
    ours, bare = np.array(passes[PASSES // 2]) * 1e3 / len(actions)
    print(f"  {label:32} {ours:5.2f} ms / {bare:5.2f} ms = {ours / bare:.2f}")


def main() -> None:
    """Print every figure."""
    print(f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores")
    random = np.random.default_rng(0).uniform(-1, 1, (100, 7))
    with tempfile.TemporaryDirectory() as folder:
        for label, (suite, task) in SCENES.items():
            with rp.Session(suite=suite, task=task, output_dir=Path(folder, label)) as session:
                if (suite, task) == KNOWN:
                    actions = report_episode(session)
                    print("A step / 25 bare mj_step:")
                    report_steps("the known episode", session, actions)
                report_steps(f"random actions, {label}", session, random)


if __name__ == "__main__":
    main()
