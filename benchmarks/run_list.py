"""How long `rp.runs` takes, against reading and parsing the same runs' `result.json` files.

The runs are copies of two real ones with a scripted model, one solved and one failed. Their other
files are hard links, to save space. Times are the best of several, with the files in memory.

    python benchmarks/run_list.py [--runs 2000] [--repeats 7]
"""

import argparse
import json
import os
import shutil
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import rpent_nb as rp
from rpent_nb.testing import ScriptedServer, call, known_episode

FAILED_SHARE = 0.5


def make_runs(folder: Path, count: int) -> list[Path]:
    """Fill `folder/runs` with runs, and return their results' paths."""
    sources = []
    for script in ([*known_episode()[:3], call("finish", status="stuck")], known_episode()):
        options = {"suite": "libero_object_swap", "task": 2, "seed": 0, "no_images": True}
        with (
            rp.Session(**options, output_dir=folder / f"source-{len(sources)}") as session,
            ScriptedServer(script) as server,
        ):
            sources.append(session.run(**server.options("anthropic", "scripted")).output_dir)
    results = []
    for number in range(count):
        source = sources[number >= count * FAILED_SHARE]
        copy = shutil.copytree(source, folder / "runs" / f"run-{number}", copy_function=os.link)
        (result := copy / "result.json").unlink()
        shutil.copy2(source / result.name, result)
        results.append(result)
    return results


def read_all(results: list[Path]) -> None:
    """Read and parse some JSON files, and keep nothing."""
    for path in results:
        json.loads(path.read_text())


def main() -> None:
    """Print the times, and each one's ratio to the first."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=2000)
    parser.add_argument("--repeats", type=int, default=7)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        results, folder = make_runs(Path(name), arguments.runs), Path(name, "runs")
        listed = rp.runs(folder)
        assert {entry.outcome for entry in listed} == {"solved", "failed"}
        jobs: dict[str, Callable[[], object]] = {
            "Read and parse each result.json": lambda: read_all(results),
            "rp.runs()": lambda: rp.runs(folder),
            "rp.runs().to_dataframe()": lambda: rp.runs(folder).to_dataframe(),
            "rp.runs().search(...)": lambda: rp.runs(folder).search("failed salad"),
        }
        best = dict.fromkeys(jobs, float("inf"))
        for _ in range(arguments.repeats):  # In turn, so that a busy moment slows them all alike.
            for label, job in jobs.items():
                start = time.perf_counter()
                job()
                best[label] = min(best[label], time.perf_counter() - start)
    print(f"| {len(listed):,} runs | ms | Ratio |\n|---|---|---|")
    for label, seconds in best.items():
        print(f"| {label} | {seconds * 1000:.0f} | {seconds / next(iter(best.values())):.2f} |")


if __name__ == "__main__":
    main()
