import os
import pickle
import re
import shutil
from pathlib import Path

import pytest

import rpent_nb as rp
from rpent_nb.cli import main
from rpent_nb.sweeps import statistics
from rpent_nb.sweeps.attempt import conclude
from rpent_nb.sweeps.launch import run_sweep
from rpent_nb.sweeps.rollouts import formatting
from rpent_nb.sweeps.rollouts.spec import rollout_spec
from rpent_nb.sweeps.store import Store
from rpent_nb.testing import ScriptedServer, ToolCall, call, known_episode
from rpent_nb.testing.stub import BareStubRobot
from rpent_nb.widgets import Grid, plot_rollouts, plot_success
from tests.env.plugins import registered
from tests.helpers import (
    KNOWN_CALLS,
    ROOT,
    STUB,
    all_bytes,
    cell,
    grip,
    known_code,
    play_known,
    run,
    scripted,
    wait_until,
    write,
)

MODEL = "claude-opus-4-8"
REPLY_USD = 0.00625
KNOWN = known_episode()
# The third call opens the fingers in place of closing them, so the rest carries nothing.
FLAWED = [*KNOWN[:2], call("set_gripper", gripper=-1, steps=12), *KNOWN[3:]]


def goes_on(request):
    """A model that makes the known episode's next call, whatever the earlier ones were."""
    return KNOWN[sum(message["role"] == "assistant" for message in request.messages)]


def giving_up():
    """A planner that pays a dollar to give up. A worker loads it faster than a model's client."""

    class GivingUp(rp.Planner):
        async def run(self, *, prompt_bundle, toolkit, output_dir):
            toolkit.report_turn(usage={"cost": 1})
            toolkit.dispatch("finish", status="stuck")

    return GivingUp


