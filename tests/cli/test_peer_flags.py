"""RPent's and PyRUA-Lean's flags: those that do something here, and those that get a notice."""

import os
import socket
import urllib.error
import urllib.request
import warnings
from pathlib import Path
from types import SimpleNamespace

import pytest

import rpent_nb as rp
from rpent_nb.cli import flash, main
from rpent_nb.cli.parser import parse
from rpent_nb.cli.steering import _handle_line
from rpent_nb.config import debug_log, ignored_options
from rpent_nb.config.options import Options
from rpent_nb.planners.api.endpoint import Endpoint
from rpent_nb.robots.libero import Libero
from rpent_nb.robots.mujoco_sim.render import gl_backend
from rpent_nb.session.open_episode import apply_process_options
from rpent_nb.sweeps.spec import SweepSpec
from rpent_nb.testing import Reply, ScriptedServer, call, known_episode
from rpent_nb.widgets.dashboard import page_server
from tests.helpers import FINISH, KNOWN, STUB, STUB_FLAGS, all_bytes, run, server_flags


@pytest.fixture(autouse=True)
def _as_in_a_new_process(monkeypatch):
    monkeypatch.setattr(ignored_options, "_announced", set())
    yield
    debug_log.set_verbose(False, ())


def options_of(line):
    return Options.build(**parse(line.split())[1])


def test_flags_for_other_servers_get_a_line_for_each_reason_and_are_not_recorded(capfd):
    theirs = "--wam-root /w --cosmos-predict-future --sam3-cuda-device=1 --Dashboard_Language zh-cn"
    with ScriptedServer(known_episode()) as server:
        flags = ["--env", *STUB_FLAGS[1:], *theirs.split(), *server_flags(server), "--out", "run"]
        assert main(flags) == 0
    notices = [line.split(": ")[2] for line in capfd.readouterr().err.splitlines()]
    assert notices == [
        "Ignoring --wam-root, --cosmos-predict-future",
        "Ignoring --sam3-cuda-device",
        "Ignoring --dashboard-language",
    ]
    assert rp.load("run").result.environment_success
    assert b"zh-cn" not in all_bytes("run")


def test_a_checkpoint_variable_gets_a_notice_unless_the_line_names_a_model(monkeypatch):
    monkeypatch.setenv("PI05_CHECKPOINT_PATH", "pi05")
    monkeypatch.setenv("SAM3_CHECKPOINT_PATH", "sam3.pt")
    with pytest.warns(UserWarning, match="Ignoring") as caught:
        options_of("--am-cuda-device 0 --sam3-endpoint 127.0.0.1:1")
    assert [str(w.message).split(":")[0] for w in caught] == [
        "Ignoring --am-cuda-device, $PI05_CHECKPOINT_PATH"
    ]
    with warnings.catch_warnings(action="error"):
        options_of("--no-am --perception rgbd")
        options_of("tasks")


def test_pyrua_leans_checkout_and_python_get_a_notice():
    with pytest.warns(UserWarning, match="Ignoring --rpent-root, --python: no checkout"):
        assert parse(["play", "--rpent-root", "RPent", "--python", "venv/bin/python"])[1] == {}


def test_a_planner_that_only_rpent_has_is_refused_with_a_way_round(capsys):
    for command in (["check"], STUB_FLAGS):
        assert main([*command, "--planner", "Gemini-CLI"]) == 2
        assert "For Gemini's models, give --model google:NAME" in capsys.readouterr().err


def test_a_google_model_is_reached_by_googles_variables(monkeypatch):
    with ScriptedServer(known_episode(), profile="gemini") as server:
        monkeypatch.setenv("GEMINI_BASE_URL", server.url)
        monkeypatch.setenv("GEMINI_API_KEY", "the-second-choice")
        monkeypatch.setenv("GOOGLE_API_KEY", server.api_key)
        assert main([*STUB_FLAGS, "--model", "google:gemini-3.8-flash", "--out", "run"]) == 0
    assert rp.load("run").result.environment_success
    assert not server.rejections
    assert server.api_key.encode() not in all_bytes("run")

    monkeypatch.delenv("GOOGLE_API_KEY")
    for path in ("", "/v1beta/", "/v1beta/openai"):
        endpoint = Endpoint.from_options(options_of(f"--model google:x --base-url http://h{path}"))
        assert (endpoint.url, endpoint.key) == ("http://h/v1beta/openai", "the-second-choice")


