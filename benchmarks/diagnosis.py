"""How often a diagnosis names an injected fault's cause and call, and how long it takes.

python -m benchmarks.diagnosis inject libero_pro --seeds 10 --workers 2 --keep runs/faults
python -m benchmarks.diagnosis score runs/faults
python -m benchmarks.diagnosis speed

`inject` has the oracle solve each episode, and makes one faulty branch for each cause. `score`
diagnoses the saved branches. `speed` times a diagnosis against the episode's own simulation.
"""

import argparse
import collections
import json
import multiprocessing
import statistics
import tempfile
import time
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, get_args

import numpy as np
import pandas as pd

import rpent_nb as rp
from benchmarks.fault_injection import (
    CLEAN_BRANCH,
    VARIANTS,
    Injector,
    NoEffectError,
    NotApplicableError,
)
from benchmarks.oracle import Job, read_jobs, read_seeds
from rpent_nb.diagnosis.findings import Cause
from rpent_nb.errors import RPentError
from rpent_nb.sweeps.statistics import wilson

LABELS = "labels.json"
SPEED_TASK = 2  # Of each LIBERO-PRO suite.
SPEED_REPEATS = 3

Row = dict[str, Any]


def inject_faults(session: rp.Session, random: np.random.Generator) -> Iterator[Row]:
    """Make a branch for each cause, trying its variants in random order until one takes effect."""
    injector = Injector(session, random)
    done = set()
    for name in random.permutation(list(VARIANTS)).tolist():
        if (variant := VARIANTS[name]).cause in done:
            continue
        try:
            call = variant.inject(injector)
        except NotApplicableError:
            continue
        except NoEffectError:
            yield {"variant": name, "cause": variant.cause, "branch": None}
            continue
        session.name_branch(name)
        if not session.success:
            done.add(variant.cause)
        yield {"variant": name, "cause": variant.cause, "branch": name, "call": call}


def inject_episode(job: Job, seed: int, keep: Path) -> None:
    """Save one episode with its faulty branches, and their labels."""
    warnings.simplefilter("ignore")
    directory = keep / f"{job.suite}-{job.task}-{seed}"
    with rp.Session(suite=job.suite, task=job.task, seed=seed, output_dir=directory) as session:
        session.run(planner="oracle")
        random = np.random.default_rng([seed, job.task, *job.suite.encode()])
        labels = list(inject_faults(session, random)) if session.success else []
    (directory / LABELS).write_text(json.dumps(labels))
    print(directory.name, *(label["branch"] for label in labels if label["branch"]), flush=True)


def score_episode(directory: Path) -> Iterator[Row]:
    """Diagnose each labelled branch of a saved episode, and its clean one."""
    saved = rp.load(directory)
    clean = {"variant": "none", "cause": None, "branch": CLEAN_BRANCH, "call": None}
    for label in [clean, *json.loads((directory / LABELS).read_text())]:
        row = {**label, "episode": directory.name, "suite": saved.result.suite, "solved": None}
        if label["branch"]:
            found = saved.diagnose(label["branch"])
            row["solved"] = saved.branches[label["branch"]].success
            row |= {"found_cause": found.cause, "found_call": found.call, "summary": found.summary}
        yield row


def report(rows: Sequence[Row]) -> str:
    """Return the rates, the confusion table, and each wrong diagnosis."""
    solved = [row for row in rows if row["solved"]]
    failures = [row for row in rows if row["solved"] is False and row["cause"]]
    suites = {row["suite"] for row in failures}
    lines = [
        f"{len(failures)} injected failures in {len(suites)} suites. "
        f"{sum(row['branch'] is None for row in rows)} more injections took no effect.",
        f"{len(solved)} solved branches, of which "
        f"{sum(row['found_cause'] is not None for row in solved)} got a cause.",
    ]
    for field in ("cause", "call"):
        right = sum(row[field] == row[f"found_{field}"] for row in failures)
        low, high = wilson(right, len(failures))
        lines.append(
            f"The {field} is right in {right} ({right / len(failures):.1%}, {low:.1%}-{high:.1%})."
        )
    frame = pd.DataFrame(failures)
    causes = list(get_args(Cause))
    confusion = pd.crosstab(frame.cause, frame.found_cause).reindex(causes[:-1], fill_value=0)
    confusion = confusion.reindex(columns=causes, fill_value=0)
    confusion["right call"] = (frame.call == frame.found_call).groupby(frame.cause).sum()
    variants = collections.Counter(frame.variant)
    lines += ["", confusion.to_string(), "", f"By variant: {dict(sorted(variants.items()))}", ""]
    lines += [
        f"{r['episode']} {r['variant']} at {r['call']}: {r['found_cause']}. {r['summary']}"
        for r in failures
        if (r["cause"], r["call"]) != (r["found_cause"], r["found_call"])
    ]
    return "\n".join(lines)


