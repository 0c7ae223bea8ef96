"""Many episodes in flight on LIBERO, with a scripted model, beside one-at-a-time runs.

python benchmarks/concurrency.py               # both parts
python benchmarks/concurrency.py in-flight     # 64 at once, with 20 s a reply
python benchmarks/concurrency.py many          # 800 episodes: memory, and their states

Memory is that of the `rpent sweep` process and all its descendants. The scripted server runs in
this process, and is not counted. PSS divides a shared page among its processes, and RSS counts it
in each.
"""

import argparse
import contextlib
import hashlib
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field, replace
from pathlib import Path

import psutil

import rpent_nb as rp
from rpent_nb.testing import Reply, Request, ScriptedServer, call

SUITES = ("libero_object", "libero_spatial", "libero_goal", "libero_10")
TASKS_PER_SUITE = 10
MAX_SEEDS = 20  # Seeds from 20 on are held out.
SAMPLE_S = 1.0
OFFSETS_M = ((0.1, 0.1, -0.04), (0.0, -0.1, -0.06), (0.05, 0.0, 0.02))  # From the hand's start.
HAND = re.compile(r'"hand_xyz": ?(\[.*?\])')


@dataclass
class Measurement:
    """What was seen of one sweep. Times are by `time.monotonic`.

    Attributes:
        requests: When each request arrived, and which of its episode's it was, from 0.
        images: How many images the requests held in all.
        samples: For each moment, the episodes that had ended, and the MB of PSS and of RSS.
        states: A hash of each episode's `states.bin`, by its folder.
        steps: The control steps of all episodes.
    """

    began: float
    ended: float = 0.0
    requests: list[tuple[float, int]] = field(default_factory=list)
    images: int = 0
    samples: list[tuple[int, float, float]] = field(default_factory=list)
    states: dict[Path, str] = field(default_factory=dict)
    steps: int = 0

    def most_requests(self, delay_s: float) -> int:
        """The most requests that the server had at once, none of them answered."""
        times = [arrived for arrived, _ in self.requests]
        return max(sum(start <= other < start + delay_s for other in times) for start in times)

    def most_episodes(self, replies: int) -> int:
        """The most episodes that had sent their first request, and not yet their last."""
        count = most = 0
        for _, turn in self.requests:
            count += (turn == 0) - (turn == replies - 1)
            most = max(most, count)
        return most

    def peak(self) -> str:
        pss, rss = (max(sample[column] for sample in self.samples) for column in (1, 2))
        return f"peak {pss / 1024:.2f} GB PSS, {rss / 1024:.2f} GB RSS"


def memory_mb(root: psutil.Process) -> tuple[float, float]:
    """Return the PSS and the RSS of a process and its descendants."""
    pss = rss = 0
    with contextlib.suppress(psutil.Error):
        for process in (root, *root.children(recursive=True)):
            with contextlib.suppress(psutil.Error):
                info = process.memory_full_info()
                pss, rss = pss + getattr(info, "pss", info.uss), rss + info.rss
    return pss / 2**20, rss / 2**20


def sweep(
    folder: Path, episodes: list[str], replies: int, delay_s: float, flags: list[str]
) -> Measurement:
    """Run `rpent sweep` with a model that moves the arm `replies - 1` times, and then finishes."""
    seen, last_requests = Measurement(time.monotonic()), 0

    def script(request: Request) -> Reply:
        nonlocal last_requests
        turn = len(request.tool_results)
        seen.requests.append((time.monotonic(), turn))
        seen.images += len(request.images)
        server.requests.clear()  # They hold every image.
        if turn == replies - 1:
            last_requests += 1
            return replace(call("finish", status="stuck"), delay_s=delay_s)
        start = json.loads(HAND.search(request.user_texts[0])[1])
        xyz = [a + b for a, b in zip(start, OFFSETS_M[turn % len(OFFSETS_M)], strict=True)]
        return replace(call("move_to", xyz=xyz, gripper=(-1) ** turn), delay_s=delay_s)

    with ScriptedServer(script) as server:
        command = [sys.executable, "-m", "rpent_nb", "sweep", *episodes, *flags, "--quiet"]
        command += ["--model", "anthropic:claude-opus-4-8", "--base-url", server.url]
        command += ["--max-turns", str(replies), "--output-dir", str(folder)]
        variables = {**os.environ, "ANTHROPIC_API_KEY": server.api_key}
        driver = psutil.Popen(command, env=variables, stdout=subprocess.DEVNULL)
        try:
            while driver.poll() is None:
                seen.samples.append((last_requests, *memory_mb(driver)))
                with contextlib.suppress(psutil.TimeoutExpired):
                    driver.wait(SAMPLE_S)
        finally:
            with contextlib.suppress(psutil.Error):
                driver.terminate()
    seen.ended = time.monotonic()
    results = rp.load_sweep(folder)
    assert results.complete, results
    assert not results.to_dataframe().tool_errors.any()
    for record in results.records:
        content = (record.directory / "states.bin").read_bytes()
        seen.states[record.entry.folder] = hashlib.sha256(content).hexdigest()
        seen.steps += record.result.steps
    return seen


