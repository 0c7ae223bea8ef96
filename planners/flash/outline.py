"""A plan in words."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rpent_nb.record.trace import format_call
from rpent_nb.session.flash_plans import PlanItem, PlanSummary

if TYPE_CHECKING:
    from rpent_nb.planners.flash.plan import Anchor, Plan, Step


def outline(plan: Plan) -> PlanSummary:
    """Its anchors and its steps, where they were when it was recorded."""
    source = plan.source
    return PlanSummary(
        title=plan.instruction,
        note=f"{plan.suite} task {plan.task}, {source.author}, on seed {source.seed}",
        anchors=[_anchor(name, anchor) for name, anchor in plan.anchors.items()],
        steps=[_step(plan, step) for step in plan.steps],
    )


def _anchor(name: str, anchor: Anchor) -> PlanItem:
    notes = [f"top at {[round(value, 3) for value in anchor.position]}"]
    if relation := anchor.relation:
        place = f"{relation.kind} {relation.to}" if relation.to else "at this place"
        notes.append(f"of {len(relation.rivals) + 1} alike, the one {place}")
    if anchor.after:
        notes.append(f"in sight after step {anchor.after}")
    return PlanItem(name, "; ".join(notes), anchor.position[:2])


def _step(plan: Plan, step: Step) -> PlanItem:
    arguments = plan.recorded_arguments(step)
    notes = [f"follows {step.anchor}"] * bool(step.anchor) + ["must hold"] * bool(step.holding)
    match arguments.get("xyz", arguments.get("to")):
        case [int() | float() as x, int() | float() as y, _] if abs(x) + abs(y) < 20:
            return PlanItem(format_call(step.tool, arguments), ", ".join(notes), (x, y))
    return PlanItem(format_call(step.tool, arguments), ", ".join(notes), None)
