"""Replace the pixels in a run's calls by the world points that they showed.

A pixel means nothing in another layout, but a point can follow an anchor like any other target.
"""

import dataclasses

from rpent_nb.planners.flash.plan import POINTING
from rpent_nb.record.trace import CallRecord
from rpent_nb.session.session import Session


def with_world_point(session: Session, call: CallRecord, n: int) -> CallRecord:
    """Return a pointing tool's call with `xyz` in place of `point` and `step`, or any other as is.

    It names its `camera` if, and only if, it was given a pixel. Replay then looks for one too.

    Args:
        session: The session that holds the episode.
        call: A motion.
        n: Its index in the trace.
    """
    if call.tool not in POINTING:
        return call
    arguments = dict(call.arguments)
    step = arguments.pop("step", -1)
    camera = arguments.pop("camera", session.result.storage.cameras[0])
    if pixel := arguments.pop("point", None):
        # The call may have been made by a run with another image size.
        scale = session.options.image_side / (call.image_side or session.options.image_side)
        row, col = (int((value + 0.5) * scale) for value in pixel)
        image = {"camera": camera, "step": n if step == -1 else step}
        xyz = session.call("back_project", row=row, col=col, **image).data["xyz"]
        arguments |= {"xyz": xyz, "camera": camera}
    return dataclasses.replace(call, arguments=arguments)
