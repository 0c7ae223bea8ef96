"""The options that name models: what is refused, what is inherited, and what a sweep keeps."""

import json
import sys
import threading
from pathlib import Path

import pytest

import rpent_nb as rp
from rpent_nb.cli import main
from rpent_nb.config.options import Options
from rpent_nb.session import option_inheritance
from rpent_nb.sweeps.spec import SweepSpec
from tests.helpers import STUB, STUB_FLAGS, read_json, scripted, write

SWEEP = {"suite": "libero_object", "tasks": 0, "model": "anthropic:a", "api_key": "sk-key"}


@pytest.mark.parametrize(
    ("given", "url"),
    [
        (" gpu-1:8114 ", "http://gpu-1:8114"),
        ("[::1]:80", "http://[::1]:80"),
        ("HTTPS://lab.example/sam/call/", "https://lab.example/sam"),
    ],
)
def test_an_endpoint_is_a_url_or_a_host_and_port(given, url):
    assert Options.build(am_endpoint=given).vla_endpoint == url


@pytest.mark.parametrize(
    ("given", "message"),
    [
        *((bad, "give host:port") for bad in (8114, "gpu", ":80", "a..b:80", "gpu:99999", "[::1")),
        ("ftp://me:secret@gpu", "give host:port"),
        ("me:a/secret@gpu:80", "give host:port"),
        ("http://me:12/secret@gpu", "percent-encoded"),
        ("http://gpu/a secret", "percent-encoded"),
        ("socket://gpu:80", "--transport http"),
    ],
)
def test_a_bad_endpoint_is_explained_and_not_quoted(given, message):
    with pytest.raises(rp.UsageError, match=f"sam3_endpoint: .*{message}") as error:
        Options.build(sam3_endpoint=given)
    assert "secret" not in str(error.value)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"perception": "sam2"}, r'needs torch\. Run: pip install "\.\[sam\]"'),
        ({"perception": "molmo"}, "needs --molmo-endpoint"),
        ({"vla": print, "vla_endpoint": "gpu:80"}, "not both"),
        ({"vla": "predict"}, "module:function"),
        ({"vla": "nowhere:predict"}, "Can't load the VLA .*No module named"),
        ({"vla": "json:lods"}, "No function 'lods'. Did you mean loads?"),
        ({"vla": "json:JSONDecoder"}, "must be a function"),
        ({"memory_dir": "nowhere", "memory_access": "read"}, "no such folder as nowhere"),
        ({"memory_dir": f"{__file__}/notes"}, r"preflight\.py is not a folder"),
    ],
)
def test_what_is_missing_shows_before_anything_starts(keywords, message, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(rp.UsageError, match=message):
        rp.Session(**STUB, **keywords)
    with pytest.raises(rp.UsageError, match=message):
        rp.sweep(**SWEEP, **keywords)
    assert not Path("runs").exists()


def test_a_missing_extra_stops_a_command_and_a_run(session, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "torch", None)
    assert main([*STUB_FLAGS, "--planner", "flash", "--perception", "sam2"]) == 2
    assert 'pip install ".[sam]"' in capsys.readouterr().err
    with pytest.raises(rp.UsageError, match="pip install"):
        session.run(planner=scripted(), perception="sam2")


def test_a_saved_run_chooses_no_service_and_no_function(session):
    theirs = {"perception": "sam3", "sam3_endpoint": "http://gpu:1", "vla": "theirs.py:predict"}
    result = read_json(session.output_dir / "result.json")
    write("theirs/result.json", json.dumps(result | {"options": result["options"] | theirs}))
    write("theirs/trace.jsonl", "")
    saved = rp.load("theirs").result
    with pytest.warns(UserWarning, match=r"It had vla='theirs\.py:predict', sam3_endpoint="):
        assert not option_inheritance.for_session(saved, {}).keys() & theirs.keys()
    again = option_inheritance.for_session(saved, {"sam3_endpoint": "mine:2", "vla": print})
    assert [again[name] for name in theirs] == ["sam3", "mine:2", print]
    assert "vla" not in option_inheritance.for_fork(again, {"vla_endpoint": "mine:3"})


def test_a_sweeps_service_may_move_but_not_come_or_go():
    old = SweepSpec.of(SWEEP | {"vla_endpoint": "me:pw-secret@gpu:1"})
    assert "secret" not in old.manifest.model_dump_json()
    assert "secret" not in repr(Options.build(**old.worker_configs["default"].keywords))
    new = SweepSpec.of(SWEEP | {"vla_endpoint": "gpu:2", "service_timeout_s": 5})
    assert new.directory == old.directory
    with pytest.warns(UserWarning, match="began with vla_endpoint 'http://gpu:1'"):
        old.manifest.take_in(new.manifest, old.directory)
    with pytest.raises(rp.UsageError, match=r"vla_endpoint was 'http://gpu:1', and is now None"):
        old.manifest.take_in(SweepSpec.of(SWEEP).manifest, old.directory)


def test_a_sweeps_function_goes_to_its_workers_and_is_part_of_its_configuration(tmp_path):
    def plan(vla):
        return SweepSpec.of(SWEEP | {"vla": vla})

    one = plan(lambda observation: [1] * 7)
    assert one.directory != plan(lambda observation: [0] * 7).directory
    write("lab/lab_policy.py", "def predict(observation): ...")
    config = write("lab/c.toml", '[a]\nvla = "lab_policy.py:predict"')
    worker_config = SweepSpec.of(SWEEP | {"config": config}).worker_configs["a"]
    assert worker_config.keywords["vla"] == f"{tmp_path}/lab/lab_policy.py:predict"
    with pytest.raises(rp.UsageError, match=r"The VLA .* can't be sent to a worker"):
        plan(threading.Lock().acquire)
