"""From a process's start to its first image, and its peak memory, beside stock LIBERO.

python benchmarks/startup.py
"""

import compileall
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROUNDS = 5
SUITE, TASK = "libero_object_swap", 2
MARK = "first image"


def stock(name: str = SUITE, task: int | str = TASK) -> None:
    """LIBERO's own lines, with nothing of ours imported. Settling is left out, in its favour."""
    from libero.libero import benchmark
    from libero.libero.envs import OffScreenRenderEnv

    suite = benchmark.get_benchmark_dict()[name]()
    file = suite.get_task_bddl_file_path(int(task))
    env = OffScreenRenderEnv(bddl_file_name=file, camera_heights=256, camera_widths=256)
    env.seed(0)
    env.reset()
    assert env.set_init_state(suite.get_task_init_states(int(task))[0])["agentview_image"].any()
    print(MARK, flush=True)


def ours() -> None:
    """A session, which then plays the known episode and reads every image."""
    import rpent_nb as rp

    with rp.Session(suite=SUITE, task=TASK) as session:
        assert session.images["agentview"].any()
        print(MARK, flush=True)
        from rpent_nb.testing import known_episode

        for (call,) in (reply.calls for reply in known_episode()[:-1]):
            list(session.call(call.name, **dict(call.arguments)).images.values())
        assert session.success


def megabytes(max_rss: int) -> float:
    """Convert a process's `ru_maxrss`."""
    return max_rss / (2**20 if sys.platform == "darwin" else 2**10)


def measure(who: str, folder: str = "", *empty: str) -> tuple[float, float]:
    """Seconds to the first image, and peak megabytes. The caches that are named begin empty."""
    with tempfile.TemporaryDirectory() as new:
        variables = {"RPENT_CACHE_DIR": folder, **{name: f"{new}/{name}" for name in empty}}
        began = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, Path(__file__).absolute(), *who.split()],
            cwd=new,
            env={"MUJOCO_GL": "egl", **os.environ, **variables},
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
        )
        assert process.stdout
        assert any(line.strip() == MARK for line in process.stdout), f"{who} failed."
        seconds = time.perf_counter() - began
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0
        return seconds, megabytes(usage.ru_maxrss)


def main() -> None:
    """Print the medians, and the median of each round's own ratio."""
    for name in ("rpent_nb", "robots"):  # As an installed package has it, and as stock does.
        compileall.compile_dir(Path(__file__).parent.parent / name, quiet=1)
    compilers = ("NUMBA_CACHE_DIR", "MESA_SHADER_CACHE_DIR")
    new = "stock, newly installed"
    contestants = {  # Each with its peer, its program, and its empty caches.
        "stock": ("stock", "stock"),
        "ours, warm cache": ("stock", "ours"),
        "ours, empty cache": ("stock", "ours", "RPENT_CACHE_DIR"),
        new: (new, "stock", *compilers),
        "ours, newly installed": (new, "ours", "RPENT_CACHE_DIR", *compilers),
    }
    with tempfile.TemporaryDirectory() as folder:
        measure("stock", folder), measure("ours", folder)
        rounds = [
            {label: measure(who, folder, *empty) for label, (_, who, *empty) in contestants.items()}
            for _ in range(ROUNDS)
        ]
    for label, (peer, *_) in contestants.items():
        seconds, peak = (statistics.median(one[label][i] for one in rounds) for i in (0, 1))
        times, memory = (sorted(one[label][i] / one[peer][i] for one in rounds) for i in (0, 1))
        spread = f"{statistics.median(times):.2f} ({times[0]:.2f} to {times[-1]:.2f})"
        print(
            f"{label:44} {seconds:5.1f} s {spread} {peak:6.0f} MB {statistics.median(memory):.2f}"
        )


if __name__ == "__main__":
    program, *arguments = sys.argv[1:] or ["main"]
    {"main": main, "stock": stock, "ours": ours}[program](*arguments)
