import json
import os
import secrets
import shutil
import signal
import socket
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import psutil
import pytest
from pandas.testing import assert_frame_equal

import rpent_nb as rp
from rpent_nb.cli import main
from rpent_nb.planners.flash.plan_store import BUNDLED
from rpent_nb.testing import Reply, ScriptedServer
from tests.browser import started
from tests.helpers import (
    FINISH,
    KNOWN_CALLS,
    RPENT,
    STUB_FLAGS,
    all_bytes,
    read_json,
    refusing_url,
    run_process,
    server_flags,
    wait_until,
    write,
)
from tests.sweeps.killing import Interrupting

TASK = {"robot": "stub", "suite": "stub_basket", "task": 0}
LIBERO_SWEEP = ["sweep", "--suite", "libero_object_swap", "--tasks", "2", "--seeds", "1-2"]
LIBERO_SWEEP += ["--planner", "flash", "--perception", "sim"]
READER = """import asyncio, json, os, pathlib
import rpent_nb as rp
class Reader(rp.Planner):
    async def run(self, *, prompt_bundle, toolkit, output_dir):
        note = toolkit.dispatch("read_text_file", path="memory/a/note.md").data["content"]
        toolkit.dispatch("write_text_file", path="scratch/copy.md", content=note)
        refusal = toolkit.dispatch("write_text_file", path="memory/b.md", content="").error
        toolkit.dispatch("pinch")
        seed = json.loads((output_dir / "result.json").read_text())["seed"]
        if os.environ.get("HOLD_SEED") == str(seed):  # Wait here for the test's signal.
            pathlib.Path(os.environ["HOLD_MARKER"]).touch()
            await asyncio.sleep(600)
        toolkit.dispatch("finish", status="stuck", summary=f"{note} {refusal}")
"""
LOGGER = """from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider, export
trace.set_tracer_provider(provider := TracerProvider())
exporter = export.ConsoleSpanExporter(formatter=lambda span: f"span {span.name}\\n")
provider.add_span_processor(export.SimpleSpanProcessor(exporter))
def log(episode):
    print("heard", episode.result.output_dir.is_dir())
"""
CONFIGS = """[flash]
planner = "flash"
perception = "sim"
plan = "plan.json"
[own]
planner = "own_reader.py:Reader"
memory_dir = "memory"
tools = "own_pinch.py"
[program]
policy = "policy.py"
"""


# Built once per process, because a process refuses a second `own_reader.py` from another folder.
@pytest.fixture(scope="session")
def arguments(tmp_path_factory):
    """The arguments of a sweep that needs each kind of file. It has been run once, in `first`."""
    folder = tmp_path_factory.mktemp("inputs")
    steps = [{"tool": one.name, "arguments": one.arguments} for one in KNOWN_CALLS]
    plan = read_json(BUNDLED / "libero_object_swap/2.json") | TASK | {"steps": steps, "anchors": {}}
    write(folder / "plan.json", json.dumps(plan))
    write(folder / "own_reader.py", READER)
    write(folder / "own_pinch.py", "def pinch(robo):\n    robo.set_gripper(1, 2)\n")
    write(folder / "memory/a/note.md", "A note.")
    write(folder / "policy.py", "def run(robo):\n    robo.set_gripper(1)\n")
    arguments = ["sweep", "--robot", "stub", "--suite", TASK["suite"], "--tasks", "0"]
    arguments += ["--seeds", "0-2", "--config", str(write(folder / "c.toml", CONFIGS))]
    assert main([*arguments, "--workers", "1", "--out", str(folder / "first")]) == 0
    return arguments


def first(arguments):
    return rp.load_sweep(Path(arguments[-1]).with_name("first"))


