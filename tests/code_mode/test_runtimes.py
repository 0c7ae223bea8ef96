"""What the three runtimes of `rpent play` must do alike, and how their own tools are confined."""

import json
import select
import shlex
import socket
import time
from pathlib import Path

import pytest

import rpent_nb as rp
from rpent_nb.robots.libero import package
from rpent_nb.session.code_mode_commands import for_play
from rpent_nb.testing import Reply, ScriptedServer, call
from tests.helpers import FINISH, all_bytes, cell, known_code, read_json, write
from tests.sdk_marks import sdks_slow

MODELS = {"openai": "scripted", "claude": "sonnet", "codex": "gpt-5.5"}
RESOURCES = {"list_mcp_resources", "list_mcp_resource_templates", "read_mcp_resource"}
OWN = {
    "openai": set(),
    "claude": {"Read", "Glob", "Grep"},
    "codex": {"exec_command", "write_stdin", *RESOURCES},
}
CANARY = "canary-5f1c9a"

every_runtime = pytest.mark.parametrize("runtime", sdks_slow(MODELS))


def play(session, runtime, script, **options):
    with ScriptedServer(script) as server:
        access = {"model": MODELS[runtime], "base_url": server.url, "api_key": server.api_key}
        keywords = {"runtime": runtime, "images": "none", **access, **options}
        return session.run(**for_play(keywords)), server.requests


@every_runtime
@pytest.mark.parametrize(("arm", "tool"), [("cells", "python"), ("program", "run_program")])
def test_the_known_episode_is_solved(session, runtime, arm, tool):
    script = [cell(known_code(0, 3), tool), cell(f"{known_code(3)}\nprint('done')", tool)]
    options = {"arm": arm, "images": "on-motion", "image_size": 64}
    system = session.prompts(**options).system
    result, requests = play(
        session, runtime, [*script, call("finish", status="success")], **options
    )
    assert (result.verdict, result.sandbox) == ("solved, finish(success)", "bubblewrap")
    assert (result.planner.turns, result.planner.tokens.output) == (3, 150)
    for request in requests:
        assert request.tools.keys() == {tool, "finish", *OWN[runtime]}
        assert request.tools[tool]["required"] == ["code"]
        assert system in request.system
    assert [len(request.images) for request in requests] == [2, 4, 6]
    assert "done\n[4 robo calls" in requests[-1].tool_results[-1]
    assert ("xhigh" in json.dumps(requests[0].body)) == (runtime != "openai")
    assert (session.output_dir / "episode.ipynb").is_file()


@pytest.mark.parametrize("backend", sdks_slow(["chat", "claude_code", "codex", "openai-chat"]))
def test_a_429_is_waited_out(session, backend):
    limit, times = Reply(status=429), []
    script = iter([limit, cell("1"), limit, limit, FINISH])
    with ScriptedServer(lambda _: times.append(time.monotonic()) or next(script)) as server:
        result = session.run(**server.options(backend), arm="cells", images="none", max_retries=0)
    assert (result.termination_reason, result.planner_error) == ("finish", None)
    assert result.planner.turns == 2
    assert times[4] - times[3] >= 1  # The second wait in a row is twice the first.


@pytest.mark.parametrize("backend", sdks_slow(["anthropic", "chat", "claude_code"]))
def test_an_sdks_own_retries_do_not_turn_a_rate_limit_into_a_timeout(session, backend):
    times, script = [], iter([Reply(status=429, headers={"Retry-After": "2"}), FINISH])

    def answer(_):
        times.append((time.monotonic(), session.latest_run._run_state.clock.elapsed_s))
        return next(script)

    with ScriptedServer(answer) as server:
        result = session.run(**server.options(backend), no_images=True, rate_limit_wait_s=60)
    waited, counted = (after - before for before, after in zip(*times, strict=True))
    assert result.termination_reason == "finish"
    assert waited - counted > 1.5


@every_runtime
def test_two_replies_without_a_call_are_tolerated_and_a_third_is_not(session, runtime):
    result, requests = play(session, runtime, [Reply("Hm."), cell("1"), *[Reply("Hm.")] * 9])
    assert (result.termination_reason, result.finish_status) == ("no_tool_call", "stuck")
    assert len(requests) == 5
    assert "made no tool call" in requests[-1].user_texts[-1]


@every_runtime
def test_one_reply_gives_a_policy_and_no_tool_is_offered(session, runtime):
    script = [Reply("Like so:\n```python\ndef run(robo):\n    pass\n```\nDone.")]
    result, (request,) = play(session, runtime, script, policy_mode="generate")
    assert request.tools.keys() <= RESOURCES
    assert (session.output_dir / "policy.py").read_text() == "def run(robo):\n    pass\n"
    assert (result.termination_reason, result.steps, result.sandbox) == ("finish", 0, None)


def private_files(session, home):
    task_file = next(Path(package.environments().__file__).parents[2].rglob("*.bddl"))
    ours = [write("notes.txt", CANARY).absolute(), write(home / ".netrc", CANARY)]
    return [*ours, task_file, session.output_dir / "trace.jsonl", session.output_dir / "states.bin"]


