"""Try a new plan on the layout that it was recorded from."""

import tempfile
from pathlib import Path

from rpent_nb.errors import UsageError
from rpent_nb.planners.flash import plan_store
from rpent_nb.planners.flash.plan import POLICIES, Plan
from rpent_nb.session.session import Session

NOT_TRIED = "was not tried, because it needs a VLA."


def try_plan(plan: Plan, session: Session, start: int) -> str | None:
    """Replay a plan from the cameras, on a new branch of the recorded episode.

    Args:
        plan: The plan.
        session: A copy of the episode, with every tool.
        start: The number of calls that laid out the scene.

    Returns:
        None if the plan solved the task. Otherwise what happened, to follow the plan's name.
    """
    if any(step.tool in POLICIES for step in plan.steps):
        return NOT_TRIED
    session.rewind(start)
    with tempfile.TemporaryDirectory() as folder:
        path = plan_store.write(plan, Path(folder, "plan.json"))
        try:
            result = session.run(planner="flash", plan=path, perception="rgbd")
        except UsageError as error:
            return f"could not be tried. {error}"
    if result.environment_success:
        return None
    reason = result.finish_summary or result.planner_error or result.verdict
    return f"does not solve its task on seed {plan.source.seed}, where it was recorded. {reason}"
