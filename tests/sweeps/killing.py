"""A scripted model that has a sweep's worker killed once all its episodes wait for a reply."""

import contextlib
from collections import Counter
from dataclasses import replace

import psutil

import rpent_nb as rp
from rpent_nb.testing import known_episode
from tests.helpers import FINISH

REPLIES = [*known_episode()[:2], FINISH]


def kill_workers():
    """Kill the sweep workers that descend from this process."""
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            if "rpent_nb.sweeps.worker" in process.cmdline():
                process.kill()


class Interrupting:
    """Gives `REPLIES`, but leaves the first `count` last requests unanswered, and then acts.

    Attributes:
        asked: How many requests there were for each of the replies.
    """

    def __init__(self, count, action=kill_workers):
        self.asked = Counter()
        self._count, self._action = count, action

    def __call__(self, request):
        turn = len(request.tool_results)
        self.asked[turn] += 1
        if turn < 2 or self.asked[turn] > self._count:
            return REPLIES[turn]
        if self.asked[turn] == self._count:
            self._action()
        return replace(REPLIES[turn], delay_s=600)


def assert_like_lone_run(directory, lone):
    """Check that a sweep's episode has the files of a session's, apart from ids and times."""
    saved, other = rp.load(directory), rp.load(lone)
    for path in (lone / "states.bin", *lone.glob("images/*")):
        assert (directory / path.relative_to(lone)).read_bytes() == path.read_bytes(), path.name
    fields = {"role", "text", "images", "tool", "arguments", "usage"}
    ours, theirs = ([m.model_dump(include=fields) for m in s.transcript] for s in (saved, other))
    assert ours == theirs
    assert (saved.result.planner, saved.result.marks) == (other.result.planner, other.result.marks)
    assert (directory / "diagnosis.json").exists()
