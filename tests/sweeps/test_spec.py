import re
import sys
import threading
from pathlib import Path

import pytest

import rpent_nb as rp
from rpent_nb.cli import main
from rpent_nb.cli.parser import parse
from rpent_nb.sweeps.manifest import Entry
from rpent_nb.sweeps.schedule import Budget, Queue
from rpent_nb.sweeps.spec import SweepSpec
from tests.helpers import planner, write

FLASH = "--suite libero_object_swap --planner flash"
API = "--suite libero_object --model anthropic:a --api-key sk-secret"
TOML = """max_turns = 5
temperature = 0.5

[small]
model = "anthropic:a"
Max-Turns = 7

["v1.5"]
policy = "policy.py"
"""


def plan(line):
    return SweepSpec.of(parse(["sweep", *line.split()])[1])


def test_suites_tasks_and_seeds():
    assert len(plan(API.replace("libero_object", "LIBERO_PRO")).manifest.entries()) == 800
    entries = plan(
        f"{FLASH} --suite libero_object --task 3 --seeds 1-2,15 --seed 2"
    ).manifest.entries()
    assert [entry[1:] for entry in entries] == [
        (suite, 3, seed) for suite in ("libero_object_swap", "libero_object") for seed in (1, 2, 15)
    ]
    with pytest.warns(UserWarning, match="Seeds 1 and 51 share an initial state"):
        plan(f"{FLASH} --seeds 0-1,51")
    with pytest.warns(UserWarning, match="ignores --model"):
        plan(f"{FLASH} --model x")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("--planner flash", "No suite was given. Choose from: libero_pro, "),
        (f"{FLASH} --tasks 8-12", "No task 10 in libero_object_swap: tasks are 0-9"),
        (f"{FLASH} --seeds 9-0", "'9-0' is no number or rising range"),
        (f"{FLASH} --seeds 0-4000000000", "at most 100,000 episodes"),
        (f"{FLASH} --seeds 0-20000", "That is 200,010 episodes"),
        (f"{FLASH} --workers 0", "workers='0'"),
        (f"{FLASH} --max-cost-usd nan", "max_cost_usd='nan'"),
        (f"{FLASH} --suite libero_90", "There are plans in"),
        (f"{FLASH} --dashboard", "No flag '--dashboard'"),
        (f"{FLASH} --ray-address local", "give auto, or the head's host:port"),
        (f"{FLASH} --ray-address auto --memory-dir . --memory-access write", "share no disk"),
        (f"{FLASH} --config none.toml", "No file none.toml"),
        (f"{FLASH} --out taken", "taken has its own results.csv"),
        (f"{API} --policy-mode generate", "Give --policy FILE"),
    ],
)
def test_bad_usage_starts_nothing(line, words, capsys):
    write("taken/results.csv", "mine")
    assert main(["sweep", *line.split()]) == 2
    assert words in capsys.readouterr().err
    assert [path.name for path in Path().rglob("*")] == ["taken", "results.csv"]


def test_what_cannot_reach_a_worker(monkeypatch):
    stuck = planner(print)
    stuck.lock = threading.Lock()
    with pytest.raises(rp.UsageError, match="can't be sent to a worker"):
        rp.sweep(suite="libero_object", planner=stuck)
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(rp.SetupError, match=re.escape("pip install ray")):
        plan(f"{FLASH} --ray-address auto")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_table_wins_over_a_flag_which_wins_over_the_top_of_the_file(encoding, tmp_path):
    write("own/policy.py", "def run(robo): pass")
    Path("own/c.toml").write_text(TOML, encoding, newline="\r\n")
    configs = plan(f"{API} --config own/c.toml --temperature 1").manifest.configs
    small, other = configs["small"].options, configs["v1.5"].options
    assert (small["max_turns"], other["max_turns"], small["temperature"]) == (7, 5, 1)
    assert (other["planner"], other["policy"]) == ("policy", str(tmp_path / "own/policy.py"))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "There is no configuration"),
        ("[a\n", "not valid TOML: .* line 1"),
        ("[gpt-5.5]\n", r'needs quotes: \["gpt-5.5"\]'),
        ('["../a"]\n', "can't name a configuration"),
        ("[a]\n[A]\n", "Two configurations are named A"),
        ("[a]\nmodle = 'x'", r"\[a\]: No option 'modle'. Did you mean model"),
        ("[a]\nseeds = 3", "Give it as --seeds"),
        ("[a]\nmax_turns = 0", r"\[a\]: Bad option max_turns=0"),
        ("[a]\nmodel = 'bare'", "In the configuration a: "),
    ],
)
def test_a_bad_configuration_is_named(text, words):
    with pytest.raises(rp.UsageError, match=words):
        plan(f"{API} --config {write('c.toml', text)}")


def test_only_what_cannot_change_a_result_may_change(monkeypatch):
    line = f"{API} --user-prompt-file a.md --memory-dir memory"
    for name in ("a.md", "moved.md", "memory/MEMORY.md"):
        write(name, "Be careful.")
    old = plan(f"{line} --seeds 0")

    def resume(more=""):
        old.manifest.take_in((new := plan(f"{line} --seeds 1 {more}")).manifest, old.directory)
        return new

    new = resume("--api-key other --max-retries 9 --workers 3 --user-prompt-file moved.md")
    assert (new.directory, len(old.manifest.entries())) == (old.directory, 20)
    assert "sk-secret" not in old.manifest.model_dump_json()
    with pytest.warns(UserWarning, match="began with base_url None"):
        resume("--base-url http://127.0.0.1:9")
    with pytest.raises(rp.UsageError, match="model was 'anthropic:a', and is now 'anthropic:b'"):
        resume("--model anthropic:b")
    write("memory/new.md", "")
    with pytest.raises(rp.UsageError, match="the content of memory_dir"):
        resume()
    monkeypatch.setenv("CELL_TIMEOUT_S", "5")
    with pytest.raises(rp.UsageError, match=r"planner_timeout_s was 1200.*, and is now 5"):
        resume()


def test_a_planners_own_code_and_attributes_are_part_of_its_configuration():
    def identity(height):
        own = planner(print)
        own.height = height
        return SweepSpec.of({"suite": "libero_object", "planner": own}).directory

    assert identity(0.2) == identity(0.2) != identity(0.3)


def test_workers_keep_their_scenes_and_configurations_take_turns():
    queue = Queue(Entry(c, "s", task, seed) for c in "ab" for task in (0, 1) for seed in (0, 1))
    assert queue.take([], [("s", 0)], "ab") == Entry("a", "s", 1, 0)
    taken = [queue.take([("s", 1)], [("s", 0)], "ab") for _ in range(4)]
    assert [(entry.config, entry.task) for entry in taken] == [
        ("b", 1),
        ("a", 1),
        ("b", 1),
        ("a", 0),
    ]
    queue.put_back(taken[0], 60)
    assert (queue.take([], [], "c"), queue.take([("s", 1)], [], "b").task) == (None, 0)


def test_episodes_run_side_by_side_only_while_their_usual_cost_fits(made):
    result = made(a="S").records[0].result
    cost, running = result.planner.cost, {Entry("a", "s", 0, 0): 0}
    budget = Budget(3.5 * cost)
    assert (budget.allows("a", {}), budget.allows("a", running)) == (True, False)
    for expected in [(True, True), (True, False), (True, False), (False, False)]:
        budget.add("a", result)
        assert (budget.allows("a", {}), budget.allows("a", running)) == expected
