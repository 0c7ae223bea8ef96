"""How often the oracle solves tasks with the robot's tools, and why it fails.

python benchmarks/oracle.py libero_pro libero_90 --seeds 0-9 --workers 2
python benchmarks/oracle.py libero_goal_swap:0,3 my_task.bddl --seeds 0 --keep runs/oracle
python benchmarks/oracle.py Lift Stack PickPlaceCan --arms Panda,UR5e,IIWA
python benchmarks/oracle.py OpenDrawer OpenCabinet --assets stand-in --verify

Seeds with `seed % 50 >= 20` and the odd-numbered tasks of `libero_90` are held out, and refused.
"""

import argparse
import collections
import contextlib
import json
import multiprocessing
import re
import statistics
import tempfile
import time
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path
from typing import Any, NamedTuple

import rpent_nb as rp
from rpent_nb.config.spelling import find_name
from rpent_nb.env.registry import robot_registry
from rpent_nb.errors import RPentError, UsageError
from rpent_nb.export.verify import verify
from rpent_nb.robots.libero.catalog import STATES_PER_TASK
from rpent_nb.sweeps.statistics import wilson

FIRST_HELD_OUT_STATE = 20
HALF_HELD_OUT_SUITE = "libero_90"
EXAMPLES_PER_CAUSE = 8

Row = dict[str, Any]
"""One episode's line in the output file."""


class Job(NamedTuple):
    """One task on one arm. `suite` may be the path of a BDDL file."""

    robot: str
    suite: str
    task: int
    arm: str | None = None


def numbers(text: str) -> list[int]:
    """Read a list such as `0-3,7`."""
    if not re.fullmatch(r"\d+(-\d+)?(,\d+(-\d+)?)*", text):
        raise UsageError(f"{text!r} is not a list of numbers, such as 0-3,7.")
    spans = (part.split("-") for part in text.split(","))
    return [n for span in spans for n in range(int(span[0]), int(span[-1]) + 1)]


def read_seeds(text: str) -> list[int]:
    """Read a list of seeds, and refuse those that are held out."""
    seeds = numbers(text)
    if held_out := [seed for seed in seeds if seed % STATES_PER_TASK >= FIRST_HELD_OUT_STATE]:
        raise UsageError(f"Seed {held_out[0]} is held out: seed % 50 must be under 20.")
    return seeds


def read_jobs(name: str, arms: Sequence[str]) -> list[Job]:
    """Return the tasks of `SUITE`, `SUITE:TASKS`, a group or a BDDL file. None is held out."""
    if name.endswith(".bddl"):
        return [Job("libero", name, 0)]
    name, _, chosen = name.partition(":")
    if suite := find_name(name, robot_registry.make("robosuite").suites()):
        return [Job("robosuite", suite, 0, arm) for arm in arms]
    if suite := find_name(name, robot_registry.make("robocasa").suites()):
        return [Job("robocasa", suite, 0)]
    libero = robot_registry.make("libero")
    jobs = []
    for suite in libero.groups.get(name) or [libero.suite(name)]:
        if suite == HALF_HELD_OUT_SUITE:
            tasks = numbers(chosen) if chosen else list(range(0, 90, 2))
            if odd := [task for task in tasks if task % 2]:
                raise UsageError(f"Task {odd[0]} of {suite} is held out, as all odd ones are.")
        else:
            tasks = numbers(chosen) if chosen else [task.index for task in libero.tasks(suite)]
        jobs += [Job("libero", suite, task) for task in tasks]
    return jobs


def cause_of(calls: Sequence[Row], ending: str) -> str:
    """Name why an episode failed: its failed tool and problem, or else how the run ended."""
    failed = next((call for call in calls if call["problem"]), None)
    if failed:  # Numbers are left out, so that like problems are counted together.
        return f"{failed['tool']}: {re.sub(r'-?[0-9]+([.][0-9]+)?', '#', failed['problem'])}"
    return ending.replace("Every call was ok, but the goal is unmet", "all ok but goal unmet")


def run_episode(session: rp.Session, job: Job, seed: int) -> Row:
    """Run the oracle from the session's present state, and describe the episode."""
    began = time.process_time()
    result = session.run(planner="oracle")
    cpu_s = time.process_time() - began
    calls = [
        {
            "tool": call.tool,
            "arguments": call.arguments,
            "problem": call.result.error or call.result.data.get("problem"),
        }
        for call in session.trace
    ]
    if calls and calls[-1]["tool"] == "finish":
        ending = calls.pop()["arguments"]["summary"]
    else:
        ending = f"{result.termination_reason}: {result.planner_error}"
    return {
        **job._asdict(),
        "seed": seed,
        "solved": bool(session.success),
        "stand_ins": result.stand_ins,
        "cause": None if session.success else cause_of(calls, ending),
        "ending": ending,
        "cpu_s": round(cpu_s, 2),
        "steps": session.trace[-1].steps if len(session.trace) else 0,
        "calls": calls,
        "instruction": session.instruction,
        "output_dir": str(session.output_dir),
    }


