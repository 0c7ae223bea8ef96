import dataclasses
import json
import shutil
import sys

import numpy as np
import pandas as pd
import PIL.Image
import pytest

import rpent_nb as rp
from rpent_nb.cli import flywheel, main
from rpent_nb.errors import UsageError
from rpent_nb.testing import ToolCall, known_episode
from tests.helpers import (
    FINISH,
    KNOWN_CALLS,
    LOOK,
    STUB,
    STUB_FLAGS,
    grip,
    read_json,
    run,
    scripted,
)

DRIFT = [0, 0, 0.05, 0, 0, 0, -0.25]  # Its gripper command is neither -1 nor +1.
SMALL = ["--size", "32", "--quiet", "--image-writer-threads", "1"]


def drift(_):
    return [DRIFT] * 3


RECORDED = {"vla": drift, "image_size": 32, "record_trajectory": True}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Runs: a VLA's calls in a solved and in an unsolved one, and a model's two."""
    folder = tmp_path_factory.mktemp("flywheel")
    with rp.Session(**STUB, **RECORDED, output_dir=folder / "run_1/deep") as s:
        s.run(planner=by_vla(solves=True))
    with rp.Session(**STUB, **RECORDED, output_dir=folder / "run_2") as s:
        s.run(planner=by_vla(solves=False))
    stuck = [dataclasses.replace(LOOK, thinking="A private thought."), FINISH]
    for name, script in [("model_solved", known_episode()), ("model_stuck", stuck)]:
        with rp.Session(**STUB, image_size=32, output_dir=folder / name) as s:
            run(s, script)
    return folder


def by_vla(solves):
    calls = [grip(2, -1), ToolCall("pi0_doubled", {"prompt": "rise", "max_chunks": 2})]
    calls += [ToolCall("pi0_pick", {"prompt": "rise more", "max_chunks": 1})]
    after_success = ToolCall("pi0_doubled", {"prompt": "too late", "max_chunks": 1})
    return scripted(*calls, *([*KNOWN_CALLS, after_success] if solves else []))


def export(source, *flags):
    return main(["flywheel", "--input-root", str(source), "--output-dir", "out", *flags])


def test_each_call_of_a_vla_is_an_episode_with_its_prompt_and_its_own_actions(runs, tmp_path):
    assert export(runs, "--vla", "--pattern", "run_*", "--horizon", "4", *SMALL) == 0
    report = read_json(tmp_path / "out/report.json")
    assert [(e["source"], e["instruction"], e["first_step"]) for e in report["episodes"]] == [
        ("run_1/deep", "rise", 2),
        ("run_1/deep", "rise more", 8),
    ]
    assert (report["frame_counts"], report["window_counts"]) == ({"train": 9}, {"train": 3})
    assert (report["trajectory_count"], report["exported_trajectory_count"]) == (2, 1)
    assert [(item["name"], item["reason"]) for item in report["left_out"]] == [
        ("run_2", "not solved")
    ]
    dataset = tmp_path / "out/train"
    assert list(pd.read_parquet(dataset / "meta/tasks.parquet").index) == ["rise", "rise more"]
    table = pd.read_parquet(dataset / "data/chunk-000/file-000.parquet")
    assert list(table.episode_index) == [0] * 6 + [1] * 3
    assert np.stack(table["action"]) == pytest.approx(np.tile(DRIFT, (9, 1)))
    heights = np.stack(table["observation.state"])[:, 2]
    assert (np.diff(heights) > 0).all()  # Each frame shows the state before its own action.


def test_the_vla_planners_chunks_are_one_episode(session):
    session.run(planner="vla", vla=drift, max_episode_steps=8)
    settings = {"format": "lerobot", "vla_only": True, "size": 32, "quiet": True}
    (episode,) = session.export("out", include="unsolved", **settings).episodes
    assert (episode["frames"], episode["instruction"]) == (8, session.result.instruction)
    with pytest.raises(UsageError, match="takes no --instructions"):
        session.export("other", instructions="file-name", **settings)


def test_without_a_vla_there_is_only_a_report(runs, tmp_path, monkeypatch, capsys):
    words = ["--input-root", str(runs / "model_solved"), "--output-dir", "out"]
    monkeypatch.setattr(sys, "argv", ["rpent-flywheel", *words])
    assert flywheel.main() == 0
    assert [path.name for path in tmp_path.rglob("*")] == ["out", "report.json"]
    assert read_json(tmp_path / "out/report.json")["dataset_paths"] == {"train": None}
    shown = capsys.readouterr()
    assert "Left out 1 (model_solved): no VLA drove in it." in shown.out
    assert "rpent export --format lerobot" in shown.err


def test_each_reply_of_a_model_is_a_sample(runs, tmp_path):
    assert export(runs, "--vlm", "--include-unsuccessful", "--image-writer-threads", "1") == 0
    out = tmp_path / "out"
    samples = [json.loads(line) for line in (out / "samples.jsonl").read_text().splitlines()]
    solved = [sample for sample in samples if sample["episode_id"] == "model_solved"]
    assert [sample["target"]["tool_calls"][0]["function"]["name"] for sample in solved] == [
        reply.calls[0].name for reply in known_episode()
    ]
    first, second = solved[:2]
    assert second["messages"][: len(first["messages"]) + 1] == [*first["messages"], first["target"]]
    assert "A private thought." not in (out / "samples.jsonl").read_text()
    contents = (m["content"] for sample in samples for m in sample["messages"])
    parts = (part for content in contents if isinstance(content, list) for part in content)
    paths = {out / part["image_url"]["url"] for part in parts if "image_url" in part}
    assert paths == set((out / "images").iterdir())
    assert PIL.Image.open(paths.pop()).size == (32, 32)
    report = read_json(out / "report.json")
    assert report["sample_count"] == len(samples) == len(solved) + 2
    assert {item["name"] for item in report["left_out"]} == {"run_1/deep", "run_2"}


def test_bad_flags_write_nothing(runs, tmp_path, capsys):
    for flags, message in [
        (["--vla", "--vlm"], "not allowed with"),
        (["--include-unsuccessful"], "is for --vlm"),
        (["--vlm", "--size", "64"], "--size is for --vla"),
        (["--horizon", "0"], "Give 1 or more"),
        (["--image-writer-threads", "-1"], "Give 0 or more"),
        (["--pattern", "deep"], "fits --pattern 'deep'"),
        (["--input-root", "nowhere"], "No folder nowhere"),
        (["--output-dir", str(runs)], "overwrites nothing"),
    ]:
        assert export(runs, *flags) == 2
        assert message in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == []


def test_collected_runs_are_validated_and_exported_by_task(runs, tmp_path, capsys):
    collect = [*STUB_FLAGS, "--planner", "vla", "--vla", f"{__name__}:drift", "--image-size", "32"]
    collect += ["--max-episode-steps", "2", "--collect-flywheel-data"]
    assert main(collect) == main([*collect, "--output-dir", "named"]) == 0
    seed = tmp_path / "datacollection/raw/stub/stub_basket/task_00/seed_000"
    unsolved, link = sorted(seed.glob("episode_*"))
    assert (unsolved.is_symlink(), link.resolve()) == (False, tmp_path / "named")
    shutil.copytree(runs / "model_solved", seed / "episode_solved")
    capsys.readouterr()
    assert main(["flywheel", "validate", str(unsolved)]) == 0
    facts = json.loads(capsys.readouterr().out)
    assert (facts["is_success"], facts["step_count"]) == (False, 2)

    words = ["flywheel", "export-lerobot", "--suite", "STUB_BASKET", "--task", "0", "--size", "32"]
    assert main([*words, "--dataset-id", "mine", "--output-root", "sets", "--quiet"]) == 0
    written = read_json(tmp_path / "sets/mine/meta/rpent.json")
    assert [episode["source"] for episode in written["episodes"]] == ["seed_000/episode_solved"]
    assert [item["reason"] for item in written["left_out"]] == ["not solved"] * 2

    (unsolved / "trace.jsonl").write_text("{")
    for line, status, message in [
        (["flywheel", "validate", str(unsolved)], 1, "trace.jsonl"),
        (["flywheel", "--vla", "validate", str(link)], 2, "takes only a run directory"),
        (["flywheel"], 2, "Give --input-root and --output-dir"),
        ([*words, "--task", "1"], 2, "It has: stub_basket/task_00."),
        ([*words, "--dataset-id", "a/b"], 2, "is a path"),
        ([*STUB_FLAGS, "--flywheel-root", "x"], 2, "is for --collect-flywheel-data"),
        ([*collect, "--dashboard"], 2, "is for one episode"),
    ]:
        assert main(line) == status
        assert message in capsys.readouterr().err
