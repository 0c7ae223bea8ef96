"""`rpent summarize` and `rpent compare`."""

import json
import shutil
from pathlib import Path

import pytest

import rpent_nb as rp
from rpent_nb.cli import main
from rpent_nb.sweeps import statistics
from rpent_nb.testing import ScriptedServer
from tests.helpers import FINISH, KNOWN_CALLS, ROOT, STUB, read_json, scripted, write


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """Two seeds that one planner solves in `good`, and that a model gives up on in `bad`."""
    root = tmp_path_factory.mktemp("saved")
    with rp.Session(**STUB, no_images=True, output_dir=root / "good/0") as session:
        session.run(planner=scripted(*KNOWN_CALLS))
    with (
        rp.Session(**STUB, no_images=True, output_dir=root / "bad/0") as session,
        ScriptedServer([FINISH]) as server,
    ):
        session.run(**server.options("chat", "small"))
    for side in ("good", "bad"):
        result = shutil.copytree(root / side / "0", root / side / "1") / "result.json"
        result.write_text(json.dumps(read_json(result) | {"seed": 1, "privileged": side == "good"}))
    return root


@pytest.fixture(autouse=True)
def _copies(saved, tmp_path):
    shutil.copytree(saved, tmp_path, dirs_exist_ok=True)


def their_result(seed, solved, **more):
    """A result in PyRUA-Lean's format."""
    fields = {"schema": "pyrualean-episode-v2", "system": "pyrualean", "backend": "stub"}
    fields |= {"suite": "stub_basket", "task": 0, "seed": seed, "environment_success": solved}
    fields |= {"arm": "cells", "status": "completed", "tool_turns": 3, "policy_wall_s": 61.26}
    return json.dumps(fields | {"env_steps": 7, "generation": {"input_tokens": 900}} | more)


def summarize(capsys, *paths):
    assert main(["summarize", "--json", *map(str, paths)]) == 0
    table, _, totals = capsys.readouterr().out.partition("\n{")
    return [line.split() for line in table.strip().splitlines()[1:]], json.loads("{" + totals)


def compare(capsys, *words, status=0):
    assert main(["compare", *words]) == status
    return json.loads(capsys.readouterr().out)


def test_summarize_has_a_row_for_each_episode_once(capsys):
    rows, totals = summarize(capsys, "good", "bad/0/result.json", "good/1")
    steps = read_json("good/0/result.json")["steps"]
    assert rows[0][1:8] == ["stub_basket:0", "0", "yes", "finish", "-", "7", str(steps)]
    assert (rows[1][-1], rows[2][0], rows[2][3]) == ("privileged", "chat:small:tools", "no")
    assert (totals["episodes"], totals["native_sr"]) == (3, 2 / 3)
    assert totals["native_sr_interval"] == list(statistics.wilson(2, 3))
    assert totals["mean_input_tokens"] == rp.load("bad/0").result.planner.tokens.input
    assert (totals["statuses"], totals["notes"]) == ({"finish": 3}, {"privileged": 1})


def test_a_crash_counts_as_unsolved_and_damage_is_in_no_rate(capsys):
    write(
        "bad/0/result.json",
        json.dumps(read_json("bad/0/result.json") | {"termination_reason": None}),
    )
    write("bad/1/result.json", "{")
    write("good/1/trace.jsonl", "")
    rows, totals = summarize(capsys, ".")
    assert totals["statuses"] == {"killed": 1, "damaged": 2, "finish": 1}
    assert (totals["native_sr"], totals["unknown_outcome_episodes"]) == (0.5, 2)
    assert "bad/1/result.json" in " ".join(rows[1])


def test_a_sweep_is_summed_up_as_its_own_table_has_it(capsys):
    (directory,) = {path.parent for path in (ROOT / "tests/formats/v1").rglob("sweep.json")}
    rows, totals = summarize(capsys, directory)
    table = rp.load_sweep(directory).to_dataframe()
    assert (len(rows), totals["solved"]) == (len(table), (table.outcome == "solved").sum())
    assert totals["mean_env_steps"] == table.steps.mean()


def test_pyrua_leans_results_are_read_as_people_save_them(capsys):
    Path("theirs/a").mkdir(parents=True)
    Path("theirs/a/result.json").write_bytes(their_result(0, True, task=0.0).encode("utf-8-sig"))
    write("theirs/b/result.json", their_result(1, None, status="boot\x1b[2J_error", arm=None))
    rows, totals = summarize(capsys, "theirs")
    assert " ".join(rows[0]) == "pyrualean:cells stub_basket:0 0 yes completed 3 - 7 61.3 900 - -"
    assert rows[1][:5] == ["pyrualean", "stub_basket:0", "1", "no", "boot?[2J_error"]
    assert totals["native_sr"] == 0.5


