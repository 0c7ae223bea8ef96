"""The notebook that panel.py runs, a cell for each `# %%`."""

# %% open
import itertools
import json
import math
import resource
import statistics
import time
from pathlib import Path

import numpy as np
from IPython.display import display

import rpent_nb as rp
from rpent_nb.widgets.panel import panel_of

EPISODE = {"suite": "libero_object_swap", "task": 2}


def sway(n: int) -> list[float]:
    """Return the target of call `n`. Each is different, so that every call moves the arm."""
    return [-0.15 + 0.1 * math.cos(2 * n), 0.1 * math.sin(2 * n), 0.3]


class Sway(rp.Planner):
    """A planner that moves the arm about for ever, `steps` control steps a call."""

    def __init__(self, steps: int) -> None:
        self.steps = steps

    async def run(self, *, prompt_bundle, toolkit, output_dir):
        for n in itertools.count():
            toolkit.report_turn("Some words for this call. " * 10, {"tokens": {"input": 1000}})
            toolkit.dispatch("move_to", xyz=sway(n), max_steps=self.steps)


def seconds(job) -> float:
    """Return how long a function takes to run."""
    began = time.perf_counter()
    job()
    return time.perf_counter() - began


s = rp.Session(**EPISODE)
s.start(planner=Sway(30), paused=True)
display(s)

# %% memory
for camera in s.images:  # What a planner and its tools draw, beside the panel's own images.
    s.images.depth(camera), s.images[camera]
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)

# %% forget
s._sim_thread.render_copy()._images.clear()

# %% watch
unwatched, times = rp.Session(**EPISODE), []
for _ in range(12):
    for session in (s, unwatched):
        session.reset()
        time.sleep(0.5)
        far = {"xyz": [0.1, 0.3, 0.4], "step_clip": 0.002, "max_steps": 400}
        times.append(seconds(lambda: session.robo.move_to(**far)))  # noqa: B023
        time.sleep(0.5)
ratio = statistics.median(np.divide(times[::2], times[1::2]))
Path("watch.json").write_text(json.dumps([ratio, sum(times[::2])]))

# %% grow
s.reset()
short, long = (
    session.start(planner=Sway(2), paused=True, max_turns=9999) for session in (s, unwatched)
)
for run, calls in ((short, 10), (long, 1000)):
    for _ in range(calls):
        run.step()
display(short, long)

# %% add
samples = {run: [] for run in (short, long)}
for _ in range(15):
    for run, measurements in samples.items():
        sent = []
        trace = panel_of(run).trace
        trace.listeners[:] = [lambda message, _, sent=sent: sent.append(json.dumps(message))]
        began = time.process_time()
        wall = seconds(run.step)
        time.sleep(0.5)
        measurements.append(
            (wall * 1e3, (time.process_time() - began) * 1e3, len("".join(sent)) / 1e3)
        )
names = ("ms until step() returns", "ms of the kernel's CPU", "kB of cards sent")
medians = np.median(list(samples.values()), axis=1).T
print(json.dumps(dict(zip(names, medians.tolist(), strict=True))))

# %% show
display(long, long.session.trace)