def files_of(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def access(server):
    return {"base_url": server.url, "api_key": server.api_key}


def planned(saved, **options):
    """How many rollouts there would be of each configuration from each call. None is run."""
    return rollout_spec(saved, options).manifest.rollouts.repeats


@pytest.fixture(scope="module")
def failed(tmp_path_factory):
    """A model's run of eight calls, which goes wrong at the third."""
    folder = tmp_path_factory.mktemp("source") / "failed"
    with rp.Session(**STUB, output_dir=folder, no_images=True) as session:
        run(session, FLAWED, model=MODEL, max_turns=30)
    return rp.load(folder)


@pytest.fixture(scope="module")
def forked(failed, tmp_path_factory):
    """Rollouts of `failed` by its own model and by the oracle, with the model's requests."""
    before = files_of(failed.output_dir)
    with ScriptedServer(goes_on) as server:
        rollouts = failed.rollouts(
            at=[2, 3],
            repeats=2,
            config={"same": access(server), "oracle": {"planner": "oracle", "image_size": 128}},
            workers=1,
            output_dir=tmp_path_factory.mktemp("forked") / "out",
        )
    assert files_of(failed.output_dir) == before
    assert server.api_key.encode() not in all_bytes(rollouts.output_dir)
    return rollouts, server.requests


def test_the_model_shows_which_call_lost_the_task_and_the_oracle_that_it_was_recoverable(forked):
    rollouts, requests = forked
    frame = rollouts.to_dataframe()
    assert list(frame.columns[:3]) == ["config", "at", "repeat"]
    assert list(frame["at"]) == [2, 2, 3, 3] * 2
    assert list(frame["repeat"]) == [0, 1] * 4
    assert list(frame.outcome) == ["solved"] * 2 + ["failed"] * 2 + ["solved"] * 4
    assert {request.model for request in requests} == {MODEL}
    assert formatting.notes(rollouts)[-1] == (
        "same: success falls most over call 3, from 2/2 to 0/2. The intervals overlap, so with "
        "4 rollouts that may be chance."
    )


def test_a_rollout_is_the_run_of_a_reopened_session(failed, forked):
    rollout = forked[0].load(at=3, repeat=1, config="same")
    with ScriptedServer(goes_on) as server, failed.session(3, output_dir="reopened") as session:
        result = session.run(**access(server))
    assert rollout.rows.tobytes() == rp.load("reopened").rows.tobytes()
    assert server.requests[0].body in [request.body for request in forked[1]]
    assert rollout.result.planner == result.planner
    assert (rollout.result.options["max_turns"], rollout.result.reopened_from) == (30, "failed")


def test_only_the_new_run_is_paid_for_and_marks_say_what_help_it_had(forked):
    rollouts, requests = forked
    frame = rollouts.to_dataframe()
    assert list(frame.turns[:4]) == [6, 6, 5, 5]
    assert frame.input_tokens.sum() == 1000 * len(requests)
    assert rollouts.summary().cost_usd.sum() == pytest.approx(REPLY_USD * len(requests))
    assert frame.intervened.all()
    assert list(frame.privileged) == list(frame.assisted) == [False] * 4 + [True] * 4


def test_only_a_planner_that_samples_gets_intervals(forked):
    rollouts = rp.load_sweep(forked[0].output_dir)
    table = rollouts.summary()
    assert (table.low[0], table.high[0]) == statistics.wilson(2, 2)
    assert list(table.low.isna()) == list(table.deterministic) == [False] * 2 + [True] * 2
    assert table.last_call[1] == "set_gripper(gripper=-1.0, steps=12)"
    compared = rollouts.compare("oracle", "same")
    assert (list(compared.difference), compared.p_value.isna().all()) == ([0, 1], True)
    assert list(rollouts.compare("same", "same").p_value) == [1, 1]

    model, oracle = plot_rollouts(rollouts).containers
    assert (model.has_yerr, oracle.has_yerr) == (True, False)
    assert list(model.lines[0].get_ydata()) == [1, 0]
    assert oracle.get_label() == "oracle (deterministic, 4 privileged, 4 intervened, 4 assisted)"


def test_independent_rates_are_compared_as_newcombe_does():
    assert statistics.unpaired_interval(56, 70, 48, 80) == pytest.approx((0.0524, 0.3339), abs=1e-4)
    assert statistics.fisher(5, 5, 0, 5) == pytest.approx(2 / 252)


def test_rollouts_never_pass_for_a_benchmark(forked):
    rollouts = rp.Sweep(forked[0].output_dir)
    assert isinstance(rollouts, rp.Rollouts)
    for attempt in (lambda: rollouts.summary("suite"), lambda: plot_success(rollouts)):
        with pytest.raises(rp.UsageError, match="forks of one episode"):
            attempt()
    assert "same: 2/2 at 2, 0/2 at 3 (4 intervened)" in repr(rollouts)
    assert repr(pickle.loads(pickle.dumps(rollouts))) == repr(rollouts)
    (listed,) = rp.runs(rollouts.output_dir.parent)
    assert listed.verdict.startswith("rollouts of one episode: 6 of 8 solved")
    assert (listed.seed, type(listed.open())) == (0, rp.Rollouts)
    with pytest.raises(rp.UsageError, match="holds rollouts, not a sweep over seeds"):
        rp.sweep(**STUB, planner="oracle", output_dir=rollouts.output_dir)


def test_calling_again_runs_only_what_is_left_within_the_budget(failed):
    options = {"planner": giving_up(), "workers": 1}
    with pytest.warns(UserWarning, match=r"stopped at \$2.00"):
        first = failed.rollouts(at="0,4", repeats=2, max_cost_usd=2, **options)
    assert list(first.to_dataframe().outcome) == ["failed", "not_run"] * 2
    assert list(first.to_dataframe().assisted[::2]) == [False, True]
    done = files_of(first.output_dir / "episodes")
    moved = rp.load(shutil.copytree(failed.output_dir, "moved"))
    more = moved.rollouts(at=[4, 5], repeats=3, **options)
    assert more.output_dir == first.output_dir
    assert done.items() < files_of(first.output_dir / "episodes").items()
    assert list(more.summary().episodes) == [1, 3, 3]
    assert failed.rollouts(at=4, repeats=1, **options).summary().cost_usd.sum() == 7

    options["output_dir"] = first.output_dir
    with pytest.raises(rp.UsageError, match="has changed: max_turns was 100"):
        failed.rollouts(max_turns=5, **options)
    with pytest.raises(rp.UsageError, match="This is another run or branch"):
        more.load(at=4).rollouts(**options)


def test_a_worker_that_dies_before_its_run_begins_does_not_leave_the_source_as_its_result(failed):
    spec = rollout_spec(failed, {"at": 2, "planner": "oracle"})
    store, (entry,) = Store(spec.directory), spec.manifest.entries()
    for _ in range(2):
        failed.session(output_dir=store.new_attempt(entry)).close()
    first, second = sorted(store.place(entry).parent.iterdir())
    result = conclude(first, entry, spec.worker_configs["default"], None, "It died.")
    assert (result.termination_reason, result.planner) == ("error", None)
    assert rp.load(second).result.termination_reason == "finish"
    store.recover([entry])
    (record,) = store.records([entry])
    assert (record.outcome, record.attempts[1]) == ("not_run", None)


def test_a_tool_error_before_the_fork_is_not_the_rollouts(session):
    session.run(planner=scripted(ToolCall("no_such_tool"), grip(1)))
    spec = rollout_spec(
        rp.load(session.output_dir), {"at": 2, "planner": giving_up(), "repeats": 1}
    )
    (entry,) = spec.manifest.entries()
    spec.directory.mkdir(parents=True)
    spec.manifest.write(spec.directory)
    with rp.load(session.output_dir).session(2, output_dir=Store(spec.directory).place(entry)) as s:
        s.run(planner=scripted(ToolCall("other_tool")))
    assert list(rp.load_sweep(spec.directory).tool_errors().tool) == ["other_tool"]


def test_failures_and_calls_are_those_after_the_fork(forked):
    rollouts = forked[0]
    failures = rollouts.failures()
    assert (list(failures["at"][:2]), list(failures.false_claims[:2])) == ([2, 3], [0, 2])
    calls = rollouts.calls().query("config == 'same' and at == 3 and repeat == 1")
    assert list(calls.n) == [4, 5, 6, 7, 8]
    with pytest.raises(rp.UsageError, match="not paired"):
        rollouts.disagreements("same", "oracle")


def test_the_command_diagnoses_a_branch_or_a_sweep(forked, capsys):
    source = str(forked[0].load(at=2, config="same").output_dir)  # Its current branch is solved.
    assert main(["diagnose", source, "--branch", "main"]) == 0
    diagnosis = rp.load(source).diagnose("main")
    assert capsys.readouterr().out == f"{diagnosis}\n"
    assert main(["diagnose", str(forked[0].output_dir)]) == 0
    assert re.search(rf"Failed +{diagnosis.cause} .*\nsame +2 +2 +2/4", capsys.readouterr().out)
    assert main(["diagnose", str(forked[0].output_dir), "--branch", "main"]) == 2
    assert "--branch is for one run" in capsys.readouterr().err


def test_the_report_and_the_notebook_show_the_plot_and_a_click_opens_a_rollout(forked):
    rollouts = forked[0]
    assert main(["report", str(rollouts.output_dir), "--out", "report.html"]) == 0
    for page in (Path("report.html").read_text(), rollouts._repr_mimebundle_()["text/html"]):
        assert 'forked" src="data:image/svg+xml' in page
        assert ">34% to 100%</td>" in page
        assert "no rate here is a benchmark" in page
        assert page.count('data-index="') == 8
    grid = Grid(rollouts)
    grid._on_open([3])
    wait_until(lambda: grid.panel)
    assert grid._opened.saved.output_dir == rollouts.load(at=3, repeat=1, config="same").output_dir
    grid.close()


def test_by_default_it_forks_wherever_something_is_left_to_try(failed, solved):
    assert planned(failed, planner="oracle") == {"default": dict.fromkeys(range(8), 1)}
    assert planned(failed, base_url="http://127.0.0.1:1", api_key="k" * 12, at=[7, 0]) == {
        "default": {0: 5, 7: 5}
    }
    saved = rp.load(solved.output_dir)
    assert list(planned(saved, planner="oracle")["default"]) == list(range(len(KNOWN_CALLS)))
    with pytest.raises(rp.UsageError, match=r"at 7: the goal had held .* Choose from: 0-6\."):
        saved.rollouts(at=-1, planner="oracle")
    with pytest.raises(rp.UsageError, match="No planner has worked on this run"):
        saved.rollouts()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"at": [0, 9]}, r"Can't fork at 9: the branch has 8 calls\. Choose from: 0-7\."),
        ({"at": "0 -1"}, "Can't fork at 8: call 8 is finish"),
        ({"at": 5, "max_episode_steps": 30}, "--max-episode-steps is 30"),
        ({"at": []}, "Bad option at.*at least one"),
        ({"at": -2}, "Bad option at"),
        ({"at": 1.5}, "Bad option at"),
        ({"repeats": 0}, "Bad option repeats"),
        ({"repeats": True}, "Bad option repeats"),
        ({"repeats": 20_000}, "A sweep has at most 100,000"),
        ({"repeat": 2}, "Did you mean repeats"),
        ({"branch": "other"}, "No branch 'other'. Choose from: main"),
        ({"seeds": "0-9"}, "keep the saved run's episode"),
        ({"task": 1}, "keep the saved run's episode"),
        ({"config": {"a": {"replay": "example:can"}}}, "Rollouts take no replay"),
        ({"planner": None}, "Addresses, variables and paths are not taken from a saved run"),
    ],
)
def test_bad_options_are_refused_before_anything_is_written(failed, options, message):
    with pytest.raises(rp.UsageError, match=message):
        failed.rollouts(**{"planner": "oracle", **options})
    assert os.listdir() == []