def run_job(job: Job, seeds: Sequence[int], keep: Path | None, options: Row) -> list[Row]:
    """Run one task's seeds in one session, so that its scene is loaded once."""
    warnings.simplefilter("ignore")
    options = dict(options)
    verifies, assets = options.pop("verify", False), options.pop("assets", None)
    if job.robot == "robocasa":
        options["assets"] = assets
    if job.suite.endswith(".bddl"):
        options = {**options, "bddl": job.suite}
    else:
        options = {**options, "suite": job.suite, "task": job.task, "robot_model": job.arm}
    if keep:
        keep.mkdir(parents=True, exist_ok=True)
    label = "-".join(filter(None, [Path(job.suite).stem, str(job.task), job.arm]))
    rows = []
    with contextlib.ExitStack() as stack:
        if keep:
            folder = tempfile.mkdtemp(prefix=f"{label}-", dir=keep)
        else:
            folder = stack.enter_context(tempfile.TemporaryDirectory())
        output_dir = Path(folder) / "episode"
        session = rp.Session(robot=job.robot, seed=seeds[0], output_dir=output_dir, **options)
        stack.enter_context(session)
        list(session.images.values())  # Setting up the renderer belongs to loading the scene.
        for index, seed in enumerate(seeds):
            if index:
                session.reset(seed=seed)
            row = run_episode(session, job, seed)
            if verifies:
                row["verified"] = verify(rp.load(session.output_dir)).agrees
            rows.append(row if keep else {**row, "output_dir": None})
    return rows


def run_jobs(jobs: Sequence[Job], workers: int, *arguments: Any) -> Iterator[list[Row]]:
    """Yield each job's rows as it ends. With one worker, they run in this process."""
    if workers == 1:
        yield from (run_job(job, *arguments) for job in jobs)
        return
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
        futures = [pool.submit(run_job, job, *arguments) for job in jobs]
        try:
            yield from (future.result() for future in as_completed(futures))
        finally:
            pool.shutdown(cancel_futures=True)


def suite_label(row: Row) -> str:
    """Name an episode's suite, with its arm if one was chosen."""
    return f"{row['suite']}/{row['arm']}" if row["arm"] else row["suite"]


def report(rows: Sequence[Row]) -> str:
    """Return the table of rates by suite, and the table of failures by cause."""
    groups = collections.defaultdict(list)
    for row in sorted(rows, key=lambda row: (suite_label(row), row["task"], row["seed"])):
        groups[suite_label(row)].append(row)
    lines = [f"{'suite':28} {'solved':>9} {'rate':>7}  95% interval  CPU s"]
    for label, group in [*groups.items(), ("all", rows)]:
        solved = sum(row["solved"] for row in group)
        low, high = wilson(solved, len(group))
        cpu_s = statistics.mean(row["cpu_s"] for row in group)
        count = f"{solved}/{len(group)}"
        lines.append(
            f"{label:28} {count:>9} {solved / len(group):7.1%}  {low:5.1%}-{high:6.1%} {cpu_s:6.2f}"
        )
    if verified := [row["verified"] for row in rows if "verified" in row]:
        lines += ["", f"rpent verify agrees on {sum(verified)} of {len(verified)}"]
    if any(row.get("stand_ins") for row in rows):
        lines += ["", "RoboCasa ran on stand-in assets, so these are no RoboCasa365 scores."]
    failures = collections.defaultdict(list)
    for row in (row for group in groups.values() for row in group if not row["solved"]):
        failures[row["cause"]].append(f"{suite_label(row)}:{row['task']}@{row['seed']}")
    if failures:
        lines += ["", "Failures by cause, with examples as suite:task@seed"]
    for cause, episodes in sorted(failures.items(), key=lambda pair: -len(pair[1])):
        lines += [
            f"{len(episodes):5}  {cause}",
            f"       {' '.join(episodes[:EXAMPLES_PER_CAUSE])}",
        ]
    return "\n".join(lines)


def main(argv: Sequence[str] | None = None) -> None:
    """Run the chosen episodes, and print the tables."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("suites", nargs="+", help="SUITE, SUITE:TASKS, a group, or a BDDL file")
    parser.add_argument("--seeds", default="0-9", help="such as 0-3,7 (default: 0-9)")
    parser.add_argument("--arms", default="Panda", help="for robosuite's tasks, with commas")
    parser.add_argument("--workers", type=int, default=1, help="the number of processes")
    parser.add_argument("--assets", help="for RoboCasa's tasks: official or stand-in")
    parser.add_argument("--verify", action="store_true", help="replay each in the benchmark itself")
    parser.add_argument("--image-size", type=int, default=512)
    parser.add_argument("--out", type=Path, default=Path("runs/oracle.jsonl"), help="is replaced")
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the run directories")
    args = parser.parse_args(argv)
    try:
        seeds = read_seeds(args.seeds)
        jobs = [job for name in args.suites for job in read_jobs(name, args.arms.split(","))]
    except RPentError as error:
        parser.error(str(error))
    rows: list[Row] = []
    args.out.parent.mkdir(parents=True, exist_ok=True)
    options = {"image_size": args.image_size, "assets": args.assets, "verify": args.verify}
    with args.out.open("w", encoding="utf-8") as out:
        for new in run_jobs(list(dict.fromkeys(jobs)), args.workers, seeds, args.keep, options):
            rows += new
            out.writelines(f"{json.dumps(row)}\n" for row in new)
            out.flush()
            marks = "".join("+" if row["solved"] else "-" for row in new)
            print(f"{suite_label(new[0])}:{new[0]['task']} {marks}", flush=True)
    print(f"\n{report(rows)}")


if __name__ == "__main__":
    main()
