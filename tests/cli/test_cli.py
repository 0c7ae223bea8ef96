import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import rpent_nb as rp
from rpent_nb._util.sanitize import printable
from rpent_nb.cli import main
from rpent_nb.testing import Reply, ScriptedServer, known_episode
from tests.helpers import (
    KNOWN_FLAGS,
    RPENT,
    STUB_FLAGS,
    all_bytes,
    run_process,
    server_flags,
    wait_until,
)

FLASH = ["--planner", "flash"]


@pytest.mark.slow
def test_the_demo():
    done = run_process(RPENT, *FLASH, *KNOWN_FLAGS)
    assert (done.returncode, done.stderr) == (0, "")
    assert "Solved, finish(success)." in done.stdout
    assert "locate(looks={'salad_dressing_1': '...', 'basket_1': '...'}" in done.stdout
    (folder,) = Path("runs").iterdir()
    assert f"Saved in {folder}" in done.stdout
    assert run_process(RPENT, "verify", folder).returncode == 0


@pytest.mark.parametrize(
    ("planner", "model", "provider"),
    [
        ("api", "anthropic:x", "ANTHROPIC"),
        ("api", "openai:x", "OPENAI"),
        ("api", "openai-chat:x", "OPENAI"),
        pytest.param("claude_code", "sonnet", "ANTHROPIC", marks=pytest.mark.slow),
        pytest.param("codex", "gpt-5.5", "CODEX", marks=pytest.mark.slow),
    ],
)
def test_each_online_planner_solves_the_task(planner, model, provider, monkeypatch, capfd):
    with ScriptedServer(known_episode()) as server:
        monkeypatch.setenv(f"{provider}_BASE_URL", server.url)
        monkeypatch.setenv(f"{provider}_API_KEY", server.api_key)
        flags = ["--planner", planner, "--model", model, "--output-dir", "run"]
        status = main([*flags, *STUB_FLAGS])
    assert (status, capfd.readouterr().err) == (0, "")
    assert rp.load("run").result.environment_success
    assert [len(request.images) for request in server.requests] == list(range(2, 18, 2))
    assert server.api_key.encode() not in all_bytes("run")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--suite", "libero_objet"], "Did you mean libero_object? Choose from: libero_10,"),
        (["--suite", "libero_goal", "--task", "12"], "No task 12 in libero_goal: tasks are 0-9."),
        (["--suite", "libero_goal", "--task", "two"], "task='two'"),
        (["--task", "1"], "No suite was given. Choose from:"),
        ([*KNOWN_FLAGS, "--robot", "ur5"], "No robot 'ur5'. Choose from: libero, robocasa, "),
        (KNOWN_FLAGS, "needs --model"),
        ([*KNOWN_FLAGS, "--model", "gpt-5.5"], "anthropic:NAME, openai:NAME, openai-chat:NAME"),
        ([*KNOWN_FLAGS, "--model", "openai:x"], "set OPENAI_API_KEY"),
        ([*KNOWN_FLAGS, "--model", "openai:x", "--api-key-env", "UNSET"], "set UNSET"),
        ([*KNOWN_FLAGS, "--model", "openai:x", "--api-key-env", "sk-secret"], "name of a variable"),
        ([*KNOWN_FLAGS, "--model", "openai:x", "--base-url", "host:80"], "http(s)://host"),
        ([*KNOWN_FLAGS, "--apikey", "sk-secret"], "No flag '--apikey'. Did you mean --api-key?"),
        ([*KNOWN_FLAGS, "--cerebrum", "flash", "--no-images"], "Leave out --no-images"),
        (["--suite", "libero_90", *FLASH], "There are plans in: door, libero_10,"),
        ([*KNOWN_FLAGS, *FLASH, "--output-dir", "file/run"], "Can't write to 'file/run'"),
        ([*KNOWN_FLAGS, *FLASH, "--output-dir", "file"], "Can't write to 'file'"),
        ([*KNOWN_FLAGS, *FLASH, "--output-dir", "taken"], "taken already holds a run"),
        (["fly"], "No command 'fly'. Choose from: run, play, lab, mcp,"),
        (["verify"], "required: directory"),
        (["verify", "nowhere"], "not a run directory"),
    ],
)
def test_bad_usage_is_one_line_before_the_scene_loads(arguments, message, capsys, monkeypatch):
    monkeypatch.delattr("rpent_nb.robots.arm_robot.ArmRobot.load")
    Path("file").touch()
    Path("taken").mkdir()
    Path("taken/result.json").write_text("kept")
    assert main(arguments) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert "sk-secret" not in line
    assert sorted(map(str, Path().rglob("*"))) == ["file", "taken", "taken/result.json"]
    assert Path("taken/result.json").read_text() == "kept"


