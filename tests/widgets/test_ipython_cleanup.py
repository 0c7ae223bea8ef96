import json
import os

import pytest
from jupyter_client.manager import run_kernel

TIMES = int(os.environ.get("RPENT_TEST_RERUNS", 4))
CELL = "s = rp.Session(suite='libero_goal', task=7)\n"
COUNT = """
import gc, json, threading, time
from rpent_nb.robots.mujoco_sim.render.canvas import Canvas
from rpent_nb.robots.mujoco_sim.simulator import MujocoArmSimulator
while any(thread.name == "rpent-panel" for thread in threading.enumerate()):
    time.sleep(0.1)
things = gc.get_objects()
simulators = sum(type(one) is MujocoArmSimulator for one in things)
contexts = sum(type(one) is Canvas and one._gl is not None for one in things)
del things
threads = sorted(thread.name for thread in threading.enumerate() if "rpent" in thread.name)
print(json.dumps([simulators, contexts, threads, threading.active_count()]))
"""


@pytest.mark.slow
def test_running_the_cell_again_leaks_no_simulator_thread_or_context():
    with run_kernel() as client:

        def execute(source):
            printed = []
            hook = lambda message: printed.append(message["content"].get("text", ""))  # noqa: E731
            reply = client.execute_interactive(source, timeout=300, output_hook=hook)
            assert reply["content"]["status"] == "ok", reply["content"]
            return "".join(printed)

        execute("import rpent_nb as rp")
        execute(CELL + "s")
        first = json.loads(execute(COUNT))
        endings = ["s.robo.release()\ns", "rp.Session(suite='libero_goal', task=7)", "s"]
        for index in range(TIMES - 2):
            execute(CELL + endings[index % len(endings)])
        execute(CELL + "s")
        assert json.loads(execute(COUNT)) == first
        assert first[:3] == [1, 1, ["rpent-gl", "rpent-simulator", "rpent-view"]]
