"""Ways to meddle with the stub robot's world."""

import time

from rpent_nb.testing.stub.world import OBJECTS


def move_stub_object(session, name, dx=0.0, dy=0.0):
    """Shift an object by writing to the simulator, as `move_object` does on LIBERO."""
    index = [item.name for item in OBJECTS].index(name)
    session.sim.data.objects[index, :2] += (dx, dy)


def slow_down(session, monkeypatch):
    """Make `SLOW` last 20 s or more on any machine, so that a test can interrupt it."""
    env = session._sim_thread.simulator
    step = env.step

    def slow_step(action):
        time.sleep(0.02)
        return step(action)

    monkeypatch.setattr(env, "step", slow_step)
