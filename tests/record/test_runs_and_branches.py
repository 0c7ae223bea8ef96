"""Every run is accounted for, and each branch is credited with its own."""

import itertools
import json
import random
import shutil

import pytest
from IPython.core.formatters import DisplayFormatter

import rpent_nb as rp
from rpent_nb.testing import Reply, ScriptedServer, ToolCall, call
from tests.helpers import FINISH, KNOWN_CALLS, grip, planner, run, scripted, wait_until, write

CLAIM = call("finish", status="success")
PRICED = "claude-sonnet-4-5"


def html_of(shown):
    return DisplayFormatter().format(shown, include=["text/html"])[0]["text/html"]


class Solver(rp.Planner):
    is_model_driven = False

    def run(self, *, prompt_bundle, toolkit, output_dir):
        for one in [*KNOWN_CALLS, *CLAIM.calls]:
            toolkit.dispatch(one.name, **one.arguments)


@pytest.fixture(autouse=True)
def _no_images(session):
    session._given = session._given.with_overrides({"no_images": True})


def test_a_model_that_only_finishes_anothers_work_is_assisted(session):
    assert not session.run(planner=Solver()).assisted
    result, _ = run(session, [CLAIM])
    assert result.verdict == "solved, finish(success), assisted"
    assert [(r.planner, r.branch, r.first_call, r.last_call) for r in result.runs] == [
        ("Solver", "main", 1, 8),
        ("api", "main", 9, 9),
    ]
    assert rp.load(session.output_dir).result == result
    for shown in (
        session,
        result,
        session.branches,
        session.branches.current,
        rp.load(session.output_dir),
    ):
        assert "assisted" in repr(shown)
        assert "assisted" in html_of(shown)
    assert session.branches.to_dataframe().assisted.tolist() == [True]


def test_only_motion_by_another_author_on_this_branch_assists(session):
    move = Reply(calls=[grip(1)])
    session.run(planner=scripted(ToolCall("view_env_state")))
    assert not run(session, [move, FINISH], model="one")[0].assisted
    assert not run(session, [move, FINISH], model="one")[0].assisted
    assert run(session, [FINISH], model="two")[0].assisted
    session.rewind(2)
    assert not run(session, [FINISH], model="two")[0].assisted


def test_edited_code_or_another_model_under_one_name_is_another_author(session):
    source = """import rpent_nb as rp
class Mine(rp.Planner):
    def run(self, *, toolkit, **_):
        toolkit.dispatch("set_gripper", gripper=1, steps={})"""
    for steps, assisted in ((1, False), (1, False), (2, True)):
        write("author.py", source.format(steps))
        assert session.run(planner="author.py:Mine").assisted == assisted
    session.reset()
    run(session, [Reply(calls=[grip(1), *FINISH.calls], model="big")])
    assert run(session, [Reply(calls=FINISH.calls, model="small")])[0].assisted


def test_a_run_after_an_error_keeps_the_earlier_cost(session):
    first, _ = run(session, [Reply(calls=[grip(1)]), Reply("No.", status=400)], model=PRICED)
    run(session, [Reply("No.", status=400)], model=PRICED)
    result, _ = run(session, [FINISH], model=PRICED)
    cost = first.planner.cost
    assert [r.cost for r in result.runs] == [cost, 0, cost]
    assert [r.termination_reason for r in result.runs] == ["error", "error", "finish"]
    assert "HTTP 400" in result.runs[0].planner_error
    assert (result.total_cost, result.planner.cost) == (pytest.approx(2 * cost), cost)
    assert f"${2 * cost:.4f} over all runs" in result.byline
    assert run(session, [FINISH], model="unpriced")[0].total_cost is None