def choose(suites: int, tasks: int, seeds: int) -> list[str]:
    """Return the flags that name some episodes."""
    names = ",".join(SUITES[:suites])
    return ["--suites", names, "--tasks", f"0-{tasks - 1}", "--seeds", f"0-{seeds - 1}"]


def compare(ours: Measurement, peer: Measurement) -> None:
    equal = sum(digest == peer.states[folder] for folder, digest in ours.states.items())
    distinct = len(set(ours.states.values()))
    print(f"  states.bin: {equal} of {len(ours.states)} equal, and {distinct} distinct")
    print(f"  {ours.steps:,} steps, {len(ours.requests):,} requests with {ours.images:,} images")
    assert equal == len(ours.states)


def in_flight(folder: Path, given: argparse.Namespace) -> None:
    """One wave of episodes, all at once. The peer goes first, and so fills the scene cache."""
    delay_s, replies = given.delay or 20.0, given.replies or 6
    tasks = given.tasks or 7
    seeds = given.seeds or -(-given.concurrency // tasks)
    episodes, count = choose(1, tasks, seeds), tasks * seeds
    # 64 is no multiple of 7. With fewer in flight than there are, the rest would be a second wave.
    concurrency = max(given.concurrency, count) if given.seeds is None else given.concurrency
    print(f"{count} episodes over {tasks} tasks, {replies} replies of {delay_s:g} s each")
    peer = sweep(folder / "one", episodes, replies, 0, ["--concurrency", "1"])
    peer_s, waiting_s = peer.ended - peer.began, replies * delay_s
    print(f"  one at a time: {peer_s:.0f} s with instant replies, {peer.peak()}")
    print(f"    so with these replies it would take {peer_s + count * waiting_s:,.0f} s")
    ours = sweep(folder / "all", episodes, replies, delay_s, ["--concurrency", str(concurrency)])
    print(f"  --concurrency {concurrency}: {ours.ended - ours.began:.0f} s in all, {ours.peak()}")
    most = ours.most_episodes(replies), ours.most_requests(delay_s)
    print("    at once, as the server saw it: {} episodes, {} requests".format(*most))
    # The last scene is loaded before the last episode's first request. The whole span is an
    # upper bound, since it has the loading of every scene but the first.
    firsts = [arrived for arrived, turn in ours.requests if turn == 0]
    waves = -(-count // concurrency)
    starts = {"the first request": firsts[0], "the last scene": firsts[min(concurrency, count) - 1]}
    for label, start in starts.items():
        span_s = ours.ended - start
        ratio = span_s / (waves * waiting_s)
        print(f"    from {label}: {span_s:.0f} s, or {ratio:.2f} times the model's own waiting")
    compare(ours, peer)


def many(folder: Path, given: argparse.Namespace) -> None:
    """Episodes that come and go, on scenes that are loaded and freed."""
    delay_s, replies = given.delay or 0.5, given.replies or 2
    tasks, seeds = given.tasks or TASKS_PER_SUITE, given.seeds or MAX_SEEDS
    episodes, count = choose(given.suites, tasks, seeds), given.suites * tasks * seeds
    print(f"{count} episodes over {given.suites * tasks} tasks, {replies} replies of {delay_s:g} s")
    peer = sweep(folder / "one", episodes, replies, 0, ["--workers", str(given.peer_workers)])
    label = f"one at a time in each of {given.peer_workers} workers, with instant replies"
    print(f"  {label}: {peer.ended - peer.began:.0f} s, {peer.peak()}")
    flags = ["--concurrency", str(given.concurrency)]
    ours = sweep(folder / "all", episodes, replies, delay_s, flags)
    print(f"  {' '.join(flags)}: {ours.ended - ours.began:.0f} s, {ours.peak()}")
    parts = 8
    for part in range(parts):
        low, high = part * count // parts, (part + 1) * count // parts
        if samples := [sample for sample in ours.samples if low < sample[0] <= high]:
            pss, rss = (statistics.median(s[column] for s in samples) for column in (1, 2))
            print(f"    episodes {low + 1}-{high}: median {pss:,.0f} MB PSS, {rss:,.0f} MB RSS")
    compare(ours, peer)


def main() -> None:
    parts = {"in-flight": in_flight, "many": many}
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("part", nargs="?", choices=parts)
    parser.add_argument("--concurrency", type=int, default=64)
    parser.add_argument("--delay", type=float, help="seconds a reply: 20, or 0.5 in many")
    parser.add_argument("--replies", type=int, help="in an episode, 2 or more: 6, or 2 in many")
    parser.add_argument("--tasks", type=int, help="of each suite: 7, or 10 in many")
    parser.add_argument("--seeds", type=int, choices=range(1, MAX_SEEDS + 1), metavar="N")
    parser.add_argument("--suites", type=int, default=len(SUITES), help="in many")
    parser.add_argument("--peer-workers", type=int, default=2, help="in many")
    given = parser.parse_args()
    for name in [given.part] if given.part else parts:
        with tempfile.TemporaryDirectory(prefix="rpent-bench-") as folder:
            parts[name](Path(folder), given)


if __name__ == "__main__":
    main()
