"""What many episodes cost: a new seed, memory over 500 of them, and a second worker.

python benchmarks/scale.py
"""

import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
from speed import KNOWN, SCENES, seconds

import rpent_nb as rp
from rpent_nb.robots.libero import package, reference_env

FLASH = {"planner": "flash"}
SEEDS = range(1, 6)
EPISODES, WARM_UP, STEPS = 500, 50, 10
ROUNDS = 3
SPIN = [sys.executable, "-c", "for _ in range(10**8): pass"]


def new_seed(label: str, folder: Path) -> None:
    """Time both resets in turn, and check ours against a new session's whole snapshot."""
    suite, task = SCENES[label]
    env = reference_env.start(suite, task, 0, camera_size=256)
    states = package.reference_suite(suite).get_task_init_states(task)

    def stock_reset(seed: int) -> None:
        env.seed(seed)
        env.reset()
        env.set_init_state(states[seed])

    ours, theirs = [], []
    with rp.Session(suite=suite, task=task, output_dir=folder / label) as session:
        for seed in SEEDS:
            session.robo.move_to([0, 0.1, session.robo.view_env_state().data["hand_xyz"][2]])
            theirs.append(seconds(lambda seed=seed: stock_reset(seed)))
            ours.append(seconds(lambda seed=seed: session.reset(seed=seed)))
            place = folder / f"{label} new {seed}"
            with rp.Session(suite=suite, task=task, seed=seed, output_dir=place):
                assert rp.load(place).rows.tobytes() == rp.load(session.output_dir).rows.tobytes()
    env.close()
    one, other = statistics.median(ours), statistics.median(theirs)
    print(f"  {label:12} {one:.3f} s / {other:.2f} s = {one / other:.3f}; the same states")


def memory(folder: Path) -> None:
    """Each episode is a reset, a Flash run that is cut short, and both images."""
    sizes = []
    with rp.Session(suite=KNOWN[0], task=KNOWN[1], output_dir=folder / "many") as session:
        for n in range(EPISODES):
            session.reset(seed=n % 10)
            session.run(**FLASH, max_episode_steps=STEPS + n // 10 % 5)
            list(session.images.values())
            sizes.append(psutil.Process().memory_info().rss / 2**20)
    marks = ", ".join(f"{sizes[n - 1]:.0f} MB after {n}" for n in (WARM_UP, 100, 250, EPISODES))
    print(f"Resident memory: {marks} episodes")


def spin(copies: int) -> float:
    """Seconds for so many processes that only count, side by side."""
    return seconds(lambda: [one.wait() for one in [subprocess.Popen(SPIN) for _ in range(copies)]])


def workers(tasks: int, folder: Path) -> None:
    """Whole sweeps, with the start of their workers and the loading of their scenes."""
    options = {"suite": KNOWN[0], "tasks": range(tasks), **FLASH, "quiet": True}
    rp.sweep(**options, seeds=0, output_dir=folder / "warm")
    gains, allowed = [], []
    for n in range(ROUNDS):
        one, two = (
            seconds(
                lambda w=w, n=n: rp.sweep(
                    **options, seeds=range(20), workers=w, output_dir=folder / f"{n}-{w}"
                )
            )
            for w in (1, 2)
        )
        gains.append(one / two)
        allowed.append(2 * spin(1) / spin(2))
        print(f"  {20 * tasks} episodes: {one:.0f} s with one worker, {two:.0f} s with two")
    print(f"Two workers / one: {statistics.median(gains):.2f}")
    print(f"Two counting processes / one: {statistics.median(allowed):.2f}")


def main() -> None:
    """Print every figure."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for tasks in (4, 10):
            workers(tasks, folder / f"{tasks} tasks")
        memory(folder)
        print("A new seed / a stock reset:")
        for label in ("floor", "kitchen"):
            new_seed(label, folder)


if __name__ == "__main__":
    main()
