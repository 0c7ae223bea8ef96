"""Tasks that the cache has never held, opened in a running session, beside stock LIBERO's start.

One session begins with an empty cache, and then visits twenty tasks of five suites in turn. Before
each, stock LIBERO starts on that task in a new process.

    python -m benchmarks.first_visits
"""

import os
import statistics
import tempfile
import time

import rpent_nb as rp
from benchmarks import startup
from rpent_nb._util.disk_cache import DiskCache

SUITES = ("libero_object", "libero_spatial", "libero_goal", "libero_10", "libero_90")
TASKS = (0, 2, 4, 6)


def visit(session: rp.Session, suite: str, task: int) -> tuple[float, float]:
    """Return the seconds until a task is open, and until its first image."""
    began = time.perf_counter()
    session.reset(suite=suite, task=task)
    opened = time.perf_counter()
    assert session.images["agentview"].any()
    return opened - began, time.perf_counter() - began


def main() -> None:
    """Print each visit, their medians, and the size of the cache."""
    ratios = []
    with tempfile.TemporaryDirectory() as folder:
        os.environ["RPENT_CACHE_DIR"] = f"{folder}/cache"
        first = {"suite": startup.SUITE, "task": startup.TASK, "output_dir": f"{folder}/run"}
        with rp.Session(**first) as session:
            assert session.images["agentview"].any()
            startup.measure("stock")
            print(f"{'':24} {'stock':>6} {'open':>13} {'first image':>13}")
            for suite in SUITES:
                for task in TASKS:
                    stock_s, _ = startup.measure(f"stock {suite} {task}")
                    times = visit(session, suite, task)
                    ratios.append([seconds / stock_s for seconds in times])
                    ours = " ".join(
                        f"{seconds:5.2f} s, {seconds / stock_s:.2f}" for seconds in times
                    )
                    print(f"{suite:16} task {task}  {stock_s:4.1f} s {ours}", flush=True)
        for label, column in zip(("Open", "First image"), zip(*ratios, strict=True), strict=True):
            print(f"{label}: median {statistics.median(column):.2f}, worst {max(column):.2f}")
        size_mb = sum(entry.size for entry in DiskCache().entries()) / 2**20
        print(f"The cache holds these {len(ratios) + 1} tasks in {size_mb:.0f} MB.")


if __name__ == "__main__":
    main()
