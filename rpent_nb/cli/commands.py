"""What each command does. A docstring here is the command's help. Imports wait until needed."""

import dataclasses
import json
import platform
from pathlib import Path
from typing import Any

from rpent_nb import registry
from rpent_nb.files import shown
from rpent_nb.options import Options


def run(**keywords: Any) -> int:
    """Run one episode."""
    from rpent_nb.cli.terminal import Progress
    from rpent_nb.follow import check, follow
    from rpent_nb.session import Session

    check(keywords)
    with Progress() as progress, Session(**keywords) as session:
        progress.begin(session.result)
        result = follow(session, progress.show, interval_s=0.1)
        progress.end(result)
    return {"error": 1, "stopped": 130}.get(result.termination_reason or "", 0)


def tasks(**keywords: Any) -> int:
    """List the suites, or the tasks of one."""
    options = Options.build(**keywords)
    robot = registry.robots.make(options.robot)
    if options.suite:
        for task in robot.tasks(options.suite):
            print(f"{task.index:2}  {task.instruction}")
    else:
        for suite in robot.suites():
            print(f"{suite:40} {len(robot.tasks(suite)):2} tasks")
    return 0


def tools(as_json: bool = False, **keywords: Any) -> int:
    """Describe the tools that a planner gets."""
    from rpent_nb.cli.reference import tool_reference
    from rpent_nb.toolkit import tool_table

    options = Options.build(**keywords)
    table = tool_table(registry.robots.make(options.robot), options)
    schemas = [tool.schema for _, tool in table.values()]
    if as_json:
        print(json.dumps([dataclasses.asdict(schema) for schema in schemas], indent=2))
    else:
        print(tool_reference(schemas))
    return 0


def doctor(**keywords: Any) -> int:
    """Say what is wrong with this machine, if anything."""
    from rpent_nb.robot import Check

    python = Check("Python", True, f"{platform.python_version()} on {platform.system()}")
    checks = [python, *registry.robots.make(Options.build(**keywords).robot).diagnose()]
    for check in checks:
        print(f"{'ok' if check.ok else 'FAIL':4}  {check.name:7} {check.detail}")
    return 0 if all(check.ok for check in checks) else 1


def verify(directory: Path) -> int:
    """Replay a run's actions in stock LIBERO. Exits with 0 if it agrees."""
    from rpent_nb import saved, verify

    verdict = verify.verify(saved.load(directory))
    print(verdict.message)
    return 0 if verdict.agrees else 1


def video(directory: Path, **settings: Any) -> int:
    """Write a run's mp4."""
    from rpent_nb.saved import load
    from rpent_nb.video import write_video

    print(shown(write_video(load(directory), **settings)))
    return 0


def record(directory: Path, memory_dir: Path, author: str | None, force: bool) -> int:
    """Make a plan from a solved run."""
    flash: Any = registry.planners.make("flash")
    path = flash.record(directory, memory_dir, author, force)
    print(f"Wrote {path}. Use it with --planner flash --perception sim --memory-dir {memory_dir}")
    return 0
