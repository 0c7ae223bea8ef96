"""How large the report of a big sweep is, and how long its tables take.

python benchmarks/report_size.py [EPISODES]

The sweeps are not run. Each episode's directory links to the files of one of three real LIBERO
episodes: one solved, one failed, and one failed with long texts that take the most room in a page.
The stored diagnosis is given each cause in turn, so that every cause has its examples.
"""

import itertools
import json
import os
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import rpent_nb as rp
from rpent_nb.diagnosis import stored
from rpent_nb.record.writer import RESULT
from rpent_nb.sweeps.analysis.episodes import CAUSES
from rpent_nb.sweeps.manifest import Configuration, Manifest
from rpent_nb.sweeps.store import Store
from rpent_nb.testing import ScriptedServer, call, known_episode

EPISODES = 8000
LIMIT_MB = 10
KNOWN = {"suite": "libero_object_swap", "task": 2, "seed": 0}
SUITES = [
    f"libero_{name}_{change}"
    for name in ("spatial", "object", "goal", "10")
    for change in ("swap", "task")
]
TASKS = 10
LONG = '"<&\N{ROBOT FACE}>' * 1000  # Each of these characters takes 4 or 5 bytes in a page.


class Case(NamedTuple):
    """A sweep to build: for each configuration, the kinds of episode that it has in turn."""

    label: str
    configs: Mapping[str, Sequence[str]]


LONG_NAMES = [f"{n}-{'x' * 62}" for n in range(4)]  # As long as a name may be.
CASES = [
    Case("Two configurations, 40% failed", {"a": "SSSSF", "b": "FFSSF"}),
    Case("Four, all failed, long texts", dict.fromkeys(LONG_NAMES, "L")),
    Case(
        "The same, and pairs that disagree", dict.fromkeys(LONG_NAMES, "L") | {LONG_NAMES[0]: "LS"}
    ),
]


def record(folder: Path, **episode: Any) -> dict[str, Path]:
    """Run the three episodes, and return their directories: `S`, `F` and `L`, for long."""
    *moves, claim = known_episode()
    bad_calls = [call(f"{letter}{LONG}", text=LONG) for letter in "abcdef"]
    scripts = {
        "S": [*moves, claim],
        "F": [*moves[:4], call("teleport"), claim],
        "L": [*bad_calls, *moves[:4], call("finish", status="success", summary=LONG)],
    }
    directories = {}
    for kind, script in scripts.items():
        with rp.Session(**episode, output_dir=folder / kind) as session:
            with ScriptedServer(script) as server:
                session.run(**server.options(), no_images=True)
            saved = rp.load(session.output_dir)
            diagnosis = saved.diagnose()
            if diagnosis.cause:
                frame = saved.frame(diagnosis.state or 0, stored.PICTURE_SIZE)
                stored.write_picture(saved.output_dir, frame)
        directories[kind] = directory = saved.output_dir
        if kind == "L":
            diagnosis = diagnosis.model_copy(update={"summary": LONG})
            result = json.loads((directory / RESULT).read_text())
            result |= {"instruction": LONG, "privileged": True, "assisted": True}
            (directory / RESULT).write_text(json.dumps(result))
        stored.write(directory, diagnosis)
    return directories


def build(directory: Path, case: Case, sources: Mapping[str, Path], episodes: int) -> None:
    """Make a sweep of at least so many episodes, spread evenly over suites and tasks."""
    seeds = list(range(-(-episodes // (len(case.configs) * len(SUITES) * TASKS))))
    planned = dict.fromkeys(SUITES, dict.fromkeys(range(TASKS), seeds))
    configs = dict.fromkeys(case.configs, Configuration(options={}, episodes=planned))
    manifest = Manifest(robot=rp.load(sources["S"]).result.robot, configs=configs)
    directory.mkdir()
    manifest.write(directory)
    kinds = {name: itertools.cycle(letters) for name, letters in case.configs.items()}
    causes = itertools.cycle(CAUSES)
    for entry in manifest.entries():
        source, place = sources[next(kinds[entry.config])], Store(directory).place(entry)
        place.mkdir(parents=True)
        for path in source.iterdir():
            if path.is_file() and path.name != stored.DIAGNOSIS:
                os.link(path, place / path.name)
        if (diagnosis := stored.read(source)) and diagnosis.cause:
            changed = diagnosis.model_copy(update={"cause": next(causes)})
            (place / stored.DIAGNOSIS).write_text(changed.model_dump_json())


def cpu_seconds(job: Callable[[], object]) -> float:
    """Return the processor time that a job takes."""
    began = time.process_time()
    job()
    return time.process_time() - began


def measure(directory: Path, label: str) -> float:
    """Print a sweep's figures, and return its report's size in MB."""
    began = time.process_time()
    sweep = rp.load_sweep(directory)
    load_s = time.process_time() - began
    table_s, report_s = cpu_seconds(sweep.to_dataframe), cpu_seconds(sweep.report)
    size_mb = (directory / "report.html").stat().st_size / 1e6
    print(
        f"{label}: {len(sweep.records)} episodes, a report of {size_mb:.1f} MB. CPU seconds: "
        f"{load_s:.1f} to load, then {table_s:.1f} for to_dataframe(), {report_s:.1f} for report()"
    )
    return size_mb


def main(episodes: int = EPISODES) -> int:
    """Print every figure, and return 1 if a report is over the limit."""
    sizes_mb = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        sources = record(folder, **KNOWN)
        for n, case in enumerate(CASES):
            build(folder / f"sweep-{n}", case, sources, episodes)
            sizes_mb.append(measure(folder / f"sweep-{n}", case.label))
    return int(max(sizes_mb) >= LIMIT_MB)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:2])))
