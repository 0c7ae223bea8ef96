"""The commands of `rpent`. Each returns an exit status, and its docstring is its help text.

Commands import what they need when they run, so that `rpent --help` stays quick.
"""

import dataclasses
import json
import os
import platform
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rpent_nb._util.files import relative_to_cwd
from rpent_nb._util.sanitize import printable
from rpent_nb.config.options import Options
from rpent_nb.config.spelling import typed_path
from rpent_nb.errors import UsageError
from rpent_nb.memory.keywords import with_memory
from rpent_nb.runner.registry import planner_registry, register_planner
from rpent_nb.session.code_mode_commands import for_play

if TYPE_CHECKING:
    from rpent_nb.record.result import Result
    from rpent_nb.session.exploring.exploration import Exploration
    from rpent_nb.sweeps.spec import SweepSpec


def _exit_status(result: "Result") -> int:
    return {"error": 1, "drift": 1, "stopped": 130}.get(result.termination_reason or "", 0)


def run(**keywords: Any) -> int:
    """Run one episode."""
    from rpent_nb.cli.progress import TerminalProgress
    from rpent_nb.cli.steering import steer
    from rpent_nb.session.progress import open_for_run, run_with_progress

    options = Options.build(**keywords)
    if options.dashboard:
        from rpent_nb.cli.dashboard import serve

        return _exit_status(serve(keywords))
    keywords = with_memory(Options.given(keywords))
    interactive = options.interactive
    with TerminalProgress(spinner=not interactive) as progress, open_for_run(keywords) as session:
        progress.begin(session.result)
        result = run_with_progress(
            session,
            progress.show,
            0.1,
            steer if interactive else None,
            started=lambda: progress.show_folder(session.output_dir),
            ended=progress.end,
        )
        if session.exploration:
            _print_exploration(session.exploration, keywords["memory_dir"])
    return _exit_status(result)


def _print_exploration(exploration: "Exploration", memory_dir: Path) -> None:
    memory = relative_to_cwd(typed_path(memory_dir).absolute())
    print(
        f"\nExploration: {exploration.verdict}. Saved in {relative_to_cwd(exploration.output_dir)}"
    )
    if report := exploration.merged:
        print(printable(" ".join([report.summary, *report.notices, f"The memory is {memory}."])))
    else:
        print(f"To publish its drafts: rpent memory merge --memory-dir {shlex.quote(memory)}")


def play(**keywords: Any) -> int:
    """Run one episode in code mode: the model writes Python against `robo`."""
    return run(**for_play(keywords))


def sweep(**keywords: Any) -> int:
    """Run many episodes. The same command again runs only what is left."""
    from rpent_nb.sweeps.spec import SweepSpec

    return _run_and_print(SweepSpec.of(keywords))


def rollouts(directory: Path, **keywords: Any) -> int:
    """Fork a saved run after chosen calls, several times each, and print the success from each."""
    from rpent_nb.session.saved_run import load
    from rpent_nb.sweeps.rollouts.spec import rollout_spec

    return _run_and_print(rollout_spec(load(directory), keywords))


def _run_and_print(spec: "SweepSpec") -> int:
    from rpent_nb.cli.tables import print_results
    from rpent_nb.sweeps.launch import run_sweep

    print(f"Saving in {relative_to_cwd(spec.directory)}", flush=True)
    results = run_sweep(spec)
    requested = set(spec.manifest.entries())
    print_results(results)
    outcomes = {record.outcome for record in results.records if record.entry in requested}
    return 1 if outcomes & {"error", "damaged"} else 0


def report(directory: Path, path: str | None = None) -> int:
    """Print a sweep's tables, and write them as one self-contained HTML page."""
    from rpent_nb.cli.tables import print_results
    from rpent_nb.sweeps.results import Sweep

    results = Sweep(Path(os.path.expanduser(directory)).absolute())
    is_folder = path and path.endswith(os.sep)
    written = results.report(path and f"{typed_path(path)}{os.sep if is_folder else ''}")
    print_results(results)
    print(f"Wrote {relative_to_cwd(written)}")
    return 0


def diagnose(directory: Path, branch: str | None = None) -> int:
    """Say why a saved run failed, or count the causes of a sweep's failures."""
    from rpent_nb.cli.tables import print_failures
    from rpent_nb.record.writer import SWEEP
    from rpent_nb.session.saved_run import load
    from rpent_nb.sweeps.results import load_sweep

    if not (Path(os.path.expanduser(directory)) / SWEEP).is_file():
        for line in str(load(directory).diagnose(branch)).split("\n"):
            print("  " * line.startswith(" ") + printable(line))
    elif branch is not None:
        raise UsageError(f"--branch is for one run, and {relative_to_cwd(directory)} is a sweep.")
    else:
        print_failures(load_sweep(directory))
    return 0


def runs(**keywords: Any) -> int:
    """List the runs and sweeps under a folder, newest first."""
    from rpent_nb.cli import run_list
    from rpent_nb.run_list import SHOWN_ROWS, RunList

    found = run_list.find(**keywords)
    if isinstance(found, RunList):
        run_list.print_list(found, keywords.get("limit", SHOWN_ROWS))
    else:
        run_list.print_entry(found)
    return 0


