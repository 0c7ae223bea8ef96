"""Put MuJoCo's errors and warnings into words that say what to correct."""

import itertools
import logging

import mujoco
import numpy as np
from numpy.typing import NDArray

from rpent_nb.env.interface import Edits
from rpent_nb.robots.mujoco_sim.model_diff import only_affects_appearance

_WARNING = mujoco.mjtWarning
# MuJoCo's warnings about a NaN or a huge value. It goes on after each, from a state that it has
# reset or with no controls.
_DIVERGENCES = {
    int(_WARNING.mjWARN_BADQPOS): "position",
    int(_WARNING.mjWARN_BADQVEL): "velocity",
    int(_WARNING.mjWARN_BADQACC): "acceleration",
    int(_WARNING.mjWARN_BADCTRL): "control",
}
# The arena has no room for the constraints, and MuJoCo goes on without any. Between this warning
# and those above lies only one that drawing gives.
_ARENA_FULL = int(_WARNING.mjWARN_CNSTRFULL)
_MOST_EDITS_SHOWN = 4


def log_warnings() -> None:
    """Send MuJoCo's warnings to `logging`, unless the program has a handler of its own for them.

    By default, MuJoCo appends them to a file `MUJOCO_LOG.TXT` in the working directory.
    """
    if mujoco.get_mju_user_warning() is None:
        logger = logging.getLogger(__name__)
        mujoco.set_mju_user_warning(lambda message: logger.warning("MuJoCo: %s", message))


def fatal_warning_counts(data: mujoco.MjData) -> NDArray[np.int32]:
    """Return a view of how often MuJoCo has given each warning that makes a step wrong."""
    return data.warning.number[_ARENA_FULL : max(_DIVERGENCES) + 1]


def describe_fatal_warning(model: mujoco.MjModel, data: mujoco.MjData) -> str:
    """Say what MuJoCo warned of. One of `fatal_warning_counts` must be above zero."""
    if data.warning[_ARENA_FULL].number:
        return (
            f"MuJoCo's arena of {model.narena} bytes has no room for the constraints. Raise "
            '`<size memory="..."/>` in the model.'
        )
    warning = next(kind for kind in _DIVERGENCES if data.warning[kind].number)
    index = data.warning[warning].lastinfo
    if warning == _WARNING.mjWARN_BADCTRL:
        owner = f"actuator {model.actuator(index).name or index}"
    else:
        addresses = model.jnt_qposadr if warning == _WARNING.mjWARN_BADQPOS else model.jnt_dofadr
        joint = int(np.searchsorted(addresses, index, side="right")) - 1
        owner = f"joint {model.joint(joint).name or joint}"
    return f"The physics diverged: the {_DIVERGENCES[warning]} of {owner} became NaN or huge."


def describe_fatal_error(message: object) -> str:
    """Return the message of a fatal MuJoCo error as one sentence."""
    return f"MuJoCo failed: {' '.join(str(message).split()).rstrip('.')}."


def describe_edits(edits: Edits) -> str:
    """Name the edits that may have made a step fail, after a space. With none, return ""."""
    paths = [path for path in edits if not only_affects_appearance([path])]
    if not paths:
        return ""
    # Show one value of each field, since one write can change a whole array.
    by_field = [list(group) for _, group in itertools.groupby(paths, key=_field_of)]
    shown = [group[0] for group in by_field[:_MOST_EDITS_SHOWN]]
    listed = ", ".join(f"{path} = {edits[path]:g}" for path in shown)
    if len(paths) > len(shown):
        listed += f" and {len(paths) - len(shown)} more"
    return f" The model was edited ({listed}): correct that, or rewind to before it."


def _field_of(path: str) -> str:
    return path.partition("[")[0]
