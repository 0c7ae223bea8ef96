"""The oracle's benchmark: which episodes it takes, and how it sums them up."""

import pytest

from benchmarks import oracle


@pytest.mark.parametrize(
    "words",
    [
        ["libero_90:0,3"],
        ["LIBERO-90:1"],
        ["libero_100:1"],
        ["libero_goal", "--seeds", "19-20"],
        ["Lift", "--seeds", "70"],
    ],
    ids=" ".join,
)
def test_held_out_episodes_are_refused(words, capsys, monkeypatch):
    monkeypatch.setattr(oracle, "run_jobs", lambda *_: pytest.fail("It would have run."))
    with pytest.raises(SystemExit):
        oracle.main(words)
    assert "held out" in capsys.readouterr().err


def test_names_stand_for_tasks():
    def tasks(name):
        return [job.task for job in oracle.read_jobs(name, ["Panda"])]

    assert tasks("libero_goal_swap:0,3-4") == [0, 3, 4]
    assert tasks("libero_90") == list(range(0, 90, 2))
    assert len(tasks("libero_pro")) == 80
    assert [job.arm for job in oracle.read_jobs("lift", ["Panda", "UR5e"])] == ["Panda", "UR5e"]


def test_failures_that_differ_only_in_numbers_are_counted_together():
    def row(seed, problem):
        cause = problem and oracle.cause_of([{"tool": "pick_up", "problem": problem}], "")
        episode = {"suite": "libero_goal", "task": 1, "arm": None, "seed": seed}
        return {**episode, "solved": not problem, "cause": cause, "cpu_s": seed}

    text = oracle.report([row(0, None), row(1, "It is 0.12 m wide."), row(2, "It is 0.3 m wide.")])
    assert " ".join(text.splitlines()[1].split()) == "libero_goal 1/3 33.3% 6.1%- 79.2% 1.00"
    assert "2  pick_up: It is # m wide.\n       libero_goal:1@1 libero_goal:1@2" in text
