"""Record a plan from a solved run."""

import contextlib
import tempfile
import warnings
from collections.abc import Iterator
from typing import Any

from rpent_nb._util import files
from rpent_nb.config.fields.core import ALL_TOOLS
from rpent_nb.env.sim_thread import require_capability
from rpent_nb.errors import UsageError
from rpent_nb.planners.flash.plan import MOTIONS, POLICIES, Plan, Source
from rpent_nb.planners.flash.recording.anchors import AnchorBuilder
from rpent_nb.planners.flash.recording.pixels import with_world_point
from rpent_nb.planners.flash.recording.steps import calls_to_steps
from rpent_nb.planners.flash.recording.trial import try_plan
from rpent_nb.record.trace import RAW_WRITE, CallRecord
from rpent_nb.session.saved_run import SavedRun
from rpent_nb.session.session import Session

# In place of the run's own options, so that the recording and its trial have all that they need.
_SESSION_OPTIONS: dict[str, Any] = {
    "perception": "sim",
    "policy_mode": "tools",
    "no_images": False,
    "toolset": ALL_TOOLS,
    "disabled_tools": [],
    "hide_success": False,
    "video": False,
}


def record_and_try(saved: SavedRun, author: str | None = None) -> tuple[Plan, str | None]:
    """Turn a solved run into a plan whose targets follow objects, and try it on the run's layout.

    Args:
        saved: The run. It need not have used the cameras, because its states are rendered again.
        author: Who or what chose the calls. By default, all who moved the robot.

    Returns:
        The plan, and what `try_plan` says of it: None if it solved the task.

    Raises:
        UsageError: If the run did not solve its task, made no motion, wrote to the simulator after
            its first motion, or moved in a way that waypoints can't reproduce.
    """
    with _reopened(saved) as (session, start):
        plan = _make_plan(saved, author, session, start)
        return plan, try_plan(plan, session, start)


@contextlib.contextmanager
def _reopened(saved: SavedRun) -> Iterator[tuple[Session, int]]:
    """Give a session on a temporary copy of a solved run, and the index of its first motion."""
    name = files.relative_to_cwd(saved.output_dir)
    if not saved.result.environment_success:
        is_judged = saved.result.environment_success is not None
        outcome = "did not solve its task" if is_judged else "has no verdict"
        raise UsageError(f"{name} {outcome}. Only a solved run can be recorded.")
    require_capability(saved.result.storage.capabilities, "restorable", "record a plan")
    start = _first_motion(saved, name)
    with tempfile.TemporaryDirectory() as folder:
        # Reopening may warn about the paths in the run's options, which are not needed here.
        with warnings.catch_warnings(action="ignore"):
            session = saved.session(**_SESSION_OPTIONS, output_dir=folder)
        with session:
            if "survey" not in session.tools:
                raise UsageError(
                    f"The robot {saved.result.robot} gives no object poses, so no plan can be "
                    "recorded."
                )
            yield session, start


def _make_plan(saved: SavedRun, author: str | None, session: Session, start: int) -> Plan:
    if not all(_can_be_repeated(session, call) for call in _motions(session, start).values()):
        _redo_with_waypoints(session, start, files.relative_to_cwd(saved.output_dir))
    calls = {n: with_world_point(session, call, n) for n, call in _motions(session, start).items()}
    anchors, steps = calls_to_steps(AnchorBuilder(session, start), calls)
    result = saved.result
    return Plan(
        robot=result.robot,
        suite=result.suite,
        task=result.task,
        instruction=result.instruction,
        source=_source(saved, author),
        anchors=anchors,
        steps=steps,
    )


def _source(saved: SavedRun, author: str | None) -> Source:
    """Return who made a run's motions, and whether ground truth went into them."""
    result = saved.result
    motions = (call for call in saved.trace if call.moved and call.tool != RAW_WRITE)
    runs = [result.runs[call.run - 1] if call.run else None for call in motions]
    if author is None:
        names = ((run.model or run.planner) if run else "person" for run in runs)
        author = " and ".join(dict.fromkeys(names))
    # Ground truth in a plan that was followed is in this one too. Version 1 may not say if it was.
    from_plan = any(
        run.plan_source.privileged if run.plan_source else run.planner == "flash"
        for run in filter(None, runs)
    )
    return Source(seed=result.seed, author=author, privileged=result.privileged or from_plan)


def _first_motion(saved: SavedRun, name: str) -> int:
    """Return the index of the first motion. Simulator writes before it lay out the scene."""
    moved = [(n, call.tool == RAW_WRITE) for n, call in enumerate(saved.trace) if call.moved]
    start = next((n for n, is_write in moved if not is_write), None)
    if start is None:
        raise UsageError(f"{name} made no motion, so there is nothing to record.")
    if late := [n + 1 for n, is_write in moved if is_write and n > start]:
        raise UsageError(f"Call {late[0]} of {name} wrote to the simulator, which a plan can't do.")
    return start


def _motions(session: Session, start: int) -> dict[int, CallRecord]:
    return {n: call for n, call in enumerate(session.trace) if n >= start and call.moved}


def _can_be_repeated(session: Session, call: CallRecord) -> bool:
    was_stopped = call.result.data.get("stopped_by") == "interrupted"
    is_built_in = call.tool in MOTIONS and call.tool not in session.result.user_tools
    return is_built_in and not call.result.error and not was_stopped


def _redo_with_waypoints(session: Session, start: int, name: str) -> None:
    """Solve the task again on a new branch, with waypoints for the calls a plan can't hold."""
    calls: list[dict[str, Any]] = []
    for n, call in _motions(session, start).items():
        # The new branch numbers its calls differently, so a later `step` would name another image.
        keeps_meaning = call.arguments.get("step", -1) <= start
        if _can_be_repeated(session, call) and call.tool not in POLICIES and keeps_meaning:
            calls.append({"tool": call.tool, "arguments": call.arguments})
        else:
            calls += session.call("retrace", step=n + 1).data["calls"]
    session.rewind(start)
    for waypoint_call in calls:
        session.call(waypoint_call["tool"], **waypoint_call["arguments"])
    if not session.success:
        session.call("set_gripper", gripper=0, steps=20)  # Something may still be falling.
    if not session.success:
        if "move_arms" in session.tools:
            raise UsageError(
                f"{name} moved several arms, and a plan's waypoints follow only the first. A plan "
                f"holds: {', '.join(MOTIONS)}."
            )
        raise UsageError(
            f"{name} moved without the motion tools, and waypoints along its path do not solve the "
            f"task. A plan holds: {', '.join(MOTIONS)}."
        )
