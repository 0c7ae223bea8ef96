"""The driver under a vanishing folder and a full disk, with workers that only copy a saved run."""

import errno
import json
import os
import shutil
from pathlib import Path

import pytest

import rpent_nb as rp
from rpent_nb._util.versions import version
from rpent_nb.errors import StorageError
from rpent_nb.record.writer import RESULT, STATES
from rpent_nb.sweeps import driver, local_backend
from rpent_nb.sweeps.protocol import Assignment, WorkerMessage
from tests.helpers import grip, read_json, scripted

SWEEP = {"robot": "stub", "suite": "stub_basket", "tasks": 0, "seeds": "0-2", "workers": 1}
SWEEP |= {"planner": "tests.sweeps.test_storage_faults:Idle", "quiet": True, "output_dir": "sw"}


class Idle(rp.Planner):
    async def run(self, **_):
        pass


@pytest.fixture
def workers(session, monkeypatch):
    """The class of a sweep's workers. Its `before` and `after` surround each episode's writes."""
    source = session.run(planner=scripted(grip(2))).output_dir

    class CopyingWorker:
        open_count = 0
        before = after = staticmethod(lambda directory: None)

        def __init__(self, *_):
            self.messages = [WorkerMessage(kind="ready", text=version("rpent-nb"))]
            CopyingWorker.open_count += 1

        def send(self, assignment):
            if not isinstance(assignment, Assignment):
                return
            entry, directory = assignment.entry, assignment.directory
            self.before(directory)
            result = shutil.copytree(source, directory) / RESULT
            result.write_text(json.dumps(read_json(result) | {"seed": entry.seed}))
            text = self.after(directory) or ""
            self.messages.append(WorkerMessage(kind="done", attempt=assignment.id, text=text))

        def poll(self):
            messages, self.messages = self.messages, []
            return messages

        def close(self):
            CopyingWorker.open_count -= 1

    monkeypatch.setattr(local_backend, "WorkerProcess", CopyingWorker)
    monkeypatch.setattr(driver, "_POLL_INTERVAL_S", 0)
    return CopyingWorker


def at_seed_1(action):
    return staticmethod(
        lambda directory: directory.name == "seed-001.attempt-1" and action(directory)
    )


def test_a_sweep_whose_folder_is_deleted_stops_and_does_not_make_it_again(workers):
    workers.before = at_seed_1(lambda _: shutil.rmtree("sw"))
    with pytest.raises(StorageError, match=r"^sw was deleted, moved or replaced"):
        rp.sweep(**SWEEP)
    assert (os.path.exists("sw"), workers.open_count) == (False, 0)


@pytest.mark.parametrize("replaced", [False, True])
def test_a_sweep_whose_folder_is_moved_stops_and_resumes_there(workers, replaced):
    def move(_):
        os.rename("sw", "moved")
        if replaced:
            shutil.copytree("moved", "sw")

    workers.after = at_seed_1(move)
    with pytest.raises(StorageError, match="moved or replaced"):
        rp.sweep(**SWEEP)
    assert workers.open_count == 0
    left, moved = ({p.relative_to(top) for p in Path(top).rglob("*")} for top in ("sw", "moved"))
    assert (left, os.path.exists("sw")) == (moved if replaced else set(), replaced)
    assert rp.sweep(**SWEEP | {"output_dir": "moved"}).complete


def test_whichever_write_of_the_driver_fails_it_stops_clearly_and_resumes(workers, monkeypatch):
    allowed = None

    def failing(write):
        def attempt(path, *arguments):
            nonlocal allowed
            if allowed == 0:
                raise OSError(errno.ENOSPC, "No space left on device")
            allowed = allowed and allowed - 1
            return write(path, *arguments)

        return attempt

    for name in ("write_bytes", "rename"):
        monkeypatch.setattr(Path, name, failing(getattr(Path, name)))
    allowed = 100
    rp.sweep(**SWEEP)
    writes = 100 - allowed
    assert writes >= 5
    for number in range(writes):
        options = SWEEP | {"output_dir": f"sw{number}"}
        allowed = number
        with pytest.raises(StorageError, match=r"No space left on device.*again to resume"):
            rp.sweep(**options)
        allowed = None
        assert list(rp.sweep(**options).to_dataframe().outcome) == ["failed"] * 3
        assert (len(list(Path(f"sw{number}").rglob(RESULT))), workers.open_count) == (3, 0)


def test_a_run_that_was_not_saved_whole_is_a_machine_error(workers):
    workers.after = at_seed_1(lambda directory: os.truncate(directory / STATES, 100))
    sweep = rp.sweep(**SWEEP)
    (attempt,) = sweep.records[1].attempts
    assert (sweep.complete, attempt.error_kind) == (True, "machine")
    assert f"{STATES} is cut short" in attempt.planner_error


def test_a_write_that_fails_after_a_run_has_ended_draws_a_warning(workers):
    workers.after = at_seed_1(lambda _: "Can't write episode.mp4: No space left on device.")
    with pytest.warns(UserWarning, match="After a run had ended: Can't write episode.mp4"):
        assert rp.sweep(**SWEEP).complete
