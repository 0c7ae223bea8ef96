"""What a user-defined tool may return: images, arrays, and a key named `error`."""

import collections
import dataclasses
import enum
import io
import json
import math

import numpy as np
import pandas as pd
import PIL.Image
import pytest
from matplotlib.figure import Figure

import rpent_nb as rp
from rpent_nb.testing import Reply, ScriptedServer, ToolCall
from rpent_nb.tools.result import ToolResult
from rpent_nb.widgets.html.render import to_html
from tests.helpers import FINISH, STUB, python, run

RED = np.full((8, 12, 3), (255, 0, 0), np.uint8)
CAMERAS = ["agentview", "wrist"]


def returning(session, make):
    """Add a tool named `give`, which returns `make(robo)`."""

    @session.tool(privileged=False)
    def give(robo):
        return make(robo)

    return session.robo.give


def same_images(one, other):
    return list(one) == list(other) and all(np.array_equal(one[key], other[key]) for key in one)


def plot():
    axes = Figure(figsize=(2, 1), dpi=50).subplots()
    axes.plot([0, 1])
    return axes


@dataclasses.dataclass
class Report:
    score: float
    masks: list


def before_and_after(robo):
    before = robo.view_env_state().images
    return {"before": before, "after": robo.set_gripper(1, 2).images}


# What is returned, then the result's data, and each image's height and width.
RETURNED = {
    "pil": (lambda _: PIL.Image.new("P", (3, 2)), {"image": "shown1"}, {"shown1": (2, 3)}),
    "array": (lambda _: RED, {"image": "shown1"}, {"shown1": (8, 12)}),
    "grey": (lambda _: np.eye(64, dtype=np.uint8), {"image": "shown1"}, {"shown1": (64, 64)}),
    "figure": (lambda _: plot().figure, {"image": "shown1"}, {"shown1": (50, 100)}),
    "axes": (lambda _: plot(), {"image": "shown1"}, {"shown1": (50, 100)}),
    "large": (lambda _: PIL.Image.new("L", (4000, 10)), {"image": "shown1"}, {"shown1": (5, 2000)}),
    "list": (
        lambda _: [RED, 1, RED],
        {"result": [{"image": "shown1"}, 1, {"image": "shown2"}]},
        {"shown1": (8, 12), "shown2": (8, 12)},
    ),
    "dataclass": (
        lambda _: Report(0.5, [RED, RED]),
        {"score": 0.5, "masks": [{"image": "masks"}, {"image": "masks_2"}]},
        {"masks": (8, 12), "masks_2": (8, 12)},
    ),
    "odd keys": (
        lambda _: {"../a b": RED, "error": RED},
        {"../a b": {"image": "a_b"}, "error": {"image": "error"}},
        {"a_b": (8, 12), "error": (8, 12)},
    ),
    "own result": (
        lambda _: ToolResult({"n": 1}, {"depth": np.eye(2), "wrist": RED}),
        {"n": 1},
        {"depth": (2, 2), "wrist": (8, 12)},
    ),
    "cameras": (
        lambda robo: robo.view_env_state().images,
        {"images": [{"image": "agentview"}, {"image": "wrist"}]},
        dict.fromkeys(CAMERAS, (64, 64)),
    ),
    "after a move": (
        lambda robo: {"wrist": RED, "steps": robo.set_gripper(1, 2).data["steps"]},
        {"wrist": {"image": "wrist_1"}, "steps": 2, "success": False},
        {**dict.fromkeys(CAMERAS, (64, 64)), "wrist_1": (8, 12)},
    ),
    "before and after": (
        before_and_after,
        {
            "before": {"images": [{"image": "before_agentview"}, {"image": "before_wrist"}]},
            "after": {"images": [{"image": "agentview"}, {"image": "wrist"}]},
            "success": False,
        },
        dict.fromkeys([*CAMERAS, "before_agentview", "before_wrist"], (64, 64)),
    ),
}


@pytest.fixture
def s():
    with rp.Session(**STUB, image_size=64) as session:
        yield session


@pytest.mark.parametrize("case", RETURNED)
def test_returned_images_are_previewed_shown_and_saved(s, case):
    make, data, sizes = RETURNED[case]
    give = returning(s, make)
    preview, result = s.preview("give"), give()
    assert result.data == preview.data == data
    assert {name: image.shape[:2] for name, image in result.images.items()} == sizes
    assert same_images(preview.images, result.images)
    saved = rp.load(s.output_dir).trace
    assert same_images(saved[0].result.images, result.images)
    assert to_html(saved).count("<img") == len(sizes)


def test_transparency_is_white_and_deep_grey_is_scaled(s):
    ramp = PIL.Image.fromarray(np.array([[1000, 3000]], np.uint16))
    images = returning(s, lambda _: {"clear": PIL.Image.new("RGBA", (1, 1)), "ramp": ramp})().images
    assert (images["clear"].tolist(), images["ramp"][0, :, 0].tolist()) == ([[[255] * 3]], [0, 255])


