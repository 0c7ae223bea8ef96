import contextlib
import threading

import pytest

from rpent_nb.robots.robodojo import PolicyServer
from tests.helpers import wait_until
from tests.robots.robodojo.stand_in import WAIT_S, World, in_background


@pytest.fixture
def serve():
    """Start servers on free ports. Afterwards, none of their threads may be left."""
    before = set(threading.enumerate())
    with contextlib.ExitStack() as servers:
        yield lambda **options: servers.enter_context(PolicyServer(**{"port": 0, **options}))

    def left():
        names = (thread.name for thread in set(threading.enumerate()) - before)
        ours = ("rpent-listener", "rpent-policy", "rpent-simulator", "rpent-run", "handler")
        return [name for name in names if any(word in name for word in ours)]

    wait_until(lambda: not left())


@pytest.fixture
def by_hand(serve):
    """Open a trial with no planner, and return its session and its world."""

    def open_trial(rig=None, **world_settings):
        server, world = serve(manual=True, rig=rig), World(**world_settings)
        in_background(server.url, world)
        return server.next_trial(WAIT_S), world

    return open_trial