def test_each_branch_has_its_own_planner_ending_and_marks(session):
    session.run(planner=Solver())
    session.rewind(2)
    cut = session.result
    assert (cut.planner.name, cut.verdict) == ("Solver", "not solved, intervened")
    session.run(planner=scripted(ToolCall("list_objects")), perception="sim")
    session.name_branch("second try")
    session.rewind(0)
    session.robo.release()
    session.checkout("main")
    for source in (session, rp.load(session.output_dir)):
        results = [branch.result for branch in source.branches.values()]
        assert [r.verdict for r in results] == [
            "solved, finish(success)",
            "not solved, finish(stuck), privileged, intervened, assisted",
            "not solved, privileged, intervened",
        ]
        assert [[run.planner for run in r.runs] for r in results] == [
            ["Solver"],
            ["Solver", "Scripted"],
            [],
        ]
        assert [r.options["perception"] for r in results[:2]] == ["rgbd", "sim"]
        assert results[2].planner is None
        assert [run.branch for run in source.result.runs] == ["main", "second try"]
        assert source.result.verdict == "solved, finish(success), privileged, intervened"
    session.robo.view_env_state()  # What was learnt elsewhere may now go into it.
    assert session.branches["main"].result.privileged


def test_a_run_that_is_rewound_ends_only_where_it_went_on(session):
    running = session.start(planner=scripted(grip(1), grip(2), grip(3)), paused=True)
    running.step(), running.step(), running.next(60)
    session.rewind(1)
    running.resume()
    (record,) = running.wait(60).runs
    assert (record.branch, record.first_call, record.last_call) == ("branch-2", 1, 3)
    assert [b.result.termination_reason for b in session.branches.values()] == [None, "finish"]


def test_a_fork_that_makes_no_call_keeps_its_branch(session):
    session.run(planner=Solver())
    session.fork(planner=planner(lambda toolkit: 1 / 0)).wait(60)
    session.checkout("main")
    endings = {name: b.result.termination_reason for name, b in session.branches.items()}
    assert endings == {"main": "finish", "branch-2": "error"}
    assert (session.result.planner.name, session.result.planner_error) == ("Solver", None)


def test_a_reopened_branch_goes_on_with_its_own_planner(session):
    with ScriptedServer(itertools.repeat(FINISH)) as server:
        session.run(**server.options("anthropic", "one"))
        session.fork(0, model="anthropic:two").wait(60)
        with rp.load(session.output_dir).session(branch="main") as again:
            result = again.run(base_url=server.url, api_key=server.api_key)
    assert [r.options["model"][-3:] for r in result.runs] == ["one", "two", "one"]