def test_nothing_is_written_within_the_source(failed, monkeypatch):
    with pytest.raises(rp.UsageError, match="within the saved run"):
        failed.rollouts(planner="oracle", output_dir=failed.output_dir / "forks")
    monkeypatch.chdir(failed.output_dir)
    assert rollout_spec(failed, {"planner": "oracle"}).directory.parent == failed.output_dir.parent


def test_a_key_goes_to_one_provider(failed):
    models = {name: {"planner": "api", "model": f"{name}:x"} for name in ("anthropic", "openai")}
    with pytest.raises(rp.UsageError, match="One key would go to two providers"):
        failed.rollouts(config=models, api_key="k" * 12)


def test_a_run_that_can_not_be_forked_says_why(session):
    with pytest.raises(rp.UsageError, match="has no call to fork at"):
        rp.load(session.output_dir).rollouts(planner="oracle")
    play_known(session, last=2)
    session.close()
    write(session.output_dir / "states.bin", "")
    with pytest.raises(rp.UsageError, match=r"states\.bin is damaged"):
        rp.load(session.output_dir).rollouts(planner="oracle")
    with registered(bare=BareStubRobot), rp.Session(**STUB | {"robot": "bare"}) as bare:
        play_known(bare, last=1)
        with pytest.raises(rp.UsageError, match="can't restore a past state"):
            rp.load(bare.output_dir).rollouts(planner="oracle")


