"""What a rewind costs in simulator steps of the same run, and how memory grows.

python benchmarks/rewind.py
"""

import gc
import statistics
import tempfile
import tracemalloc
from pathlib import Path

import numpy as np
import psutil
from speed import SCENES, seconds

import rpent_nb as rp

SHORT, LONG = 10, 1000
STEPS_A_CALL = 5
WARM_UP = 200  # Calls in which the renderer loads and the image cache fills.
PASSES = 200


def play(session: rp.Session, calls: int, *, look: bool = False) -> None:
    """Make calls that sway the hand, each to a place of its own."""
    home = np.array(session.preview("view_env_state").data["hand_xyz"])
    for n in range(calls):
        target = home + 0.1 * np.array([np.cos(n), np.sin(n), 0])
        result = session.robo.move_to(target, tol=0.001, max_steps=STEPS_A_CALL)
        if look:
            result.images["wrist"]


def sample(session: rp.Session, n: int) -> tuple[float, float]:
    """Seconds for a rewind to `n` from the end of the main branch, and for a step from there."""
    session.checkout("main")
    rewind = seconds(lambda: session.rewind(n))
    session.checkout("main")
    simulator = session._sim_thread.simulator

    def step() -> float:
        with session._episode.states.dry_run():
            return seconds(lambda: simulator.step(np.zeros(simulator.action_size)))

    return rewind, session._sim_thread.executor.call(step)


def report_rewinds(short: rp.Session, long: rp.Session) -> None:
    """The two sessions take turns, so that a change in the machine's load hits both."""
    for label, depth in (("one call", lambda s: len(s.trace) - 1), ("all calls", lambda s: 0)):
        places = {session: depth(session) for session in (short, long)}
        samples = np.array([[sample(s, n) for s, n in places.items()] for _ in range(PASSES)])
        early, late = np.median(samples[:, :, 0], axis=0)
        step = statistics.median(samples[:, :, 1].ravel())
        print(
            f"  undo {label:9}  at call {SHORT}: {early / step:.2f} steps ({early * 1e3:.2f} ms), "
            f"at call {LONG}: {late / step:.2f} steps; late / early = {late / early:.2f}"
        )
        for session in places:
            session.checkout("main")


def report_memory(session: rp.Session) -> None:
    """Memory over a long episode in which every call's picture is drawn and dropped.

    Resident memory may grow by less than is allocated, by filling what loading has freed.
    """
    tracemalloc.start()
    readings = []
    for calls in (WARM_UP, LONG - WARM_UP):
        play(session, calls, look=True)
        gc.collect()
        sizes = tracemalloc.get_traced_memory()[0], psutil.Process().memory_info().rss
        readings.append((*sizes, session.result.steps))
    tracemalloc.stop()
    allocated, resident, steps = np.diff(readings, axis=0)[0]
    cached = sum(image.nbytes for image in session._sim_thread._images.values())
    drawn = LONG * session.images["wrist"].nbytes
    print(
        f"  memory a step: {allocated / steps / 1e3:.1f} kB allocated, "
        f"{resident / steps / 1e3:.1f} kB resident; "
        f"{cached / 2**20:.0f} MiB cached of {drawn / 2**20:.0f} MiB drawn"
    )


def main() -> None:
    """Print every figure."""
    with tempfile.TemporaryDirectory() as folder:
        for label in ("floor", "living room"):
            suite, task = SCENES[label]
            short, long = (
                rp.Session(suite=suite, task=task, output_dir=Path(folder, label, name))
                for name in ("short", "long")
            )
            with short, long:
                print(f"{suite} task {task}:")
                report_memory(long)
                play(short, SHORT)
                report_rewinds(short, long)


if __name__ == "__main__":
    main()