@pytest.fixture(scope="session")
def libero_sweep(tmp_path_factory):
    """A sweep of Flash on LIBERO, in which one worker ran both seeds on the same scene."""
    folder = tmp_path_factory.mktemp("libero")
    shutil.copy(BUNDLED / "libero_object_swap/2.json", folder / "plan.json")
    flags = ["--plan", str(folder / "plan.json"), "--workers", "1", "--out", str(folder / "first")]
    assert main([*LIBERO_SWEEP, *flags]) == 0
    return rp.load_sweep(folder / "first")


def assert_same(one, other):
    tables = (s.to_dataframe().drop(columns=["elapsed_s", "retries"]) for s in (one, other))
    assert_frame_equal(*tables)
    for ours, theirs in zip(one.records, other.records, strict=True):
        places = ours.directory, theirs.directory
        assert len({(place / "states.bin").read_bytes() for place in places}) == 1
        names, others = ({p.relative_to(place) for p in place.rglob("*.*")} for place in places)
        assert names == others
        assert (ours.result.options, ours.result.hashes) == (
            theirs.result.options,
            theirs.result.hashes,
        )
    assert len(list(other.output_dir.rglob("result.json"))) == len(one.records)


def test_each_configuration_gets_its_files(arguments):
    sweep = first(arguments)
    assert list(sweep.summary().solved) == [3, 0, 0]
    assert sweep.complete
    reader = sweep.load("stub_basket", 0, seed=1, config="own").result
    assert reader.finish_summary.startswith("A note. The path 'memory/b.md' is out of bounds")
    assert reader.options["memory_dir"] == str(sweep.output_dir.with_name("memory"))
    assert (sweep.output_dir / "results.csv").read_text().count("\n") == 10


