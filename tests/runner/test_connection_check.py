import json
from pathlib import Path

import pytest

import rpent_nb as rp
from rpent_nb.cli import main
from rpent_nb.testing import Reply, ScriptedServer
from tests.helpers import BACKENDS, RPENT, refusing_url, run_process, sdk_processes
from tests.sdk_marks import sdks_slow

KEYS = [
    "ok",
    "status",
    "planner",
    "model",
    "credential_env",
    "credential_present",
    "base_url",
    "base_url_env",
]
every_planner = pytest.mark.parametrize("name", sdks_slow(["anthropic", "claude_code", "codex"]))


def check(script, name, **options):
    with ScriptedServer(script) as server:
        found = rp.check_llm(**server.options(*BACKENDS[name]) | options)
    assert server.api_key not in found.model_dump_json()
    assert not sdk_processes()
    return found, server.requests


@pytest.mark.parametrize("name", sdks_slow(BACKENDS))
@pytest.mark.parametrize("cut_off", [False, True])
def test_a_pass_takes_one_small_request(name, cut_off):
    found, requests = check([Reply("OK", cut_off=cut_off), Reply(delay_s=60)], name)
    assert (bool(found), found.status, found.reply) == (True, "ok", "OK")
    assert "authentication and reachability only" in found.detail
    assert (requests[0].tools, requests[0].images) == ({}, [])
    assert cut_off or len(requests) == 1
    assert len(json.dumps(requests[0].messages) + requests[0].system) < 800


@every_planner
@pytest.mark.parametrize(
    ("status", "fault"),
    [(401, "auth_failed"), (403, "auth_failed"), (400, "provider_error"), (500, "provider_error")],
)
def test_a_refusal_is_classed(name, status, fault):
    found, _ = check(lambda _: Reply("No.", status=status), name)
    assert (bool(found), found.status, found.reply) == (False, fault, None)
    assert "Check " in found.detail


@every_planner
def test_a_refused_connection_is_reported_before_an_sdk_is_loaded(name):
    with refusing_url() as url:
        found, _ = check([], name, base_url=url)
    assert (found.status, found.latency_s) == ("network_error", None)
    assert f"{url} failed: Connection refused" in found.detail


@every_planner
def test_a_server_that_never_answers(name):
    found, _ = check([Reply(delay_s=60)], name, timeout_s=1)
    assert found.status == "network_error"
    assert "no answer in 1 s" in found.detail


@every_planner
def test_a_missing_key(name):
    found, requests = check([], name, api_key=None)
    assert (found.status, found.credential_present, requests) == ("missing_api_key", False, [])
    assert found.credential_env in found.detail


@pytest.mark.parametrize("name", sdks_slow(["claude_code", "codex"]))
def test_a_killed_sdk(name):
    def script(_):
        sdk_processes()[0].kill()
        return Reply(delay_s=60)

    assert check(script, name)[0].status == "sdk_error"


@pytest.mark.parametrize(
    ("options", "fault", "words"),
    [
        ({}, "missing_config", "needs --model"),
        ({"model": "openai:x", "base_url": "host:80"}, "missing_config", "http(s)://host"),
        ({"model": "cohere:command"}, "unsupported_provider", "openai-chat:NAME"),
        ({"planner": "codex", "model": "openai:gpt-5.5"}, "unsupported_provider", "'gpt-5.5'"),
        ({"planner": "claude_code", "model": "anthropic:opus"}, "unsupported_provider", "'opus'"),
        ({"planner": "claude_code", "api_key_env": "UNSET"}, "missing_api_key", "set UNSET"),
        ({"planner": "codex"}, "missing_api_key", "codex login"),
    ],
)
def test_faults_that_need_no_request(options, fault, words):
    found = rp.check_llm(**options)
    assert (found.status, found.latency_s) == (fault, None)
    assert words in found.detail


@pytest.mark.slow
def test_the_command(capsys):
    command = Path(RPENT).with_name("rpent-check-llm")
    with ScriptedServer([Reply("OK\x1b[2J")] * 2) as server:
        variables = {"CODEX_BASE_URL": server.url, "CODEX_API_KEY": server.api_key}
        done = run_process(command, "--planner", "codex", "--json", CODEX_MODEL="m", **variables)
        flags = ["--model", "openai:x", "--base-url", server.url, "--api-key", server.api_key]
        assert main(["check", *flags]) == 0
    assert (done.returncode, done.stderr) == (0, "")
    found = json.loads(done.stdout)
    assert list(found) == [*KEYS, "detail", "reply", "latency_s"]
    expected = [True, "ok", "codex", "m", "CODEX_API_KEY", True, server.url, "CODEX_BASE_URL"]
    assert [found[key] for key in KEYS] == expected
    assert "OK?[2J" in capsys.readouterr().out


def test_exit_statuses(capsys):
    assert main(["check", "--model", "openai:x"]) == 1
    assert "missing_api_key" in capsys.readouterr().out
    for words in (["--planner", "flash"], ["--planner", "codx"], ["--timeout-s", "nan"]):
        assert main(["check", *words]) == 2
    assert "no check. Choose from: api, chat, claude_code, codex, vla." in capsys.readouterr().err
