"""The order of the tests, and which of them share a process. It decides the suite's peak memory.

A MuJoCo scene takes half a gigabyte, and a process never gives all of that back. So tests that
start large processes run first, while pytest's own are small, and the largest run one at a time.

Tests of retries and time limits mostly wait, and would leave a core idle. One more process runs
them beside the first tests, and ends before the largest start.
"""

import pytest
from xdist.scheduler import LoadGroupScheduling

WAITING_GROUP = "tests that wait"
MOSTLY_WAITS = (
    "tests/code_mode/test_runtimes.py",
    "tests/planners/conformance/test_runs.py",
    "tests/planners/providers/test_faults.py",
    "tests/planners/test_chat.py",
    "tests/planners/test_claude_code.py",
    "tests/planners/test_codex.py",
    "tests/runner/test_connection_check.py",
    "tests/runner/test_debugger.py",
    "tests/runner/test_planner.py",
    "tests/runner/test_supervisor.py",
    "tests/sweeps/test_concurrency.py",
    "tests/sweeps/test_provider_faults.py",
)
STARTS_LARGE_PROCESSES = (
    "tests/planners/test_in_a_kernel.py",
    "notebooks/",
    "tests/widgets/",
    "tests/install/",
    "tests/sweeps/",
    "tests/cli/",
    "tests/magics/",
    "tests/robots/test_gantry_plugin.py",
    "tests/robots/mujoco_sim/test_gl_backend.py",
    "tests/runner/replay/test_example_runs.py",
)
LOADS_ITS_OWN_SCENES = (
    "tests/diagnosis/",
    "tests/formats/",
    "tests/session/",
    "tests/planners/flash/",
    "tests/planners/providers/test_recipes.py",
    "tests/planners/test_stdio.py",
)
BUILDS_REFERENCE_ENVIRONMENTS = "tests/robots/"


def shared_scenes(item):
    """The names of the fixtures for shared LIBERO scenes that a test uses."""
    names = set(getattr(item, "fixturenames", ()))
    if item.get_closest_marker("on_libero") and "session" in names:
        names.add("_floor")
    return names & {"_floor", "_table"}


def place(item):
    """A test's rank in the order, and the name of its group, which one process runs in a row."""
    file = item.nodeid.partition("::")[0]
    if scenes := shared_scenes(item):  # Sorted so that each is loaded once.
        return (1, "_table" in scenes, "_floor" not in scenes), "shared scenes"
    if file in MOSTLY_WAITS:
        return (-1,), WAITING_GROUP
    # A sweep starts workers even on the stub, and its tests share fixtures that run whole sweeps.
    if item.get_closest_marker("slow") or file.startswith(("notebooks/", "tests/sweeps/")):
        for rank, path in enumerate(STARTS_LARGE_PROCESSES):
            if file.startswith(path):
                return (0, rank), f"slow tests of {file}"
        if file.startswith(LOADS_ITS_OWN_SCENES):
            return (2,), f"slow tests of {file}"
        if file.startswith(BUILDS_REFERENCE_ENVIRONMENTS):
            return (3,), "reference environments"
    return (4,), file


def arrange(items):
    """Sort the tests, and mark them for pytest-xdist's `--dist loadgroup`."""
    items.sort(key=lambda item: place(item)[0])
    for item in items:
        item.add_marker(pytest.mark.xdist_group(place(item)[1]))


class Scheduler(LoadGroupScheduling):
    """`--dist loadgroup`, except that the extra process ends after the tests that wait."""

    def _reschedule(self, node):
        # With only two processes, both are needed for the other tests.
        is_extra = self.numnodes > 2 and WAITING_GROUP in self.assigned_work[node]
        if not is_extra:
            super()._reschedule(node)
        elif not node.shutting_down:
            node.shutdown()  # It first runs the tests that it has been given.