def test_a_killed_sweep_resumes_to_the_same_table(arguments, tmp_path, capsys):
    def finished():
        return {p: p.stat().st_mtime_ns for p in Path("out").rglob("seed-00?/*")}

    command, kept = [*arguments, "--out", "out", "--workers", "1"], {}
    for number, how in [(1, signal.SIGINT), (2, signal.SIGKILL)]:
        temporary = tmp_path / f"temporary-{number}"
        temporary.mkdir()
        held = tmp_path / f"held-{number}"
        variables = {"TMPDIR": str(temporary), "HOLD_SEED": str(number), "HOLD_MARKER": str(held)}
        with started(RPENT, *command, log="log", **variables) as driver:
            wait_until(held.exists)
            assert main(command) == 2
            assert "Another sweep is writing to out" in capsys.readouterr().err
            workers = driver.children()
            driver.send_signal(how)
            assert driver.wait(60) == (130 if how == signal.SIGINT else -9)
            wait_until(lambda w=workers: not any(map(is_alive, w)))
        assert workers
        assert not list(temporary.iterdir())
        assert kept.items() < finished().items()
        kept = finished()

    assert main(command) == 0
    assert kept.items() < finished().items()
    assert_same(first(arguments), sweep := rp.load_sweep("out"))
    assert {a.termination_reason for r in sweep.records for a in r.attempts} == {"stopped"}
    kept = finished()
    assert main([*command, "--image-size", "64"]) == 2
    assert (main(command), finished()) == (0, kept)


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.slow
def test_ray_gives_the_same_results(arguments, libero_sweep, home):
    # With this file, Ray's head does not ask which cloud it is in.
    write(home / "ray_bootstrap_config.yaml", "provider: {type: local}")
    variables = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
    variables["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # Everything stays on loopback.
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    head = [Path(sys.executable).with_name("ray"), "start", "--head", "--block", f"--port={port}"]
    head += ["--num-cpus=2", f"--object-store-memory={2**27}", "--disable-usage-stats"]
    head += ["--include-dashboard=false"]
    with (
        tempfile.TemporaryDirectory() as folder,  # Its sockets need a short path.
        refusing_url() as nowhere,  # For the report that says that usage reports are off.
        started(
            *head,
            f"--temp-dir={folder}",
            log="head.log",
            RAY_USAGE_STATS_REPORT_URL=nowhere,
            **variables,
        ),
    ):
        wait_until(lambda: "Ray runtime started" in Path("head.log").read_text())
        address = ["--ray-address", f"127.0.0.1:{port}"]
        logger = ["--on-episode", f"{write(Path('own_logger.py'), LOGGER)}:log"]
        done = run_process(RPENT, *arguments, *address, *logger, "--out", "out", **variables)
        plan = ["--plan", libero_sweep.output_dir.with_name("plan.json"), "--workers", "1"]
        real = run_process(RPENT, *LIBERO_SWEEP, *plan, *address, "--out", "real", **variables)
        source = first(arguments).load("stub_basket", 0, 0, "flash").output_dir
        rollouts = ["rollouts", source, "--plan", Path(arguments[-1]).with_name("plan.json")]
        rollouts += ["--at", "3", "--workers", "1", "--out", "forks"]
        forked = run_process(RPENT, *rollouts, *address, **variables)
        exploring = ["sweep", *STUB_FLAGS, "--policy", Path(arguments[-1]).with_name("policy.py")]
        exploring += ["--explore", "--explore-attempts-per-session", "1", "--explore-sessions", "2"]
        explored = run_process(RPENT, *exploring, *address, "--out", "explored", **variables)
        with ScriptedServer(script := Interrupting(3)) as server:
            many = [
                "sweep",
                *STUB_FLAGS[:-2],
                "--seeds",
                "0-2",
                *server_flags(server),
                "--no-images",
            ]
            many += ["--workers", "1", "--concurrency", "3", "--out", "many"]
            killed = run_process(RPENT, *many, *address, **variables)
    assert killed.returncode == 0, killed.stderr
    assert script.asked == {0: 3, 1: 3, 2: 6}
    table = rp.load_sweep("many").to_dataframe()
    assert (list(table.turns), list(table.retries)) == ([3] * 3, [0] * 3)
    assert done.returncode == 0, done.stderr
    lines = ("heard True", "span invoke_agent", "span execute_tool pinch")
    assert [done.stdout.count(line) for line in lines] == [9, 9, 3]
    assert_same(first(arguments), rp.load_sweep("out"))
    assert rp.load_sweep("out").to_dataframe().cause.count() == 6  # Their diagnoses came too.
    assert real.returncode == 0, real.stderr
    assert_same(libero_sweep, rp.load_sweep("real"))
    assert forked.returncode == 0, forked.stderr
    rollout = rp.load_sweep("forks").load(at=3)  # Flash goes on from the same step of its plan.
    assert rollout.actions.tobytes() == rp.load(source).actions.tobytes()
    assert (rollout.result.planner.resumed_at, rollout.result.environment_success) == (3, True)
    assert explored.returncode == 0, explored.stderr
    assert rp.load_sweep("explored").attempts().attempt.tolist() == [1, 2]
    assert len(rp.Memory("memory/stub").sources) == 2
    done = run_process(RPENT, *arguments, *address, "--out", "other", **variables)
    assert (done.returncode, "Can't join the Ray cluster" in done.stderr) == (1, True)


@pytest.mark.slow  # It waits out the hang timeout three times.
def test_a_crashed_or_hung_worker_costs_one_attempt(tmp_path):
    class Faulty(rp.Planner):
        wind_down_s = 0.5

        async def run(self, *, prompt_bundle, toolkit, output_dir):
            seed = read_json(output_dir / "result.json")["seed"]
            with (tmp_path / "calls").open("a") as calls:
                calls.write(f"{seed} {os.getpid()}\n")
            toolkit.report_turn(usage={"cost": 1})
            if seed == 0:
                raise ZeroDivisionError("a bug")
            if seed == 1:
                toolkit.report_limit("timeout")
            if seed == 2 and output_dir.name.endswith("-1"):
                print("last words", flush=True)
                os.kill(os.getpid(), signal.SIGKILL)
            if seed == 3 and output_dir.name.endswith("-1"):
                os.kill(os.getpid(), signal.SIGSTOP)
            if seed == 4 and output_dir.name.endswith("-1"):
                toolkit._executor.submit(lambda: time.sleep(600))
                toolkit.report_limit("timeout")
            toolkit.dispatch("finish", status="stuck")

    sweep = rp.sweep(
        **TASK, seeds=range(5), planner=Faulty, workers=1, hang_timeout_s=3, no_images=True
    )
    frame = sweep.to_dataframe()
    assert list(frame.outcome) == ["error", "failed", "failed", "failed", "failed"]
    assert (list(frame.retries), frame.error_kind[0]) == ([2, 0, 1, 1, 1], "planner")
    assert (sweep.summary().episodes[0], sweep.summary().cost_usd[0]) == (5, 10)
    crashed, frozen, stuck = (record.attempts[0] for record in sweep.records[2:])
    assert crashed.planner_error == "The worker was ended by signal 9. last words"
    assert frozen.planner_error == stuck.planner_error == "The worker gave no sign of life for 3 s."
    assert (crashed.error_kind, rp.load(crashed.output_dir).result) == ("machine", crashed)
    pids = Counter(line.split()[1] for line in (tmp_path / "calls").read_text().splitlines())
    assert list(pids.values()) == [5, 2, 2, 1]
    assert not any(map(psutil.pid_exists, map(int, pids)))
    assert len(list(sweep.output_dir.rglob("result.json"))) == 5


def test_a_provider_that_limits_fails_and_charges():
    limited, refused = Reply(status=429), Reply("Try later.", status=500)
    script = [limited, limited, FINISH, refused, FINISH, FINISH, FINISH]
    with ScriptedServer(script) as server:
        options = {**TASK, **server.options("anthropic", "claude-opus-4-8"), "no_images": True}
        options |= {"seeds": range(4), "workers": 1, "max_retries": 0, "episode_retries": 0}
        with pytest.warns(UserWarning, match=r"stopped at \$0.01"):
            sweep = rp.sweep(**options, max_cost_usd=0.01)  # A reply costs $0.00625.
        frame = sweep.to_dataframe()
        assert list(frame.outcome) == ["failed", "error", "failed", "not_run"]
        assert (frame.error_kind[1], frame.retries.sum()) == ("provider", 0)
        with pytest.warns(UserWarning, match="stopped at"):
            rp.sweep(**options, max_cost_usd=0.01)
        assert len(server.requests) == 5
        sweep = rp.sweep(**options)
    assert (sweep.complete, list(sweep.to_dataframe().retries)) == (True, [0, 1, 0, 0])
    assert server.api_key.encode() not in all_bytes("runs")


def test_a_sweep_stops_at_an_unknown_price_and_gives_up_on_endless_errors():
    class Unpriced(rp.Planner):
        async def run(self, *, prompt_bundle, toolkit, output_dir):
            toolkit.report_turn(usage={"tokens": {"input": 5}})
            raise rp.PlannerError("The key is wrong.", "auth_failed")

    options = {"robot": "stub", "suite": TASK["suite"], "tasks": [1, 2], "planner": Unpriced}
    options |= {"no_images": True, "workers": 1, "episode_retries": 0, "output_dir": "out"}
    with pytest.raises(rp.UsageError, match="has no known price"):
        rp.sweep(**options, max_cost_usd=100)
    assert rp.load_sweep("out").summary().episodes[0] == 1
    with pytest.warns(UserWarning, match="Gave up on default.*The key is wrong"):
        summary = rp.sweep(**options).summary()
    assert (summary.errors[0], summary.not_run[0]) == (11, 9)


@pytest.mark.on_libero
def test_an_episode_of_a_sweep_is_that_of_a_session(libero_sweep, session):
    assert list(libero_sweep.summary().solved) == [2]
    assert libero_sweep.complete
    session.reset(seed=2)
    session.run(planner="flash", perception="sim")
    saved = libero_sweep.load("libero_object_swap", 2, seed=2)
    assert saved.rows.tobytes() == rp.load(session.output_dir).rows.tobytes()
