"""Sweeps that explore, and sweeps that evaluate with the memory frozen."""

import os
from pathlib import Path

import pytest

import rpent_nb as rp
from rpent_nb.cli import main
from rpent_nb.sweeps.spec import SweepSpec
from rpent_nb.testing import ScriptedServer
from tests.helpers import RPENT, run_process, server_flags, write
from tests.memory.learner import LESSON, NOTE, learner

TASK = {"robot": "stub", "suite": "stub_basket", "task": 0}
FLAGS = ["sweep", "--robot", "stub", "--suite", "stub_basket", "--tasks", "0", "--workers", "1"]
KILLER = """import os, pathlib, signal, time
import rpent_nb as rp
class Killer(rp.Planner):
    async def run(self, *, prompt_bundle, toolkit, output_dir):
        count = len(list(output_dir.parent.glob("*.exploration/*"))) + 1
        is_first_life = not pathlib.Path("killed").exists()
        text = f"Attempt {count}, {'before' if is_first_life else 'after'} the kill."
        toolkit.dispatch("write_text_file", path="memory/global/a.md", content=text, append=True)
        if count == 2 and is_first_life:
            pathlib.Path("killed").touch()
            os.kill(os.getppid(), signal.SIGKILL)  # The sweep's driver, which this test started.
            time.sleep(60)
"""


def test_a_sweep_learns_by_attempt_and_a_frozen_one_solves_at_the_first(capsys):
    with ScriptedServer(learner) as server:
        flags = [*FLAGS, *server_flags(server), "--model", "anthropic:claude-opus-4-8"]
        flags += ["--memory-dir", "memory"]
        assert main([*flags, "--explore", "--seeds", "0-1", "--out", "explored"]) == 0
        printed = capsys.readouterr()
        assert "Merged 3 attempts, 2 solved: 1 new lesson." in printed.out
        assert "Solved by then" in printed.out
        assert main([*flags, "--seeds", "1-3", "--out", "frozen"]) == 0
        warning = "learned on 1 episode of this sweep, such as stub_basket task 0 seed 1"
        assert warning in " ".join(capsys.readouterr().err.split())

    explored = rp.load_sweep("explored")
    attempts = explored.attempts()
    assert attempts[["seed", "attempt", "environment_success"]].to_numpy().tolist() == [
        [0, 1, False],
        [0, 2, True],
        [1, 1, True],
    ]
    table = explored.summary("attempt")
    assert (table.tried.tolist(), table.success_rate.tolist()) == ([2, 1], [0.5, 1])
    total = pytest.approx(attempts.cost_usd.sum())
    assert table.cost_usd[0] < table.cost_usd[1] == total
    assert explored.summary("config").cost_usd[0] == total
    assert rp.runs("explored")[0].cost_usd == total
    assert explored.plot().lines[0].get_ydata().tolist() == [0.5, 1]
    assert "Success against attempt" in explored.report().read_text()
    assert len(list(Path("explored").rglob("result.json"))) == 2
    memory = rp.Memory("memory")
    (lesson,) = memory.lessons
    source = rp.load(memory.sources[lesson.sources[0]].run).result
    assert (lesson.text, source.attempt, source.environment_success) == (LESSON, 1, False)

    frozen = rp.load_sweep("frozen").to_dataframe()
    assert frozen.outcome.tolist() == ["solved"] * 3
    assert frozen.learned_on_seed.tolist() == [True, False, False]
    (copy,) = Path("frozen").rglob(NOTE)
    assert copy.read_bytes() == Path("memory", NOTE).read_bytes()


def test_a_killed_sweep_goes_on_with_its_next_attempt_and_every_lesson_once():
    write("killer.py", KILLER)
    command = [*FLAGS, "--seeds", "0", "--planner", "killer.py:Killer", "--out", "out", "--explore"]
    command += ["--explore-sessions", "1", "--explore-attempts-per-session", "3"]
    assert run_process(RPENT, *command).returncode == -9
    assert rp.Memory("memory/stub").lessons == []
    for _ in range(2):
        assert main(command) == 0
        memory = rp.Memory("memory/stub")
        assert sorted((lesson.text, len(lesson.sources)) for lesson in memory.lessons) == [
            ("Attempt 1, before the kill.", 1),
            ("Attempt 2, after the kill.", 1),
            ("Attempt 2, before the kill.", 1),
            ("Attempt 3, after the kill.", 1),
        ]
        assert (memory.drafts, memory.validate()) == ([], [])
    assert rp.load_sweep("out").attempts().attempt.tolist() == [1, 2, 3]


def test_a_shared_or_damaged_memory_is_reported_before_anything_runs():
    policy = write("policy.py", "def run(robo): pass")
    options = TASK | {"policy": policy, "explore": True, "memory_dir": "memory"}
    with pytest.warns(UserWarning, match="all explore into memory, and so learn from each other"):
        SweepSpec.of(options | {"vary": {"explore_sessions": [1, 2]}})
    write("memory/_internal/sources.json", "[]")
    with pytest.raises(rp.UsageError, match=r"sources\.json"):
        rp.sweep(**options)
    assert sorted(os.listdir()) == ["memory", "policy.py"]
