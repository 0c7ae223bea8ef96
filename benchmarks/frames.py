"""An `exact` frame of both cameras, beside stock LIBERO's of the same state.

python -m benchmarks.frames
"""

import contextlib
import statistics
import tempfile
import time
from typing import Any

import numpy as np

import rpent_nb as rp
from benchmarks.speed import SCENES
from rpent_nb._util.arrays import Image
from rpent_nb.robots.libero import reference_env

CAMERAS = {"agentview": "agentview", "wrist": "robot0_eye_in_hand"}
SIZE = 256
STATES = 20


def stock_frame(env: Any, size: int) -> tuple[float, list[Image]]:
    """Draw both cameras as LIBERO's observations do. Return the seconds, and the images."""
    began = time.perf_counter()
    images = [env.sim.render(size, size, camera_name=name)[::-1] for name in CAMERAS.values()]
    return time.perf_counter() - began, images


def our_frame(session: rp.Session) -> tuple[float, list[Image]]:
    """Draw both cameras through a session. Return the seconds, and the images."""
    began = time.perf_counter()
    images = [session.sim.render(name, SIZE, "exact") for name in CAMERAS]
    return time.perf_counter() - began, images


def report(label: str, suite: str, task: int) -> None:
    """Print the medians over states spread along the oracle's episode. The two take turns."""
    env = reference_env.start(suite, task, seed=0, camera_size=SIZE)
    with rp.Session(suite=suite, task=task) as session:
        session.run(planner="oracle")
        actions = rp.load(session.output_dir).actions[10:]
        session.reset()
        rows = []
        for stretch in np.array_split(actions, STATES):
            for action in stretch:
                session.sim.step(action)
            env.sim.data.qpos[:] = session.sim.data.qpos
            env.sim.forward()
            env.env._post_process()  # It lights the stove.
            (theirs_s, theirs), (ours_s, ours) = stock_frame(env, SIZE), our_frame(session)
            rows.append((theirs_s, ours_s, np.abs(np.subtract(ours, theirs, dtype=int)).mean()))
    env.close()
    theirs_ms, ours_ms = (1e3 * statistics.median(row[i] for row in rows) for i in (0, 1))
    ratio = statistics.median(ours / theirs for theirs, ours, _ in rows)
    worst = max(difference for *_, difference in rows)
    print(
        f"{label:12} stock {theirs_ms:4.0f} ms, ours {ours_ms:4.0f} ms: {ratio:.2f}. "
        f"The mean difference is at most {worst:.4f}/255."
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for scene, episode in SCENES.items():
            report(scene, *episode)