def time_episode(suite: str, directory: Path) -> tuple[int, float, float]:
    """Return an oracle episode's steps, and the CPU seconds to simulate it and to diagnose it.

    The simulation is the recorded actions' physics alone: no tool, image or record.
    """
    with rp.Session(suite=suite, task=SPEED_TASK, seed=0, output_dir=directory) as session:
        steps = session.run(planner="oracle").steps
        thread, actions = session._sim_thread, rp.load(directory).stepped_actions()

        def simulate() -> float:
            thread.env.reset(0)
            began = time.process_time()
            for action in actions:
                thread.env.step(action)
            return time.process_time() - began

        def diagnose() -> float:
            saved = rp.load(directory)  # A new one, which has inspected no state yet.
            began = time.process_time()
            saved.diagnose()
            return time.process_time() - began

        diagnosis_s = statistics.median(diagnose() for _ in range(SPEED_REPEATS))
        simulation_s = statistics.median(
            thread.executor.call(simulate) for _ in range(SPEED_REPEATS)
        )
    return steps, simulation_s, diagnosis_s


def print_speed() -> None:
    """Print the cost of a diagnosis, for one task of each LIBERO-PRO suite."""
    print(f"{'suite':24} {'steps':>5} {'simulation':>11} {'diagnosis':>10} {'ratio':>6}")
    times = []
    with tempfile.TemporaryDirectory() as folder:
        for suite in dict.fromkeys(job.suite for job in read_jobs("libero_pro", [])):
            times.append(time_episode(suite, Path(folder, suite)))
            print(_speed_line(suite, *times[-1]), flush=True)
    print(_speed_line("all", *np.sum(times, axis=0)))


def _speed_line(label: str, steps: float, simulation_s: float, diagnosis_s: float) -> str:
    times = f"{simulation_s * 1000:8.0f} ms {diagnosis_s * 1000:7.0f} ms"
    return f"{label:24} {steps:5.0f} {times} {diagnosis_s / simulation_s:6.0%}"


def main(argv: Sequence[str] | None = None) -> None:
    """Run one of the three commands."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    commands = parser.add_subparsers(dest="command", required=True)
    inject = commands.add_parser("inject")
    inject.add_argument("suites", nargs="+", help="LIBERO's: SUITE, SUITE:TASKS or a group")
    inject.add_argument("--seeds", default="0", help="such as 0-3,7 (default: 0)")
    inject.add_argument("--workers", type=int, default=1, help="the number of processes")
    inject.add_argument("--keep", type=Path, required=True, help="a new folder for the episodes")
    commands.add_parser("score").add_argument("keep", type=Path, help="the folder of `inject`")
    commands.add_parser("speed")
    args = parser.parse_args(argv)
    if args.command == "speed":
        return print_speed()
    if args.command == "inject":
        try:
            seeds = read_seeds(args.seeds)
            jobs = dict.fromkeys(job for name in args.suites for job in read_jobs(name, []))
        except RPentError as error:
            parser.error(str(error))
        with ProcessPoolExecutor(args.workers, multiprocessing.get_context("spawn")) as pool:
            running = [pool.submit(inject_episode, j, s, args.keep) for j in jobs for s in seeds]
            for future in running:
                future.result()
    episodes = sorted(path.parent for path in args.keep.glob(f"*/{LABELS}"))
    if not episodes:
        parser.error(f"{args.keep} holds no episode that `inject` made.")
    return print(report([row for episode in episodes for row in score_episode(episode)]))


if __name__ == "__main__":
    main()