@pytest.mark.parametrize("seed", range(4))
def test_costs_add_up_over_any_runs_forks_and_rewinds(session, seed):
    chance, script_chance, billed = random.Random(seed), random.Random(seed), []

    def answer(_):
        calls = script_chance.choice([[grip(1)], [grip(1), grip(2)], [grip(2)], FINISH.calls, None])
        if calls is None:
            return Reply("No.", status=400)
        billed.append((script_chance.randrange(1, 5000), script_chance.randrange(1, 500)))
        return Reply(calls=calls, input_tokens=billed[-1][0], output_tokens=billed[-1][1])

    s = session
    with ScriptedServer(answer) as server:
        options = {**server.options("anthropic", PRICED), "max_turns": 3, "no_images": True}
        for _ in range(14):
            at = chance.randint(0, len(s.trace))
            match chance.choice(["run", "fork", "held fork", "rewind", "checkout", "reopen"]):
                case "run":
                    s.run(**options, resume=chance.random() < 0.5)
                case "fork":
                    s.fork(at, **options).wait(60)
                case "held fork":
                    held = s.fork(at, paused=True, **options)
                    if held.next(60):
                        s.rewind(at // 2)
                    held.stop()
                case "rewind":
                    s.rewind(at)
                case "checkout":
                    s.checkout(chance.choice(list(s.branches)))
                case "reopen":
                    s = rp.load(s.output_dir).session(at)
            runs, total = s.result.runs, s.result.total_cost
            inputs, outputs = (sum(tokens[side] for tokens in billed) for side in (0, 1))
            assert sum(r.tokens.input for r in runs) == inputs
            assert sum(r.tokens.output for r in runs) == outputs
            assert sum(r.turns for r in runs) == len(billed)
            assert total == pytest.approx(sum(r.cost for r in runs))
            assert total == pytest.approx((3 * inputs + 15 * outputs) / 1e6)  # The list price.
            assert {r.branch for r in runs} <= set(s.branches)
            assert rp.load(s.output_dir).result == s.result
    s.close()
    assert billed


@pytest.mark.slow
@pytest.mark.parametrize(
    ("backend", "model", "uncounted"),
    [
        ("codex", "gpt-5.5", Reply("And", cut_off=True)),
        ("claude_code", PRICED, Reply(calls=[grip(1)], has_usage=False)),
    ],
)
def test_a_reply_that_an_sdk_does_not_count_makes_the_cost_unknown(
    session, backend, model, uncounted
):
    result, _ = run(session, [Reply(calls=[grip(1)]), uncounted, FINISH], backend, model)
    assert (result.termination_reason, result.total_cost) == ("finish", None)


def test_a_request_that_a_stop_abandons_is_on_record(session):
    with ScriptedServer([Reply(calls=[grip(1)]), Reply(delay_s=60)]) as server:
        running = session.start(**server.options("anthropic", PRICED))
        wait_until(lambda: len(server.requests) == 2)
        (record,) = running.stop().runs
    assert (record.abandoned_request, record.turns, record.tokens.input) == (True, 1, 1000)


def test_the_files_only_grow_and_explain_themselves(session):
    def read():
        return [(session.output_dir / name).read_bytes() for name in names]

    def body(toolkit):
        toolkit.report_turn("Closing.")
        toolkit.encode_images(toolkit.dispatch("set_gripper", gripper=1, steps=1).images)
        history.append(read())
        toolkit.dispatch_raw("release", "{oops", "id-2")

    names, history = ("trace.jsonl", "transcript.jsonl", "tools.jsonl"), []
    session.run(planner=planner(body), no_images=False, image_size=32)
    for _ in range(2):
        session.sim.step([0] * 7)
        session.rewind(len(session.trace))
        history.append(read())
    session.rewind(0)
    history.append(read())
    for before, after in itertools.pairwise(history):
        assert all(new.startswith(old) for old, new in zip(before, after, strict=True))
    assert all(json.loads(line) for content in history[-1] for line in content.splitlines())

    saved = rp.load(session.output_dir)
    system, _, reply, *_ = saved.transcript
    assert [c.model_dump(exclude_none=True) for c in reply.calls] == [
        {"tool": "set_gripper", "arguments": {"gripper": 1, "steps": 1}},
        {"tool": "release", "unparsed_arguments": "{oops", "call_id": "id-2"},
    ]
    offered = [saved.tools[n] for n in system.tools]
    assert offered == [tool.schema for tool in session.tools.values() if tool.listed]
    assert saved.spec == session._sim_thread.spec


def test_a_persons_call_stores_its_schema_each_time_that_it_changes(session):
    for text in ("Say one thing.", "Say another."):

        def say(robo) -> dict:
            return {}

        say.__doc__ = text
        session.tool(say)
        session.robo.say(), session.robo.say()
    tools = rp.load(session.output_dir).tools
    assert [tool.description for tool in tools] == ["Say one thing.", "Say another."]


@pytest.mark.parametrize("name", ["transcript.jsonl", "trace.jsonl", "tools.jsonl"])
def test_damage_to_a_file_of_lines_is_named(session, tmp_path, name):
    session.run(planner=Solver())
    lines = (session.output_dir / name).read_text().splitlines(keepends=True)
    damaged = [lines[:2], [lines[0], "oops\n", *lines[2:]], [lines[0], *lines[2:]], [], None]
    for number, content in enumerate(damaged):
        path = shutil.copytree(session.output_dir, tmp_path / f"copy-{number}") / name
        write(path, "".join(content or ""))
        if content is None:
            path.unlink()
        with pytest.raises(rp.UsageError, match=name):
            getattr(rp.load(path.parent), name.removesuffix(".jsonl"))


def test_a_transcript_that_lost_its_last_line_opens_with_a_warning(session):
    session.run(planner=Solver())
    whole, path = rp.load(session.output_dir).transcript, session.output_dir / "transcript.jsonl"
    text = path.read_text()
    path.write_text(text + '{"id": 99, "ro')  # A kill in the next write.
    assert rp.load(path.parent).transcript == whole
    path.write_text(text[:-5])
    with pytest.warns(UserWarning, match=r"transcript\.jsonl is damaged"):
        assert rp.load(path.parent).transcript == whole[:-1]
