"""What the sandbox adds to a `robo` call, in simulator steps of the same run.

python benchmarks/sandbox.py
"""

import statistics
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from speed import KNOWN, seconds

import rpent_nb as rp
from rpent_nb.runner.planner_toolkit import PlannerToolkit

CALLS = {"a look": "robo.view_env_state()", "a move of one step": "robo.set_gripper(-1, steps=1)"}
REPEATS, PASSES = 50, 15

# The very same loop holds the stopwatch on both sides.
TIMED = """
import statistics, time
times = []
for _ in range({repeats}):
    began = time.perf_counter()
    {call}
    times.append(time.perf_counter() - began)
median = statistics.median(times)
median
"""


def direct(session: rp.Session, code: str) -> float:
    """Seconds for a person's call, in this process."""
    variables: dict[str, Any] = {"robo": session.robo}
    exec(code, variables)
    return variables["median"]


def sandboxed(session: rp.Session, code: str) -> float:
    """Seconds for a call that a planner's cell makes."""

    class OneCell(rp.Planner):
        async def run(self, *, toolkit: PlannerToolkit, **_: object) -> None:
            toolkit.dispatch("python", code=code)

    session.run(planner=OneCell(), policy_mode="code")
    return float(session.trace[0].result.data["value"])


def step(session: rp.Session, _code: str) -> float:
    """Seconds for one unrecorded simulator step."""
    simulator = session._sim_thread.simulator
    action = np.zeros(simulator.action_size)

    def job() -> float:
        with session._episode.states.dry_run():
            return statistics.median(
                seconds(lambda: simulator.step(action)) for _ in range(REPEATS)
            )

    return session._sim_thread.executor.call(job)


def main() -> None:
    """Print every figure. The three take turns, each in a new episode."""
    suite, task = KNOWN
    with (
        tempfile.TemporaryDirectory() as folder,
        rp.Session(suite=suite, task=task, output_dir=Path(folder, "run")) as session,
    ):
        for label, call in CALLS.items():
            code, samples = TIMED.format(repeats=REPEATS, call=call), []
            for _ in range(PASSES):
                for measure in (direct, sandboxed, step):
                    session.reset()
                    samples.append(measure(session, code))
            ours, theirs, unit = np.median(np.reshape(samples, (-1, 3)), axis=0) * 1e3
            print(
                f"  {label:19} direct {ours:.2f} ms, from the sandbox {theirs:.2f} ms, "
                f"a step {unit:.2f} ms: it adds {(theirs - ours) / unit:.2f} steps"
            )
        session.reset()
        start = statistics.median(
            seconds(lambda: session.call("run_program", code="")) for _ in range(PASSES)
        )
        print(f"  a sandbox's start: {start:.2f} s, or {start * 1e3 / unit:.0f} steps")
        print(f"  level: {session.result.sandbox}")


if __name__ == "__main__":
    main()
