"""`rpent play`, `rpent generate` and `--policy`."""

import textwrap
from pathlib import Path

import pytest

import rpent_nb as rp
from rpent_nb.cli import main
from rpent_nb.cli.parser import parse
from rpent_nb.config.options import Options
from rpent_nb.magics.steering import Steering
from rpent_nb.session import option_inheritance
from rpent_nb.session.code_mode_commands import for_play
from rpent_nb.testing import Reply, ScriptedServer, call
from tests.helpers import FINISH, STUB_FLAGS, cell, known_code, read_json, run, write

POLICY = f"def run(robo):\n{textwrap.indent(known_code(), '    ')}\n"
SHORT = "def run(robo):\n    pass\n"


def options_of(*words):
    return Options.build(**for_play(parse(["play", *words])[1]))


def test_play_is_run_with_other_defaults_and_spellings():
    usual = options_of()
    assert (usual.planner, usual.policy_mode, usual.reasoning_effort) == ("codex", "code", "xhigh")
    words = "--runtime Claude --arm program --reasoning none --images none --budget-s 5 --out a"
    theirs = "--planner claude_code --policy-mode program --reasoning-effort none --no-images"
    assert options_of(*words.split()) == options_of(
        *theirs.split(), "--planner-timeout-s", "5", "--output-dir", "a"
    )
    assert options_of("--runtime", "openai").reasoning_effort is None


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("play --runtime gpt", "No runtime 'gpt'. Choose from: codex, claude, openai."),
        ("play --arm cell", "Did you mean cells?"),
        ("play --images all", "'on-motion', 'on-demand' or 'none'"),
        ("play --runtime openai", "needs --model"),
        ("play --runtime openai --model a --openai-extra-body {a", "not valid JSON"),
        ("play --codex-bin nothing", "no such program"),
        ("play --codex-home nothing", "no such folder"),
        ("play --planner flash --perception sim", "writes no code"),
        ("run --policy nothing.py", "No file nothing.py"),
        ("run --policy syntax.py", "syntax.py is not valid Python: SyntaxError"),
        ("run --policy main.py", "main.py must define run(robo)"),
        ("run --policy big.py", "the limit is 100,000"),
        ("generate --out main.py", "choose a new file"),
        ("generate --out mine", "mine/policy.py exists already"),
        ("run --policy mine/policy.py --out .", "has its own workspace"),
    ],
)
def test_bad_usage_is_refused_before_anything_starts(capsys, words, message):
    write("syntax.py", "def run(:"), write("main.py", "def main(): 0"), write("big.py", "#" * 10**6)
    write("mine/policy.py", SHORT), write("workspace/thesis.tex", "")
    assert main([*words.split(), *STUB_FLAGS]) == 2
    assert message in capsys.readouterr().err
    assert not Path("runs").exists()


def test_play_shows_cells_in_a_terminal(capsys, monkeypatch):
    with ScriptedServer([cell(f"{known_code()}\nprint('\\x1b[2Jdone')"), FINISH]) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", server.api_key)
        flags = ["--runtime", "openai", "--model", "a", "--images", "none", "--out", "a"]
        assert main(["play", *STUB_FLAGS, *flags]) == 0
    printed = capsys.readouterr().out
    for words in ("1. python\n   | robo.move_to(", "\n8. set_gripper(", "| ?[2Jdone", "Solved"):
        assert words in printed
    assert read_json("a/result.json")["sandbox"] == "bubblewrap"


def test_the_play_magic_keeps_a_sessions_planner(session, monkeypatch):
    steering = Steering({"s": session})
    monkeypatch.setattr(steering, "run", lambda _, **keywords: keywords)
    assert steering.play()["planner"] == "codex"
    monkeypatch.setattr(session, "_given", session.given_options.with_overrides({"planner": "api"}))
    assert steering.play() == {"planner": "api", "policy_mode": "code"}
    assert steering.play(runtime="claude")["planner"] == "claude_code"


def test_a_generated_policy_solves_the_task(session, capsys):
    reply = Reply(f"A sketch:\n```\nrun(robo)\n```\nThe program:\n```python\n{POLICY}```\n")
    with ScriptedServer([reply]) as server:
        flags = ["--runtime", "openai", "--model", "a", "--base-url", server.url, "--transfer"]
        flags += ["--api-key", server.api_key, "--images", "none", "--out", "a"]
        assert main(["generate", *STUB_FLAGS, *flags]) == 0
    (request,) = server.requests
    assert ("other seeds" in request.system, "tools" in request.body) == (True, False)
    assert (capsys.readouterr().out, Path("a/policy.py").read_text()) == ("a/policy.py\n", POLICY)
    result = session.run(**parse(["run", "--policy", "a/policy.py"])[1])
    assert (result.verdict, result.sandbox) == ("solved, finish(success)", "bubblewrap")
    assert (result.planner.name, result.planner.cost, "policy" in result.hashes) == (
        "policy",
        0,
        True,
    )


@pytest.mark.parametrize(
    ("reply", "found"),
    [
        (Reply(SHORT), True),
        (Reply(textwrap.indent(f"```Python\n{SHORT}```", "  ").replace("\n", "\r\n")), True),
        (call("run_program", code=SHORT), True),
        (Reply("I can't."), False),
        (Reply(f"```python\n{SHORT}"), False),
        (Reply(SHORT, cut_off=True), False),
    ],
)
def test_the_program_is_found_in_a_reply_if_it_is_whole(session, reply, found):
    _, (request,) = run(session, [reply], "chat", policy_mode="generate", no_images=True)
    assert "other seeds" not in request.system
    path = session.output_dir / "policy.py"
    assert (path.exists() and path.read_text()) == (found and SHORT)


def test_a_policy_as_people_save_it_runs_in_the_sandbox_and_may_fail(session):
    code = "import rpent_nb as rp\ndef run(robo):\n    robo.release()\n    open('../states.bin')\n"
    code += "if __name__ == '__main__':\n    run(rp.Session().robo)\n"
    Path("p.py").write_bytes(code.replace("\n", "\r\n").encode("utf-8-sig"))
    result = session.run(policy="p.py")
    assert (result.termination_reason, result.finish_status) == ("finish", "failure")
    assert result.finish_summary.startswith("FileNotFoundError")
    assert [one.tool for one in session.trace] == ["run_program", "release", "finish"]


def test_a_saved_run_chooses_no_program_to_run(session):
    saved = session.run(policy=write("p.py", SHORT))
    with pytest.raises(rp.UsageError, match=r"not taken from a saved run. It had policy="):
        option_inheritance.for_run(saved, {})
