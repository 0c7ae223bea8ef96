"""Make a plan or recipe of RPent's follow objects.

RPent names objects by phrases, for a model to ground. Here each phrase, or each place where a
recipe grasps or releases, stands for the object that was there in the layout that it was made on.
"""

import tempfile
import warnings

from pydantic import ValidationError

from rpent_nb._util.sanitize import format_validation_error
from rpent_nb.errors import UsageError, short_repr
from rpent_nb.planners.flash.plan import Anchor, Plan, Step
from rpent_nb.planners.flash.recording.anchors import AnchorBuilder
from rpent_nb.planners.flash.recording.steps import offset
from rpent_nb.planners.flash.rpent.calls import Attachment, Reading, RpentPlan
from rpent_nb.session.session import Session

_ON_OBJECT_M = 0.08
"""A reading that is further than this from every object marks a point on the table."""

_converted: dict[str, Plan] = {}  # By the `repr` of what each was made from.


def convert_once(theirs: RpentPlan) -> Plan:
    """Do as `convert` does, but keep the plan for this process's later episodes."""
    if (key := repr(theirs)) not in _converted:
        _converted[key] = convert(theirs)
    return _converted[key]


def convert(theirs: RpentPlan) -> Plan:
    """Load the scene that a plan was made on, capture a template of each anchor, and return it.

    Raises:
        UsageError: If there is no such task, or the result is not a valid plan.
    """
    plan = theirs.unanchored()
    if not theirs.attachments:
        return plan
    task = {"robot": plan.robot, "suite": plan.suite, "task": plan.task, "seed": plan.source.seed}
    readings = dict.fromkeys(attachment.reading for attachment in theirs.attachments.values())
    try:
        with (
            tempfile.TemporaryDirectory() as folder,
            Session(**task, perception="sim", output_dir=folder) as session,
        ):
            builder, instruction = AnchorBuilder(session), session.instruction
            found = {reading: _anchors(builder, reading, theirs.name) for reading in readings}
    except UsageError as error:
        raise UsageError(f"{theirs.name}: {error}") from None
    anchors = {name: anchor for _, group in found.values() for name, anchor in group.items()}
    steps = list(plan.steps)
    try:
        for index, attachment in theirs.attachments.items():
            if (name := found[attachment.reading][0]) in anchors:
                is_measured = theirs.origin.seed is not None
                steps[index] = _following(
                    steps[index], attachment, name, anchors[name], is_measured
                )
        changes = {"instruction": instruction, "anchors": anchors, "steps": steps}
        return Plan.model_validate(dict(plan) | changes)
    except ValidationError as error:
        problem = format_validation_error(error)
        raise UsageError(f"{theirs.name} makes no valid plan: {problem}") from None


def _anchors(builder: AnchorBuilder, reading: Reading, file: str) -> tuple[str, dict[str, Anchor]]:
    """Return the name of the object at a reading, and the anchors that it needs."""
    name = builder.object_at(reading.median_xy, reading.z_top or None, _ON_OBJECT_M)
    name, anchors = builder.anchors_for(name, [0]) if name else ("", {})
    if not anchors and reading.phrase:
        place, phrase = list(reading.median_xy), short_repr(reading.phrase)
        message = f"{file}: no object shows at {place}, so {phrase} is not followed."
        warnings.warn(message, stacklevel=2)
    return name, anchors


def _following(
    step: Step, attachment: Attachment, name: str, anchor: Anchor, is_measured: bool
) -> Step:
    """Return a move with its target as an offset from an anchor."""
    arguments = dict(step.arguments)
    z = arguments.pop("xyz")[2]
    # With no seed, the reading is of an unknown layout, so assume it was the object's middle.
    x, y = attachment.reading.median_xy if is_measured else anchor.position[:2]
    target = offset([x + attachment.offset[0], y + attachment.offset[1], z], anchor.position)
    return Step(
        tool=step.tool,
        arguments=arguments,
        anchor=name,
        offsets={"xyz": target},
        yaw=arguments.get("target_yaw"),
        checked=step.checked,
    )
