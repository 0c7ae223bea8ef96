"""Rebuild a run from each prefix of its journal, as a sweep does after its worker has died."""

from dataclasses import replace

import pytest

import rpent_nb as rp
from rpent_nb.runner.journal import RunJournal
from rpent_nb.testing import Reply, ScriptedServer, ToolCall, call
from tests.helpers import BACKENDS, FINISH, KNOWN_CALLS, PROFILE_OF, run_log, strict_server

SCRIPT = {
    0: Reply("First these.", calls=KNOWN_CALLS[:2], thinking="Hm."),
    2: Reply(calls=[ToolCall("move_to", {"xyz": [1]})]),
    3: FINISH,
}


def journaled(session, server, backend, earlier=(), **options):
    """The saved run of a new episode that is rebuilt from `earlier`, and its whole journal."""
    session.reset(seed=options.pop("seed", 0))
    options |= server.options(*BACKENDS[backend]) | {"image_size": 64}
    controller, entries = session._controller, list(earlier)

    def write(entry):
        entries[entry.index :] = [entry]

    run = controller.create_run(session.options, session._run_keywords(None, options))
    run.toolkit.journal = RunJournal(run.episode, run.run_state, earlier, write)
    controller.begin(session, run, list)
    run.wait()
    return rp.load(session.output_dir), entries


def said(saved):
    fields = {"role", "text", "images", "tool", "arguments", "usage", "reasoning"}
    return [message.model_dump(include=fields) for message in saved.transcript]


def turns(entries):
    return sum(entry.kind == "turn" for entry in entries)


@pytest.mark.parametrize(
    "backend",
    [
        "anthropic",
        *(pytest.param(name, marks=pytest.mark.exhaustive) for name in ("openai", "chat")),
    ],
)
def test_a_run_goes_on_from_any_point_with_no_reply_asked_for_twice(session, backend):
    with strict_server(lambda r: SCRIPT[len(r.tool_results)], PROFILE_OF[backend]) as server:
        whole, entries = journaled(session, server, backend)
        images = server.requests[-1].images
        for cut in range(len(entries) + 1):
            server.requests.clear()
            saved, _ = journaled(session, server, backend, entries[:cut])
            assert len(server.requests) == 3 - turns(entries[:cut])
            assert all(request.images == images for request in server.requests[-1:])
            assert (saved.rows.tobytes(), said(saved)) == (whole.rows.tobytes(), said(whole))
            assert (saved.result.planner, saved.result.marks) == (whole.result.planner, [])


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["claude_code", "codex"])
def test_an_agent_sdk_goes_on_and_its_cost_is_counted_once(session, backend):
    with strict_server(lambda r: SCRIPT[len(r.tool_results)], PROFILE_OF[backend]) as server:
        whole, entries = journaled(session, server, backend)
        second = [n for n, entry in enumerate(entries) if entry.kind == "turn"][1]
        server.requests.clear()
        saved, _ = journaled(session, server, backend, entries[: second + 1])
    assert (len(server.requests), saved.rows.tobytes()) == (1, whole.rows.tobytes())
    ours, theirs = saved.result.planner, whole.result.planner
    assert (ours.turns, ours.tokens, ours.cost) == (3, theirs.tokens, pytest.approx(theirs.cost))


def test_code_gets_its_variables_back_after_two_deaths(session):
    cells = ["x = 20\nrobo.set_gripper(1, 2)", "x += 1", "print(2 * x)"]
    script = [
        *(call("python", code=code) for code in cells),
        call("python", code="robo.finish('stuck')"),
    ]
    with strict_server(lambda r: script[len(r.tool_results)], "anthropic") as server:
        whole, entries = journaled(session, server, "anthropic", policy_mode="code")
        for count in (1, 2):
            cut = [n for n, entry in enumerate(entries) if entry.kind == "turn"][count - 1] + 1
            saved, entries = journaled(
                session, server, "anthropic", entries[:cut], policy_mode="code"
            )
    assert "42" in server.requests[-1].tool_results[-1]
    assert (saved.result.planner, len(server.requests)) == (whole.result.planner, 4 + 3 + 2)


def test_replies_to_another_state_are_not_played_but_are_paid_for(session):
    with strict_server(lambda r: SCRIPT[len(r.tool_results)], "anthropic") as server:
        whole, entries = journaled(session, server, "anthropic")
        with pytest.warns(UserWarning, match="went otherwise"):
            saved, _ = journaled(session, server, "anthropic", entries, seed=1)
    assert (len(server.requests), saved.result.planner.turns) == (6, 3)
    assert saved.result.planner.tokens.input == 2 * whole.result.planner.tokens.input
    assert "3 turns of the journal could not be used" in run_log(session)


def test_a_cut_off_reply_makes_no_call_and_no_key_is_kept(session):
    def script(request):
        if len(request.messages) > 1:
            return FINISH
        return replace(SCRIPT[0], text=f"The key is {server.api_key}.", cut_off=True)

    with strict_server(script, "anthropic") as server:
        _, entries = journaled(session, server, "anthropic")
        first = next(n for n, entry in enumerate(entries) if entry.kind == "turn")
        saved, _ = journaled(session, server, "anthropic", entries[: first + 1])
    assert [one.tool for one in saved.trace] == ["finish"]
    assert server.api_key not in "".join(entry.model_dump_json() for entry in entries)


def test_a_providers_429_reaches_the_gate_that_each_request_passes(session):
    class Gate:
        def __init__(self):
            self.events = []

        def wait(self):
            self.events.append("wait")

        def report_rate_limit(self, wait_s):
            self.events.append(wait_s)

    with ScriptedServer([Reply(status=429, headers={"Retry-After": "0.6"}), FINISH]) as server:
        keywords = session._run_keywords(None, {**server.options(), "no_images": True})
        run = session._controller.create_run(session.options, keywords)
        run.toolkit.gate = gate = Gate()
        session._controller.begin(session, run, list)
        run.wait()
    assert gate.events == ["wait", 0.6, "wait"]