def test_a_provider_error_exits_1_and_leaves_a_run(capsys):
    with ScriptedServer([*known_episode()[:2], Reply("No such model.", status=404)]) as server:
        status = main([*STUB_FLAGS, *server_flags(server), "--output-dir", "run", "--plan", "p"])
    warning, error = capsys.readouterr().err.splitlines()
    assert warning == "rpent: warning: The api planner ignores --plan."
    assert "HTTP 404" in error
    saved = rp.load("run")
    assert (status, saved.result.termination_reason, len(saved.trace)) == (1, "error", 2)


@pytest.mark.parametrize(
    ("kill", "status", "reason"), [(signal.SIGINT, 130, "stopped"), (signal.SIGKILL, -9, None)]
)
@pytest.mark.parametrize(
    ("episode", "calls"),
    [
        # The stub loads too quickly for a signal to arrive meanwhile.
        pytest.param(KNOWN_FLAGS, 0, id="while loading", marks=pytest.mark.slow),
        pytest.param(STUB_FLAGS, 3, id="in mid-run"),
    ],
)
def test_a_signal_leaves_a_run_that_opens(kill, status, reason, episode, calls):
    with ScriptedServer([*known_episode()[:3], Reply(delay_s=120)]) as server:
        arguments = [RPENT, *episode, *server_flags(server), "--output-dir", "run"]
        with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
            wait_until(
                lambda: len(server.requests) == 4 if calls else Path("run/result.json").exists()
            )
            process.send_signal(kill)
            _, errors = process.communicate(timeout=60)
    assert process.returncode == status
    assert b"Traceback" not in errors
    saved = rp.load("run")
    assert (saved.result.termination_reason, len(saved.trace)) == (reason, calls)
    if calls:
        assert len(saved.actions) == 10 + saved.trace[-1].steps
        assert [message.role for message in saved.transcript].count("tool") == 3


def test_tasks_and_tools(capsys):
    assert main(["tasks"]) == 0
    assert "libero_object_swap" in capsys.readouterr().out
    for arguments in (["libero_goal"], ["--suite", "libero_goal"]):
        assert main(["tasks", *arguments]) == 0
        assert " 7  turn on the stove" in capsys.readouterr().out
    assert main(["tools", "--json"]) == 0
    names = [schema["name"] for schema in json.loads(capsys.readouterr().out)]
    assert {"move_to", "back_project", "segment", "read_text_file", "finish"} <= set(names)
    assert main(["tools", "--perception", "sim"]) == 0
    assert "Find one object, by name" in capsys.readouterr().out


def test_help_lists_the_commands_and_the_flags():
    done = run_process(sys.executable, "-m", "rpent_nb", "--help")
    assert done.returncode == 0
    assert "verify" in done.stdout
    assert "--cerebrum-timeout-s" in done.stdout


def test_a_models_message_cannot_drive_the_terminal():
    assert printable("a\x1b[2Jb\nc\x07") == "a?[2Jb c?"


def test_text_that_the_locale_lacks_is_escaped():
    done = run_process(
        RPENT, "prompts", *STUB_FLAGS, "--user-prompt", "Zo\u00eb", PYTHONIOENCODING="ascii"
    )
    assert done.stdout.endswith("Zo\\xeb\n")
