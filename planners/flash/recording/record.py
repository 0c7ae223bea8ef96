"""Record a plan from a solved run."""

import tempfile
import warnings
from typing import Any

from rpent_nb._util import files
from rpent_nb.errors import UsageError
from rpent_nb.planners.flash.plan import MOTIONS, POLICIES, Plan, Source
from rpent_nb.planners.flash.recording.anchors import AnchorBuilder
from rpent_nb.planners.flash.recording.steps import calls_to_steps
from rpent_nb.record.trace import RAW_WRITE, CallRecord
from rpent_nb.session.saved_run import SavedRun
from rpent_nb.session.session import Session


def record(saved: SavedRun, author: str | None = None) -> Plan:
    """Turn a solved run into a plan, with its targets relative to the objects that it acted on.

    Args:
        saved: The run. It need not have used the cameras, because its states are rendered again.
        author: Who or what chose the calls. By default, all who moved the robot.

    Raises:
        UsageError: If the run did not solve its task, made no motion, wrote to the simulator after
            its first motion, or moved in a way that waypoints can't reproduce.
    """
    result = saved.result
    name = files.relative_to_cwd(saved.output_dir)
    if not result.environment_success:
        raise UsageError(f"{name} did not solve its task. Only a solved run can be recorded.")
    start = _first_motion(saved, name)
    with tempfile.TemporaryDirectory() as folder:
        # Reopening may warn about the paths in the run's options, which are not needed here.
        with warnings.catch_warnings(action="ignore"):
            session = saved.session(
                perception="sim", no_images=False, disabled_tools=[], output_dir=folder
            )
        with session:
            motions = _motions(session, start).values()
            if not all(_can_be_repeated(session, call) for call in motions):
                _redo_with_waypoints(session, start, name)
            anchors, steps = calls_to_steps(AnchorBuilder(session, start), _motions(session, start))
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
        if _can_be_repeated(session, call) and call.tool not in POLICIES:
            calls.append({"tool": call.tool, "arguments": call.arguments})
        else:
            calls += session.call("retrace", step=n + 1).data["calls"]
    session.rewind(start)
    for waypoint_call in calls:
        session.call(waypoint_call["tool"], **waypoint_call["arguments"])
    if not session.success:
        session.call("set_gripper", gripper=0, steps=20)  # Something may still be falling.
    if not session.success:
        raise UsageError(
            f"{name} moved without the motion tools, and waypoints along its path do not solve the "
            f"task. A plan holds: {', '.join(MOTIONS)}."
        )
