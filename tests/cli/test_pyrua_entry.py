"""`rpent-pyrua`, and the flags whose meaning is PyRUA-Lean's under its API."""

import pytest

import rpent_nb as rp
from rpent_nb.cli import commands, pyrua
from rpent_nb.session.code_mode_commands import for_play
from rpent_nb.testing import Reply, ScriptedServer
from tests.helpers import FINISH, STUB_FLAGS, cell, run

CODE = {"policy_mode": "code", "no_images": True}


def test_play_and_summarize_as_pyrua_leans_manual_has_them(monkeypatch, capsys):
    flags = ["--arm", "cells", *STUB_FLAGS, "--max-turns", "40", "--budget-s", "7200"]
    flags += ["--runtime", "openai", "--api-key-env", "MY_KEY", "--images", "none"]
    flags += ["--rpent-root", "/nowhere", "--out", "runs/demo"]
    with ScriptedServer([cell("robo.release()"), FINISH]) as server:
        monkeypatch.setenv("MY_KEY", server.api_key)
        assert pyrua.main(["play", *flags, "--base-url", server.url]) == 0
    options = rp.load("runs/demo").result.options
    assert (options["robo_api"], options["planner_timeout_s"]) == ("pyrua", 7200)
    assert server.requests[0].body["model"] == "gpt-6-astra"
    assert pyrua.main(["summarize", "runs/demo"]) == 0
    assert "chat:gpt-6-astra:code  stub_basket:0" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("line", "robo_api"),
    [("run", "pyrua"), ("--seed 1", "pyrua"), ("run --robo-api native", "native")],
)
def test_the_lines_own_api_wins(monkeypatch, line, robo_api):
    monkeypatch.setattr(commands, "run", lambda **keywords: keywords["robo_api"])
    assert pyrua.main(line.split()) == robo_api


def test_max_turns_counts_cells_under_pyrua_leans_api(session):
    def ending(*script, robo_api="pyrua"):
        before = len(session.trace)
        result, _ = run(session, script, "chat", **CODE, robo_api=robo_api, max_turns=2)
        return result.termination_reason, sum(call.is_cell for call in session.trace[before:])

    one = cell("pass")
    assert ending(Reply("Hm."), one, one, FINISH) == ("finish", 2)
    assert ending(Reply("Hm."), one, one, FINISH, robo_api="native") == ("max_turns", 1)
    assert ending(Reply(calls=[*one.calls] * 3), FINISH) == ("max_turns", 2)
    assert ending(*[cell("pass", "no_such_tool")] * 14, FINISH) == ("max_turns", 0)


@pytest.mark.parametrize(
    ("keywords", "lacking"),
    [
        ({}, "a VLA (--vla-endpoint) and SAM 3 (--sam3-endpoint)"),
        ({"primitives": "no-vla"}, "SAM 3 (--sam3-endpoint)"),
        ({"robot": "robocasa"}, "RLDX-1"),
        ({"vla_endpoint": "127.0.0.1:1", "perception": "rgbd"}, None),
        ({"robo_api": "native"}, None),
    ],
)
def test_play_names_the_model_servers_that_it_goes_without(recwarn, keywords, lacking):
    for_play({"robo_api": "pyrua"} | keywords)
    expected = [f"No model server is started, so robo goes without {lacking}."] if lacking else []
    assert [str(warning.message) for warning in recwarn] == expected