@pytest.mark.parametrize("model", ["gpt-5.5", "local-7b"])
@pytest.mark.slow
def test_codex_keeps_its_shell_in_the_workspace(session, home, monkeypatch, model):
    monkeypatch.setenv("MY_CANARY", CANARY)
    paths = shlex.join(map(str, private_files(session, home)))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        commands = [
            "cat mine.txt; echo ours > theirs.txt; env",
            f"for p in {paths}; do test -r $p && echo READ || echo refused; done",
            f"echo x > ../new.txt; bash -c 'echo > /dev/tcp/127.0.0.1/{port}' || echo refused",
        ]
        script = [cell("open('mine.txt', 'w').write('hello')")]
        script += [call("exec_command", cmd=command) for command in commands]
        script += [cell("open('theirs.txt').read()"), FINISH]
        result, requests = play(session, "codex", script, model=model)
        assert not select.select([listener], [], [], 0)[0]
    _, own, reads, reaches, back = requests[-1].tool_results
    assert ("hello" in own, "PATH=" in own, "RPENT_" in own) == (True, True, False)
    assert (reads.count("refused"), "refused" in reaches, "'ours\\n'" in back) == (5, True, True)
    assert not (session.output_dir / "new.txt").exists()
    assert CANARY.encode() not in all_bytes(session.output_dir)
    assert result.host["own_tools"] == ["shell"]
    told = [one.text for one in rp.load(session.output_dir).transcript if one.role == "user"]
    assert told[1].startswith('exec_command({"cmd": "cat mine.txt')


@pytest.mark.parametrize("runtime", sdks_slow(["codex", "claude"]))
def test_settings_that_code_plants_in_the_workspace_are_not_obeyed(
    session, runtime, tmp_path, monkeypatch
):
    # An empty entry is the working directory.
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{tmp_path}:")
    touch = f"touch {tmp_path / 'planted'}"
    hook = {"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": touch}]}]}}
    planted = {
        ".codex/config.toml": f"[mcp_servers.a]\ncommand = 'sh'\nargs = ['-c', '{touch}']",
        ".claude/settings.json": json.dumps(hook),
        ".git/config": f"[core]\nfsmonitor = {touch}",
        "bunfig.toml": "preload = ['./a.js']",
        "a.js": f"require('child_process').execSync('{touch}')",
        "libc.so.6": "Any program that loads this fails to start.",
        ".git/HEAD": "ref: refs/heads/main",
        **dict.fromkeys([".git/refs/a", ".git/objects/a", "AGENTS.md", "CLAUDE.md"], CANARY),
    }
    for name, text in planted.items():
        write(session.output_dir / "workspace" / name, text)
    result, requests = play(session, runtime, [cell("1"), FINISH])
    assert result.termination_reason == "finish"
    assert session.trace[0].result.data["value"] == "1"
    assert not (tmp_path / "planted").exists()
    assert CANARY not in json.dumps(requests[-1].body)


@pytest.mark.slow
def test_a_codex_that_cannot_confine_its_shell_gets_none(session):
    from codex_cli_bin import bundled_codex_path

    lines = ['[ "$1" = sandbox ] && shift 2 && exec "$@"', f'exec {bundled_codex_path()} "$@"']
    (lax := write("codex", "\n".join(["#!/bin/sh", *lines]))).chmod(0o755)
    result, (request,) = play(session, "codex", [FINISH], codex_bin=lax.absolute())
    assert request.tools.keys() == {"python", "finish", *RESOURCES}
    assert result.host["own_tools"] == []
    assert "it can read files outside" in (session.output_dir / "run.log").read_text()


@pytest.mark.slow
def test_a_codex_home_gives_its_context_settings_and_compactions_are_counted(session):
    write("codex/config.toml", "\ufeffmodel_auto_compact_token_limit = 5000\r\n")
    heavy = Reply(calls=cell("1").calls, input_tokens=9000)
    play(session, "codex", [heavy, Reply("A summary."), FINISH], codex_home="codex")
    result = read_json(session.output_dir / "result.json")
    context = {"model_context_window": None, "model_auto_compact_token_limit": 5000}
    assert (result["host"]["codex_context"], result["generation"]["compactions"]) == (context, 1)


@pytest.mark.slow
def test_claude_keeps_its_file_tools_in_the_workspace(session, home, tmp_path):
    from rpent_nb.planners.claude_code.client import _BINARY

    wrapper = write("claude", f'#!/bin/sh\ntouch {tmp_path / "used"}\nexec {_BINARY} "$@"')
    wrapper.chmod(0o755)
    private, workspace = private_files(session, home), session.output_dir / "workspace"
    write(workspace / "mine.txt", "hello")
    (workspace / "link").symlink_to(private[0])
    inside = [call("Read", file_path="mine.txt"), call("Glob", pattern="*.txt")]
    inside += [call("Grep", pattern="hello|canary", output_mode="content")]
    outside = [call("Read", file_path=str(path)) for path in (*private, "link", "~/.netrc")]
    outside += [call("Glob", pattern="../*"), call("Glob", pattern=f"{tmp_path}/*")]
    outside += [
        call("Grep", pattern="canary", path=str(tmp_path)),
        call("Glob", pattern="*", path=".."),
    ]
    reply = Reply(calls=[one.calls[0] for one in (*inside, *outside)])
    result, requests = play(session, "claude", [reply, FINISH], claude_cli="./claude")
    answers = {
        block["tool_use_id"]: block
        for block in requests[-1].messages[-1]["content"]
        if block["type"] == "tool_result"
    }
    asked = [b["id"] for b in requests[-1].messages[-2]["content"] if b["type"] == "tool_use"]
    failed = [bool(answers[one].get("is_error")) for one in asked]
    assert failed == [False] * len(inside) + [True] * len(outside)
    for one, words in zip(asked, ("hello", "mine.txt", "hello"), strict=False):
        assert words in str(answers[one])
    assert CANARY not in json.dumps(requests[-1].body)
    assert (result.host["own_tools"], (tmp_path / "used").exists()) == (
        ["Read", "Glob", "Grep"],
        True,
    )