def test_a_killed_or_growing_run_is_forked_as_it_was_opened(session):
    with ScriptedServer(KNOWN) as server:
        live = session.start(**server.options(), no_images=True, paused=True)
        live.step(), live.step()
        saved = rp.load(session.output_dir)
        live.step()
        assert saved.result.termination_reason is None
        spec = rollout_spec(saved, {"at": -1, "planner": giving_up(), "workers": 1})
        live.stop()
    session.close()
    shutil.rmtree(saved.output_dir)  # As for a worker on another machine.
    rollout = run_sweep(spec).load(at=2)
    assert [run.termination_reason for run in rollout.result.runs] == ["stopped", "finish"]
    assert [len(branch.trace) for branch in rollout.branches.values()] == [2, 3]


def test_a_model_goes_on_only_between_cells_and_is_told_of_its_limits(session):
    script = [cell(known_code(0, 2)), cell(known_code(2, 3))]
    run(session, script, policy_mode="code", max_turns=2, no_images=True)
    saved = rp.load(session.output_dir)
    options = {"base_url": "http://127.0.0.1:1", "api_key": "k" * 12}
    with pytest.warns(UserWarning, match="ended at its limit, --max-turns"):
        assert list(planned(saved, **options)["default"]) == [0, 3, 5]
    with pytest.raises(rp.UsageError, match=r"code cell of call 1.* Choose from: 0, 3, 5\."):
        saved.rollouts(at=2, **options)
    assert list(planned(saved, planner="oracle")["default"]) == list(range(6))


@pytest.mark.slow
def test_the_command_has_the_oracle_go_on_from_a_libero_run_of_the_first_release(capsys):
    before = files_of(shutil.copytree(ROOT / "tests/formats/v1/run", "run"))
    command = ["rollouts", "run", "--planner", "oracle", "--branch", "branch-2", "--out", "out"]
    assert main([*command, "--repeats", "0"]) == 2
    assert "Bad option repeats" in capsys.readouterr().err
    assert main([*command, "--at", "-1", "--workers", "1", "--quiet"]) == 0
    printed = capsys.readouterr().out
    assert "Rollouts of libero_object_swap task 2 seed 0, branch branch-2 (not solved" in printed
    assert re.search(r"default +3 +sim.step\(\) +1/1 +100% +deterministic", printed)
    assert "no rate here is a benchmark's" in printed
    rollout = rp.load_sweep("out").load(at=3)
    assert rollout.result.verdict == "solved, finish(success), privileged, intervened, assisted"
    assert [call.tool for call in rollout.trace[1:4]] == ["sim.write", "sim.step", "pick_up"]
    assert files_of("run") == before
