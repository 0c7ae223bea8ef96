"""Results can be copied, pickled and sent to another process. Live objects say that they can't."""

import copy
import pickle
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import rpent_nb as rp
from rpent_nb import errors
from rpent_nb._util.serial_executor import SessionClosedError
from rpent_nb.testing import BareStubRobot
from rpent_nb.testing.stub import BareStubEnv
from tests.env.plugins import registered, stub_session
from tests.helpers import LOOK, STUB, python, run_process, scripted


def pickled(thing):
    return pickle.loads(pickle.dumps(thing))


COPIERS = [copy.copy, copy.deepcopy, pickled]


def pixels(images):
    return {name: image.tobytes() for name, image in images.items()}


@pytest.fixture
def s():
    with rp.Session(**STUB, image_size=64) as session:
        yield session


@pytest.mark.parametrize("copier", COPIERS)
def test_every_kind_of_result_is_copied_with_its_images(s, copier):
    results = [
        s.robo.set_gripper(1, 2),
        s.robo.list_objects(),
        s.preview("release"),
        python(s, "show(np.eye(3))"),
        s.preview("python", code="robo.release()"),
    ]
    for result in results:
        copied = copier(result)
        assert (type(copied), copied.data) == (type(result), result.data)
        assert pixels(copied.images) == pixels(copier(result.images)) == pixels(result.images)
    assert np.array_equal(copier(results[2]).hand_path, results[2].hand_path)
    assert np.array_equal(copier(s.images).depth("wrist"), s.images.depth("wrist"), equal_nan=True)

    result = s.run(planner=scripted(*LOOK.calls))
    assert copier(result) == result
    for source in (s, rp.load(s.output_dir)):
        branch = source.branches.current
        assert copier(source.trace).lines() == copier(branch).trace.lines() == s.trace.lines()
        assert pixels(copier(source.branches)["main"].images) == pixels(s.images)
        assert pixels(copier(branch).images) == pixels(s.images)
        assert pixels(copier(source.trace[0]).result.images) == pixels(results[0].images)


def test_a_deep_copy_has_its_own_data(s):
    result = s.robo.view_env_state()
    copy.deepcopy(result).data["hand_xyz"].clear()
    assert len(result.data["hand_xyz"]) == 3


def test_pickling_draws_nothing_and_another_process_draws_the_same(s, monkeypatch):
    for gripper in (1, -1, 1):
        s.robo.set_gripper(gripper, 2)
    with monkeypatch.context() as patch:
        patch.delattr(BareStubEnv, "_draw")
        data = pickle.dumps(s.trace)
    assert len(data) < 10_000
    Path("trace").write_bytes(data)
    code = """
import pickle, pathlib
trace = pickle.loads(pathlib.Path("trace").read_bytes())
pathlib.Path("image").write_bytes(trace[-1].result.images["wrist"].tobytes())"""
    assert run_process(sys.executable, "-c", code).stderr == ""
    assert Path("image").read_bytes() == s.images["wrist"].tobytes()


def test_stored_images_travel_without_their_run_directory():
    with registered(bare=BareStubRobot), stub_session("bare", image_size=64) as s:
        result = s.robo.set_gripper(1, 2)
        expected, depth = pixels(result.images), result.images.depth("front")
        data = pickle.dumps(result)
    shutil.rmtree(s.output_dir)
    images = pickled(pickle.loads(data)).images
    assert pixels(images) == expected
    assert np.array_equal(images.depth("front"), depth, equal_nan=True)


def test_code_in_the_sandbox_copies_its_results(s):
    code = """
import copy, pickle
r = robo.view_env_state()
copies = [copy.copy(r), copy.deepcopy(r), pickle.loads(pickle.dumps(r))]
[(c.images["wrist"] == r.images["wrist"]).all().item() and c.data == r.data for c in copies]"""
    assert python(s, code).data["value"] == "[True, True, True]"


@pytest.mark.parametrize("copier", COPIERS)
def test_an_error_keeps_its_type_message_and_fault(copier):
    raised = [
        rp.ToolError("No."),
        errors.ConfigError("No key.", "missing_api_key"),
        errors.QuotaError.from_status("The server", 401, "No."),
        errors.StorageError("Full."),
        SessionClosedError(),
    ]
    for error in raised:
        copied = copier(error)
        assert (type(copied), str(copied), vars(copied)) == (type(error), str(error), vars(error))


def test_robo_cannot_be_pickled_but_what_holds_it_can_be_copied(s):
    with pytest.raises(rp.UsageError, match=r"A Robo is bound to a running .* Send the results"):
        pickle.dumps(s.robo)
    assert copy.deepcopy({"robo": s.robo})["robo"].set_gripper(1, 1).data["steps"] == 1
    assert len(s.trace) == 1


@pytest.mark.parametrize("copier", COPIERS)
def test_a_live_object_says_what_to_send_in_its_place(s, copier):
    run = s.start(planner=scripted())
    run.wait(60)
    for thing, advice in [(s, "its output_dir"), (run, "the result"), (s.sim, "its arrays")]:
        with pytest.raises(rp.UsageError, match=f"A {type(thing).__name__} is bound .*{advice}"):
            copier(thing)
