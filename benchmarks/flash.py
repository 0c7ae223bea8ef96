"""How often the bundled plans solve their tasks.

python benchmarks/flash.py [--seeds 0 9] [SUITE ...]
"""

import argparse
import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path

import rpent_nb as rp
from rpent_nb.planners.flash.plan import BUNDLED
from rpent_nb.robots.libero import catalog


def episodes(suite: str, seeds: range) -> Iterator[rp.Result]:
    """Run every task of a suite on every seed."""
    for task in catalog.tasks(suite):
        with (
            tempfile.TemporaryDirectory() as folder,
            rp.Session(suite=suite, task=task.index, output_dir=Path(folder, "run")) as session,
        ):
            for seed in seeds:
                session.reset(seed=seed)
                yield session.run(planner="flash", perception="sim")


def main() -> None:
    """Print a line per suite, and one for each failure."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", default=sorted(p.name for p in BUNDLED.iterdir()))
    parser.add_argument("--seeds", nargs=2, type=int, default=(0, 9), metavar=("FIRST", "LAST"))
    arguments = parser.parse_args()
    first, last = arguments.seeds
    for suite in arguments.suites:
        results = list(episodes(suite, range(first, last + 1)))
        failures = [result for result in results if not result.environment_success]
        steps = statistics.mean(result.steps for result in results)
        solved = len(results) - len(failures)
        print(f"{suite}, seeds {first}-{last}: {solved}/{len(results)} solved, {steps:.0f} steps")
        for result in failures:
            print(f"  {result.episode}: {result.finish_summary or result.termination_reason}")


if __name__ == "__main__":
    main()
