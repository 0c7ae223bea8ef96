"""The SAM 3 and Molmo clients, against loopback servers."""

import base64
import dataclasses
import json
import math
import sys
import time

import numpy as np
import pytest

import rpent_nb as rp
from rpent_nb.config.options import Options
from rpent_nb.robots.perception.rgbd import RgbdSegmenter
from rpent_nb.robots.perception.rpc_client import MAX_REPLY_BYTES
from rpent_nb.robots.perception.segmenter_factory import segmenter_for
from rpent_nb.robots.tools.camera import CameraTools
from tests.helpers import refusing_url, run_process, tool_context
from tests.services import Raw, from_png, serving, to_png

SIDE = 128
BOTTLE = (-0.2, -0.08, 0.073)
MASK = np.zeros((SIDE, SIDE), bool)
MASK[10:20, 40:90] = True
FOUND = {"found": True, "score": 0.8, "box": [40, 10, 90, 20], "mask_png_base64": to_png(MASK)}


@pytest.fixture(scope="module")
def view(_floor):
    _floor.reset(seed=0)
    tools = CameraTools(tool_context(_floor))
    return _floor._sim_thread.executor.call(lambda: tools.view_past_robot(-1, "agentview", SIDE))


def bottle_pixel(view):
    distances = np.linalg.norm(view.points - BOTTLE, axis=2)
    return [int(n) for n in np.unravel_index(np.nanargmin(distances), distances.shape)]


def segmenter(**keywords):
    return segmenter_for(Options.build(**keywords))


@pytest.mark.parametrize("method", ["sam3.segment", "segment"])
def test_sam3_by_words_and_by_point(view, method):
    with serving({method: lambda **_: FOUND}) as server:
        sam3 = segmenter(sam3_endpoint=server.address)
        masks = sam3.named(view, "the bottle", 0.3), sam3.at(view, 12, 50, 0.2)
        assert sam3.at(view, 12, 50, 0.9) is None
    assert all((mask.pixels == MASK).all() and mask.score == 0.8 for mask in masks)
    words, point, _ = (one.kwargs for one in server.requests if one.method == method)
    assert (from_png(words.pop("image_base64")) == view.colour).all()
    assert words == {"text_prompt": "the bottle", "min_score": 0.3}
    assert (point["point"], server.requests[0].path) == ([12, 50], "/call")


@pytest.mark.parametrize("method", ["molmo.ground", "ground"])
def test_molmos_point_is_grown_from_depth(view, method):
    row, col = bottle_pixel(view)
    answer = {"point_xy": [col + 0.5, row + 0.5], "image_size": [SIDE, SIDE]}
    with serving({method: lambda image_base64, query: answer}) as server:
        mask = segmenter(molmo_endpoint=server.address).named(view, "the bottle", 0.2)
    assert (mask.pixels == RgbdSegmenter().at(view, row, col, 0.2).pixels).all()
    assert math.dist(view.points[mask.pixels].mean(0), BOTTLE) < 0.04


@pytest.mark.on_libero
def test_the_segment_tool_asks_the_service(session, view):
    row, col = bottle_pixel(view)
    with serving({"molmo.ground": lambda **_: {"point_xy": [col, row]}}) as server:
        toolkit = session._dispatcher(molmo_endpoint=server.address, image_size=SIDE)
        found = toolkit.dispatch("segment", prompt="the bottle").data
    assert math.dist(found["top_center"][:2], BOTTLE[:2]) < 0.02
    with pytest.raises(rp.ToolError, match=r"Molmo service .* can't be reached"):
        toolkit.dispatch("segment", prompt="the bottle")


def test_what_is_not_there_is_none(view):
    methods = {"sam3.segment": lambda **_: {"found": False}, "molmo.ground": lambda **_: {}}
    with serving(methods) as server:
        for option in ("sam3_endpoint", "molmo_endpoint"):
            assert segmenter(**{option: server.address}).named(view, "a cat", 0.2) is None


@pytest.mark.parametrize(
    ("perception", "asked"),
    [
        ("rgbd", ["sam3.segment"]),
        ("sam2", ["sam3.segment"]),
        ("molmo", ["molmo.ground", "sam3.segment"]),
    ],
)
def test_who_answers_words_when_both_are_given(view, perception, asked):
    methods = {
        "sam3.segment": lambda **_: FOUND,
        "molmo.ground": lambda **_: {"point_xy": [SIDE, 0]},
    }
    with serving(methods) as server:
        both = dict.fromkeys(["sam3_endpoint", "molmo_endpoint"], server.address)
        assert segmenter(perception=perception, **both).named(view, "the bottle", 0.2)
    assert [request.method for request in server.requests] == asked


@pytest.mark.parametrize("perception", ["rgbd", "sam2"])
def test_words_need_a_service(view, perception):
    with pytest.raises(rp.ToolError, match="--sam3-endpoint or --molmo-endpoint"):
        segmenter(perception=perception).named(view, "the bottle", 0.2)