def test_an_ignored_keyword_gets_one_notice():
    with (
        pytest.warns(UserWarning, match="Ignoring --am-backend") as caught,
        rp.Session(**STUB, am_backend="pi05", am_python=None) as s,
    ):
        s.reset(1)
    assert len(caught) == 1


def test_a_magic_takes_an_ignored_flag(shell, capsys):
    shell.run_line_magic("load_ext", "rpent_nb")
    with pytest.warns(UserWarning, match="Ignoring --tui"):
        shell.run_line_magic("rpent", "tasks --env stub --tui")
    assert "stub_basket" in capsys.readouterr().out


def test_a_sweep_is_the_same_one_with_flags_that_change_no_result():
    plain = {**STUB, "model": "anthropic:x", "api_key": "scripted-key"}
    with pytest.warns(UserWarning, match="Ignoring --vla-cuda-device") as caught:
        spec = SweepSpec.of(plain | {"vla_cuda_device": 1, "cuda_device": 1, "verbose": True})
    assert len(caught) == 1
    assert spec.directory == SweepSpec.of(plain).directory


def test_the_short_flags_let_a_person_type():
    assert options_of("-i").interactive
    with pytest.warns(UserWarning, match="--tui acts as -i"):
        assert options_of("-t").interactive
    heard = []
    planner_run = SimpleNamespace(say=heard.append, stop=lambda: heard.append("stopped"))
    _handle_line(planner_run, "/interrupt the other bowl")
    _handle_line(planner_run, "/q")
    assert heard == ["the other bowl", "stopped"]


@pytest.mark.parametrize(
    ("words", "split", "side"),
    [
        ("--task-name OpenDrawer --split pretrain --hi-res 768", "pretrain", 768),
        ("--suite Pretrain --task opendrawer --hi-res 0", "pretrain", 512),
        ("--task OpenDrawer", "target", 512),
    ],
)
def test_a_robocasa_task_in_either_peers_words(words, split, side, monkeypatch):
    monkeypatch.setenv("RPENT_ROBOCASA_ASSETS", "stand-in")
    options = options_of(f"--env robocasa {words}")
    assert (options.suite.lower(), options.task, options.split) == ("opendrawer", 0, split)
    assert (options.image_side, options.assets) == (side, "stand-in")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--env robocasa --suite test --task OpenDrawer", "Choose from: target, pretrain, all"),
        ("--env robocasa --suite all --split target --task OpenDrawer", "contradicts --split"),
        ("--env robotwin --task beat_block", "No robot 'robotwin'"),
        ("--env robotwin --task-config clean", "No robot 'robotwin'"),
        ("--cuda-device first", "cuda_device='first'"),
        ("--dashboard-host localhost:80", "without a port"),
        ("--libero-type max", "libero_type='max'"),
    ],
)
def test_bad_values(words, message):
    with pytest.raises(rp.UsageError, match=message):
        options_of(words)


def test_the_flags_of_rpents_plan_generator():
    words = "flash generate --audit a.json --recipe r.jsonl --destination m/flash --segments s"
    command, arguments = parse(words.split())
    assert command is flash.generate
    paths = {"audit": "a.json", "recipe": "r.jsonl", "destination": "m/flash", "segments": "s"}
    assert arguments == {name: Path(path) for name, path in paths.items()} | {"force": False}


def test_pyrua_leans_time_limit():
    assert options_of("--timeout-s 30").planner_timeout_s == 30


def test_a_switch_that_is_on_by_default_has_a_keyword_that_turns_it_off():
    assert not options_of("--no-auto-merge-memory").auto_merge_memory
    assert not Options.build(no_auto_merge_memory=True).auto_merge_memory
    assert Options.build(no_auto_merge_memory="false").auto_merge_memory