def test_the_model_is_sent_them_unless_it_takes_no_images(s):
    returning(s, lambda _: {"mask": RED})
    script = [Reply(calls=[ToolCall("give")]), FINISH]
    _, requests = run(s, script, "chat")
    assert (len(requests[1].images), requests[1].user_texts[-1]) == (3, "mask:")
    sent = np.asarray(PIL.Image.open(io.BytesIO(requests[1].images[-1])), int)
    assert np.abs(sent - RED).max() < 5
    s.reset()
    _, requests = run(s, script, "chat", no_images=True)
    assert json.loads(requests[1].tool_results[0]) == {"mask": {"image": "left out"}}
    assert (requests[1].images, list(s.output_dir.rglob("*.png"))) == ([], [])


@pytest.mark.parametrize("image_size", [64, 96])
def test_a_fork_sends_them_again(s, image_size):
    returning(s, lambda robo: {"mask": RED, "steps": robo.set_gripper(1, 1).data["steps"]})
    with ScriptedServer([Reply(calls=[ToolCall("give")]), FINISH, FINISH]) as server:
        first = s.start(**server.options("chat"))
        first.wait(60)
        first.fork(at=1, image_size=image_size).wait(60)
    _, original, forked = server.requests
    assert (len(forked.images), forked.images[-1]) == (5, original.images[-1])


def test_code_and_other_tools_get_them(s):
    returning(s, lambda _: {"mask": RED})

    @s.tool
    def outer(robo):
        return robo.give()

    assert np.array_equal(s.robo.outer().images["mask"], RED)
    result = python(s, "r = robo.give()\nr.images['mask'].shape")
    assert (result.data["value"], list(result.images)) == ("(8, 12, 3)", ["mask"])
    assert list(python(s, "show(robo.give().images['mask'])").images) == ["shown1"]
    assert "No camera 'mask'" in python(s, "r.images.depth('mask')").error


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ([RED] * 9, "give returned over 8 images"),
        (np.zeros((512, 512)), "over 100,000 characters.*only if it is uint8"),
        (range(10**12), "over 100,000 characters"),
        (ToolResult({}, {"mask": "mask.png"}), "An image is an HxW or HxWx3 array.*not 'mask.png'"),
        (ToolResult({}, [RED]), "images as a dict"),
        (PIL.Image.new("RGB", (0, 0)), "at least one pixel"),
        ({"error": "No grasp.", "tries": 3}, "^No grasp.$"),
        ({"error": OSError("No camera.")}, "^No camera.$"),
        ({"error": ["Too far."]}, "Too far"),
        ({"error": {"code": 3, "why": "Too far."}}, "Too far"),
        ({"error": True}, "True"),
    ],
    ids=[
        "many",
        "floats",
        "endless",
        "path",
        "unnamed",
        "empty",
        "message",
        "exception",
        "list",
        "dict",
        "true",
    ],
)
def test_what_cannot_be_returned_fails_the_call(s, value, message):
    with pytest.raises(rp.ToolError, match=message):
        returning(s, lambda _: value)()
    assert s.trace[0].result.error


def test_arrays_and_tables_that_are_no_images_stay_numbers(s):
    value = {
        "colours": np.ones((1, 2, 3), np.uint8),
        "grid": np.eye(2, dtype=np.uint8),
        "series": pd.Series([1.5, 2]),
        "labelled": pd.Series({"x": 1}),
        "table": pd.DataFrame({"name": ["milk"], "z": [0.5]}),
        "range": range(2),
        "scalar": np.array(np.float32(0.5)),
    }
    result = returning(s, lambda _: value)()
    assert not result.images
    assert result.data == {
        "colours": [[[1, 1, 1], [1, 1, 1]]],
        "grid": [[1, 0], [0, 1]],
        "series": [1.5, 2],
        "labelled": {"x": 1},
        "table": {"name": ["milk"], "z": [0.5]},
        "range": [0, 1],
        "scalar": 0.5,
    }


def test_a_flag_or_a_string_like_comes_back_as_text(s):
    value = {"flag": enum.Flag("Side", "LEFT RIGHT").LEFT, "text": collections.UserString("ab")}
    assert returning(s, lambda _: value)().data == {"flag": "Side.LEFT", "text": "ab"}


def test_an_error_that_is_no_message_is_data_everywhere(s):
    errors = [0.003, 0.0, [0.1, 0.2], False, {"x": 1}, math.nan]
    expected = [{"error": error} for error in [*errors[:-1], "nan"]]

    @s.tool
    def residual(n: int):
        return {"error": errors[n]}

    calls = [ToolCall("residual", {"n": n}) for n in range(len(errors))]
    _, requests = run(s, [Reply(calls=calls), FINISH], "chat", no_images=True)
    assert [json.loads(text) for text in requests[1].tool_results] == expected
    saved = rp.load(s.output_dir)
    assert [call.result.data for call in saved.trace[:-1]] == expected
    assert saved.trace.to_dataframe()["error"].isna().all()
    assert not any(message.failed for message in saved.transcript)
    assert 'class="rpent-error"' not in to_html(saved.trace)
    code = "r = robo.residual(0)\nr.error, r.data"
    assert python(s, code).data["value"] == "(None, {'error': 0.003})"


@pytest.mark.parametrize("nothing", [None, ""])
def test_an_empty_error_is_left_out(s, nothing):
    assert returning(s, lambda _: {"error": nothing, "ok": True})().data == {"ok": True}