def array(**fields):
    result = {"__ndarray__": "AAAA", "dtype": "uint8", "shape": [3], **fields}
    return Raw(json.dumps({"ok": True, "result": result}).encode())


@pytest.mark.parametrize(
    ("model", "answer", "message"),
    [
        ("sam3", FOUND | {"score": math.nan}, "score: input should be a finite number"),
        ("sam3", FOUND | {"mask_png_base64": to_png(MASK[:64])}, r"\(64, 128\), not \(128, 128\)"),
        ("sam3", FOUND | {"mask_png_base64": "AAAA"}, "no PNG"),
        ("sam3", FOUND | {"mask_png_base64": to_png(MASK)[:80]}, "no PNG"),
        ("sam3", {"found": True}, "lacks a score or a mask"),
        ("sam3", None, "malformed result"),
        ("molmo", {"point_xy": [3, math.nan]}, "finite number"),
        ("molmo", {"point_xy": [1, 2, 3]}, "at most 2 items"),
        ("molmo", {"point_xy": [-1, 5]}, "pointed outside the image"),
        ("molmo", {"point_xy": [1, 1], "image_size": [9, 9]}, "another image size"),
        ("molmo", Raw(b"<html>"), "malformed reply: JSONDecodeError"),
        ("molmo", Raw(b"[" * 100_000), "malformed reply: RecursionError"),
        ("molmo", Raw(b"{}"), "no field ok"),
        ("molmo", array(shape=[2, 2]), "malformed reply: .*reshape"),
        ("molmo", array(dtype="object"), "not numbers"),
        ("molmo", Raw(b"Busy\x1b[2J", 503), r"HTTP 503 to POST /call: Busy\?"),
        ("molmo", Raw(b"", 302, {"Location": "/elsewhere"}), "HTTP 302"),
        ("molmo", Raw(b'{"ok": false, "error": "Out of memory"}', 500), "failed: Out of memory"),
        ("molmo", Raw(b" " * (MAX_REPLY_BYTES + 1)), "sent too much"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_answer_names_its_cause(view, model, answer, message):
    with (
        serving(dict.fromkeys(["sam3.segment", "molmo.ground"], lambda **_: answer)) as server,
        pytest.raises(rp.ToolError, match=f"service at http://{server.address} .*{message}"),
    ):
        segmenter(**{f"{model}_endpoint": server.address}).named(view, "the bottle", 0.2)
    assert len(server.requests) == 1


def test_a_service_that_is_down_slow_or_another_one(view):
    with refusing_url() as url, pytest.raises(rp.ToolError, match=r"can't be reached: .*refused"):
        segmenter(sam3_endpoint=url).at(view, 1, 1, 0.2)
    with serving({"sam3.segment": lambda **_: server.closing.wait()}) as server:
        with pytest.raises(rp.ToolError, match=r"no answer in 0\.1 s"):
            segmenter(sam3_endpoint=server.address, service_timeout_s=0.1).at(view, 1, 1, 0.2)
        options, began = Options.build(sam3_endpoint=server.address), time.monotonic()
        with pytest.raises(rp.ToolError, match="interrupted"):
            segmenter_for(options, lambda: time.monotonic() > began + 0.1).at(view, 1, 1, 0.2)
        with pytest.raises(rp.ToolError, match=r"unknown RPC method: 'molmo\.ground'; then"):
            segmenter(molmo_endpoint=server.address).named(view, "the bottle", 0.2)


def test_credentials_are_sent_and_never_quoted(view):
    def refuse(**_):
        request = server.requests[-1]
        raise ValueError(
            f"No entry for pw/secret, {request.path}, {request.headers['Authorization']}"
        )

    with serving({"sam3.segment": refuse}) as server:
        sam3 = segmenter(sam3_endpoint=f"me:pw%2Fsecret@{server.address}/sam/?key=q-secret")
        with pytest.raises(rp.ToolError) as error:
            sam3.at(view, 1, 1, 0.2)
    (request,) = server.requests
    assert request.path == "/sam/call?key=q-secret"
    assert base64.b64decode(request.headers["Authorization"].split()[1]) == b"me:pw/secret"
    assert str(error.value).endswith("for [hidden], /sam/call?key=[hidden], Basic [hidden].")
    assert "secret" not in str(error.value)


def test_nothing_is_sent_without_images(view):
    with serving({}) as server, pytest.raises(rp.ToolError, match="--no-images"):
        segmenter(sam3_endpoint=server.address).at(dataclasses.replace(view, colour=None), 1, 1, 0)
    assert not server.requests


def test_importing_the_tools_loads_no_model_and_no_simulator():
    code = (
        "import sys, rpent_nb.robots.libero, rpent_nb.robots.perception.segmenter_factory\n"
        "print(*sys.modules)"
    )
    loaded = set(run_process(sys.executable, "-c", code).stdout.split())
    assert "rpent_nb.robots.tools.vla" in loaded
    assert not loaded & {"torch", "transformers", "mujoco", "numba", "openai"}