def test_no_am_leaves_out_the_vla(capsys):
    for flags, is_offered in (([], True), (["--no-am"], False)):
        assert main(["tools", "--am-endpoint", "127.0.0.1:1", *flags]) == 0
        assert ("### pi0_pick" in capsys.readouterr().out) == is_offered


def test_libero_type(monkeypatch):
    def check(**keywords):
        Libero().check_options(Options.build(**KNOWN, **keywords))

    with pytest.raises(rp.UsageError, match="--libero-type is plus, but LIBERO-Plus is not"):
        rp.Session(**KNOWN, libero_type="plus")
    with pytest.warns(UserWarning, match="is a suite of LIBERO-PRO"):
        check(libero_type="standard")
    monkeypatch.setenv("LIBERO_TYPE", "Plus")
    with pytest.raises(rp.UsageError, match="LIBERO_TYPE is plus"):
        check()
    check(libero_type="pro")  # The flag wins.


def test_verbose_logs_requests_replies_and_calls_without_the_key(capfd):
    key = "scripted-key-0123456789"
    with ScriptedServer([Reply(f"My key is {key}."), *known_episode()], key) as server:
        assert main([*STUB_FLAGS, *server_flags(server), "--verbose"]) == 0
    log = capfd.readouterr().err
    for expected in ('Options: {"robot": "stub"', "POST http://127", "My key is", "1 move_to({"):
        assert expected in log
    assert key not in log
    with rp.Session(**STUB) as s:
        s.robo.release()
    assert capfd.readouterr().err == ""


def test_the_gpu_that_renders(monkeypatch):
    monkeypatch.setattr(gl_backend, "select", SimpleNamespace(cache_info=lambda: chosen))
    monkeypatch.setattr(gl_backend, "choose_gpu", gl_backend.choose_gpu.__wrapped__)
    monkeypatch.setattr(os, "environ", {})
    chosen = SimpleNamespace(currsize=0)

    def choose(line):
        with warnings.catch_warnings(record=True, action="always") as caught:
            apply_process_options(Libero(), options_of(line))
        return os.environ.get("MUJOCO_EGL_DEVICE_ID"), "".join(str(w.message) for w in caught)

    assert "Not rendering on GPU 99" in choose("--cuda-device 99")[1]  # It asks the real EGL.
    monkeypatch.setattr(gl_backend, "_cuda_devices", lambda: {0: 2, 1: 0})
    assert choose("--env-cuda-device 0 --cuda-device 1") == ("2", "")
    chosen.currsize = 1
    assert choose("--cuda-device 0,1") == ("2", "")
    assert "has chosen its device already" in choose("--cuda-device 1")[1]


def test_the_dashboard_on_another_loopback_address_keeps_its_token(capsys):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with rp.Session(**STUB, dashboard=True, dashboard_host="127.0.0.2"):
        url = capsys.readouterr().err.split()[-1]
        assert url.startswith("http://127.0.0.2:")
        with opener.open(url) as page:
            assert page.status == 200
        with pytest.raises(urllib.error.HTTPError, match="403"):
            opener.open(url.partition("?")[0])


def test_a_dashboard_that_others_could_reach_draws_a_warning(monkeypatch):
    unbound = SimpleNamespace(getsockname=lambda: ("0.0.0.0", 8000))  # No test binds that address.
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: unbound)
    with pytest.warns(UserWarning, match="other machines can reach it"):
        listener = page_server._listen("0.0.0.0", 8000)
    assert page_server._address_of(listener) == "127.0.0.1:8000"


@pytest.mark.on_libero
def test_a_direct_action_takes_one_step(session):
    script = [call("execute_action", values=v) for v in ([0, 0, 1, 0, 0, 0, -1], [0] * 12)]
    result, _ = run(session, [*script, FINISH], enable_direct_action=True, no_images=True)
    assert result.steps == 1
    assert session.trace[1].result.error == "This robot's action has 7 numbers, not 12."
    with pytest.raises(rp.ToolError, match="needs enable_direct_action"):
        session.call("execute_action", values=[0] * 7)