def generate(**keywords: Any) -> int:
    """Ask a model for one whole program, with no feedback, and save it as policy.py."""
    from rpent_nb.session.code_mode_commands import generate

    print(relative_to_cwd(generate(**keywords)))
    return 0


def lab(folder: Path, port: int | None = None, no_browser: bool = False) -> int:
    """Copy the tutorials here, and open JupyterLab."""
    from rpent_nb.cli.lab import launch

    launch(folder, port, browser=not no_browser)


def mcp(**keywords: Any) -> int:
    """Serve one episode's tools to an MCP client, over stdio."""
    from rpent_nb.session.attachment import with_served_episode
    from rpent_nb.session.session import Session

    keywords = with_served_episode(keywords)
    planner: Any = planner_registry.make("mcp")
    register_planner("mcp", lambda: planner)  # The run gets the one that is listening.
    planner.listen(Options.build(**keywords))
    with Session(**keywords, planner="mcp") as session:
        result = session.run()
        print(
            f"rpent: {result.headline}. Saved in {relative_to_cwd(result.output_dir)}",
            file=sys.stderr,
        )
        planner.linger()
    return _exit_status(result)


def check(as_json: bool = False, **keywords: Any) -> int:
    """Test a planner's connection with the smallest real request. Exits with 0 if it works."""
    from rpent_nb.runner.connection_check import check_llm

    connection = check_llm(**keywords)
    if as_json:
        print(connection.model_dump_json(indent=2))
    else:
        for name, value in connection:
            if value is not None and name != "ok":
                print(f"{name:19}{printable(str(value))}")
    return 0 if connection.ok else 1


def prompts(**keywords: Any) -> int:
    """Print the prompts that a planner gets."""
    from rpent_nb.env.task_lookup import find_task
    from rpent_nb.runner.prompts import render_prompts

    options = Options.build(**with_memory(Options.given(keywords)))
    print(render_prompts(*find_task(options), options, None))
    return 0


def tasks(**keywords: Any) -> int:
    """List the suites, or the tasks of one."""
    from rpent_nb.env.registry import robot_registry
    from rpent_nb.env.task_lookup import find_suite, find_task

    options = Options.build(**keywords)
    robot = robot_registry.make(options.robot)
    if options.bddl:
        print(f" 0  {printable(find_task(options)[1].instruction)}")
    elif options.suite:
        for task in robot.tasks(find_suite(robot, options.suite)):
            print(f"{task.index:2}  {task.instruction}")
    else:
        for suite in robot.suites():
            print(f"{suite:40} {len(robot.tasks(suite)):2} tasks")
    return 0


def tools(as_json: bool = False, **keywords: Any) -> int:
    """Describe the tools that a planner gets."""
    from rpent_nb.cli.reference import tool_reference
    from rpent_nb.env.registry import robot_registry
    from rpent_nb.env.task_lookup import find_suite
    from rpent_nb.episode.tool_table import model_visible_tools

    options = Options.build(**keywords)
    robot = robot_registry.make(options.robot)
    if options.suite:  # A robot's arms, and so its tools, may depend on the suite.
        find_suite(robot, options.suite)
    table = model_visible_tools(robot, options)
    schemas = [tool.schema for tool in table.values()]
    if as_json:
        print(json.dumps([dataclasses.asdict(schema) for schema in schemas], indent=2))
    else:
        print(tool_reference(schemas))
    return 0


def doctor(**keywords: Any) -> int:
    """Say what is wrong with this machine, if anything."""
    from rpent_nb.env.registry import robot_registry
    from rpent_nb.env.robot import Diagnostic
    from rpent_nb.sandbox import backends

    python = Diagnostic("Python", True, f"{platform.python_version()} on {platform.system()}")
    checks = [python, *robot_registry.make(Options.build(**keywords).robot).diagnose()]
    checks.append(backends.diagnose())
    for check in checks:
        print(f"{'ok' if check.ok else 'FAIL':4}  {check.name:7} {check.detail}")
    return 0 if all(check.ok for check in checks) else 1


def verify(directory: Path) -> int:
    """Replay a run's actions in the unmodified benchmark. Exits with 0 if it agrees."""
    from rpent_nb.export import verify
    from rpent_nb.session import saved_run

    verdict = verify.verify(saved_run.load(directory))
    print(verdict.message)
    return 0 if verdict.agrees else 1


def video(directory: Path, path: Path | None = None, **settings: Any) -> int:
    """Write a run's mp4."""
    from rpent_nb.export.video import write_video
    from rpent_nb.session.output_location import video_location
    from rpent_nb.session.saved_run import load

    saved = load(directory)
    print(relative_to_cwd(write_video(saved, path or video_location(saved.output_dir), **settings)))
    return 0


def export(directory: Path, path: Path, **settings: Any) -> int:
    """Write runs as a training set, or one run as a script or a notebook that reproduces it."""
    from rpent_nb.export.training_set import export_training_set, is_script
    from rpent_nb.session.saved_run import load

    if is_script(path, settings):
        print(relative_to_cwd(Path(load(directory).export(path, **settings))))
    else:
        print(export_training_set(directory.absolute(), path, settings))
    return 0