def test_compare_pairs_two_systems_and_tests_the_difference(capsys):
    for _ in range(2):  # An earlier report is replaced.
        report = compare(capsys, "bad", "good", "--output", "out/report.json")
    assert report == read_json("out/report.json")
    assert (report["systems"][0], report["pairing"]["matched_episodes"]) == ("chat:small:tools", 2)
    success = report["success"]
    assert (success["only_right"], success["difference"], success["p_value"]) == (2, 1, 0.5)
    delta = report["pairs"][0]["delta"]
    assert (delta["native_success_delta"], delta["calls"], delta["turns"]) == (1, 7, None)
    assert report["summary"][report["systems"][1]]["notes"] == {"privileged": 1}
    swapped = compare(capsys, ".", "--right-system", "chat:small:tools")
    assert swapped["success"]["difference"] == -1


def test_two_paths_of_one_system_are_the_sides(capsys):
    shutil.copytree("good", "again")
    report = compare(capsys, "good", "again")
    assert (report["systems"], report["success"]["both"]) == (["good", "again"], 2)


def test_episodes_without_just_one_partner_are_listed_and_fail_the_comparison(capsys):
    listed = {"system": "rpent", "backend": "stub", "task": "stub_basket:0"}
    episodes = [listed | {"seed": seed, "environment_success": False} for seed in (0, 1, 1, 2)]
    write("theirs.json", json.dumps({"runs": episodes}))
    pairing = compare(capsys, "theirs.json", "good", status=2)["pairing"]
    assert (pairing["valid"], pairing["matched_episodes"]) == (False, 1)
    assert [key["seed"] for key in pairing["duplicate_keys"] + pairing["unmatched_keys"]] == [1, 2]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("summarize nothing", "No file or folder nothing."),
        ("summarize empty", "empty holds no run or sweep"),
        ("summarize notes.txt", "notes.txt is not valid JSON"),
        ("summarize other.json", "other.json holds no results of PyRUA-Lean"),
        ("compare good", "Give two paths, or name two different systems"),
        ("compare good bad --left-system good --right-system good", "two different systems"),
        ("compare good bad --left-system chat", "No system 'chat'"),
        ("compare good bad --output good/0/result.json", "is no earlier report"),
        ("compare good bad --output empty", "Can't write empty"),
    ],
)
def test_bad_input_is_refused(capsys, words, message):
    Path("empty").mkdir(), write("notes.txt", "a"), write("other.json", '{"a": 1}')
    assert main(words.split()) == 2
    assert message in capsys.readouterr().err


def rpent_run(folder, terminated, **more):
    """A run folder in RPent's format."""
    stats = {"turns_used": 9, "tool_calls": 8, "total_input_tokens": 100, "total_output_tokens": 5}
    record = {"suite": "stub_basket", "task": 0, "seed": 0, "elapsed_s": 4, "stats": stats}
    record |= {"finish": {"status": "success"}, "messages": []} | more
    write(f"{folder}/transcript_a.json", json.dumps(record))
    steps = [{"terminated": False}, {"terminated": terminated, "command": {"action": "release"}}]
    write(f"{folder}/states.json", json.dumps({"steps": steps}))


def test_rpents_runs_have_the_simulators_verdict_and_not_the_planners(capsys):
    rpent_run("logs/a", False, env="stub")
    claude = {"total_input_tokens": 1, "total_output_tokens": 2}
    claude |= {"total_cache_read_input_tokens": 20, "total_cache_creation_input_tokens": 300}
    rpent_run("logs/b", True, suite=None, split="target", task_name="OpenDrawer", stats=claude)
    write("logs/b/result.json", "{}")
    rpent_run("logs/c", True, finish=None)
    Path("logs/c/states.json").unlink()
    rpent_run("good/0/workspace", True)  # A model's code can write there.
    rows, totals = summarize(capsys, "logs", "logs/a/transcript_a.json", "good/0")
    assert [" ".join(row[:12]) for row in rows[:3]] == [
        "rpent stub_basket:0 0 no success 9 8 - 4.0 100 - 5",
        "rpent target:OpenDrawer 0 yes success - - - 4.0 321 20 2",
        "rpent stub_basket:0 0 - no_finish 9 8 - 4.0 100 - 5",
    ]
    assert (totals["episodes"], totals["unknown_outcome_episodes"]) == (4, 1)
    assert compare(capsys, "logs/a", "good/0")["success"]["only_right"] == 1


def test_a_peers_damaged_file_is_named_and_hides_no_other(capsys):
    rpent_run("logs/a", True)
    rpent_run("logs/b", True)
    write("logs/b/states.json", '{"steps": 3}')
    write("logs/c/result.json", their_result("first", True))
    _, totals = summarize(capsys, "logs")
    assert totals["statuses"] == {"damaged": 2, "success": 1}
    assert [note.split(":")[0] for note in totals["notes"]] == [
        "logs/c/result.json holds no results of PyRUA-Lean",
        "logs/b/states.json is damaged",
    ]
