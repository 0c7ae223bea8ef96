import json
import shutil

import av
import numpy as np
import pytest

import rpent_nb as rp
from rpent_nb.cli import main
from tests.episode.stub_helpers import move_stub_object
from tests.helpers import all_bytes, planner, read_json


@pytest.fixture
def copy(solved, tmp_path):
    return shutil.copytree(solved.output_dir, tmp_path / "copy")


def edit_result(folder, **changes):
    (folder / "result.json").write_text(
        json.dumps({**read_json(folder / "result.json"), **changes})
    )


def test_a_moved_run_opens_whole_and_is_not_changed(solved, copy):
    before, saved = all_bytes(copy), rp.load(copy)
    assert saved.result.environment_success
    assert [c.to_json() for c in saved.trace] == [c.to_json() for c in solved.trace]
    assert (saved.actions.shape, saved.actions.dtype) == ((solved.result.steps + 10, 7), np.float64)
    shown = saved.trace[3].result.images["wrist"]
    assert np.array_equal(shown, solved.trace[3].result.images["wrist"])
    assert all_bytes(copy) == before


def test_only_the_current_branch_is_loaded(solved):
    solved.rewind(2)
    solved.robo.release()
    assert [call.id for call in rp.load(solved.output_dir).trace] == [0, 1, 7]
    assert len((solved.output_dir / "trace.jsonl").read_text().splitlines()) == 8


def test_a_torn_tail_is_ignored(copy):
    for name, tail in (("trace.jsonl", b'{"id": 7, "par'), ("states.bin", b"\1\2\3")):
        with (copy / name).open("ab") as file:
            file.write(tail)
    assert len(rp.load(copy).trace) == 7


def test_files_saved_by_an_editor_read_the_same(copy):
    for name in ("result.json", "trace.jsonl", "spec.json"):
        text = (copy / name).read_text().replace("\n", "\r\n\r\n")
        (copy / name).write_bytes(text.encode("utf-8-sig"))
    saved = rp.load(copy)
    assert (saved.result.environment_success, len(saved.trace), saved.transcript) == (True, 7, [])


def test_what_cannot_be_read_is_named(copy, tmp_path):
    with pytest.raises(rp.UsageError, match="not a run directory"):
        rp.load(tmp_path)
    (copy / "trace.jsonl").write_text("")
    with pytest.raises(rp.UsageError, match=r"trace\.jsonl is damaged: call 6"):
        _ = rp.load(copy).trace
    edit_result(copy, schema_version=3)
    with pytest.raises(rp.UsageError, match=r"schema_version 3, not 2\. Upgrade"):
        rp.load(copy)


def test_verify_catches_a_false_claim_and_altered_actions(copy, capsys):
    edit_result(copy, environment_success=False)
    assert main(["verify", str(copy)]) == 1
    assert "the result says not solved, the replay solved" in capsys.readouterr().out
    np.save(copy / "actions.npy", np.load(copy / "actions.npy") * 0.5)
    assert main(["verify", str(copy)]) == 1
    assert "does not hold the actions that were recorded" in capsys.readouterr().out


def test_verify_does_not_vouch_for_a_written_state(session, capsys):
    move_stub_object(session, "milk_1", dx=0.1)
    session.robo.release()
    assert main(["verify", str(session.output_dir)]) == 1
    assert capsys.readouterr().out.startswith("Can't verify")


def frames_of(path):
    with av.open(path) as container:
        return [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]


def test_the_video_option(session):
    body = planner(lambda toolkit: toolkit.dispatch("set_gripper", gripper=1))
    session.run(planner=body, video=True, image_size=64)
    assert len(frames_of(session.output_dir / "episode.mp4")) == 6
