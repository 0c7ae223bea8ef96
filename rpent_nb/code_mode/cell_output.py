"""Build the result of a cell or a program, data and images, from how its execution ended."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from rpent_nb._util import redaction
from rpent_nb._util.arrays import Image
from rpent_nb._util.images import png
from rpent_nb.code_mode.execution import ExecutionOutcome
from rpent_nb.code_mode.feedback import MadeCall, rich_facts
from rpent_nb.code_mode.namespace import CellConfig
from rpent_nb.config.options import Options
from rpent_nb.env.cell_images import CellImages, split_pictures
from rpent_nb.env.frame import CameraImages
from rpent_nb.record.cell_result import CellResult
from rpent_nb.sandbox import wire, workspace
from rpent_nb.sandbox.excerpt import Excerpt
from rpent_nb.tools.robo import Read

_VIEW_TOOL = "view_env_state"
_MEASURING_TOOL = "back_project"  # Code calls it in loops, so its image is not the cell's.


def _error_message(outcome: ExecutionOutcome, options: Options) -> str | None:
    messages: dict[wire.Stop, str] = {
        "timeout": f"The code ran past its limit of {options.code_timeout_s:g} s, and was stopped.",
        "max_calls": f"The code was stopped at its limit of {options.code_max_calls} robo calls.",
        "output": f"The code was stopped for printing over {wire.MAX_PRINTED:,} characters.",
        "memory": f"MemoryError: the code asked for more than its {options.code_memory_mb} MB.",
        "disk": f"The code was stopped: the workspace is past {workspace.MAX_BYTES // 2**20} MB or "
        f"{workspace.MAX_ENTRIES:,} files. Delete some.",
        "crash": f"The sandbox crashed ({outcome.detail}).",
        "interrupted": "The code was interrupted.",
        "rewind": "The code was stopped, because a person rewound the world.",
    }
    return messages[outcome.stopped_by] if outcome.stopped_by else outcome.done.error


def summarise(
    outcome: ExecutionOutcome,
    config: CellConfig,
    made: Sequence[MadeCall],
    now: CameraImages,
    read: Read,
    *,
    is_program: bool,
    **facts: Any,
) -> CellResult:
    """Return the result of a cell or a program, with API keys masked.

    Args:
        outcome: How the code ended.
        config: Its options give the limits to quote, the feedback, and which images to include.
        made: The calls that the code made.
        now: The cameras' images of the state that the code ended in.
        read: Gives the readings of that state.
        is_program: Whether it is a program, which has no variables to lose.
        **facts: Further keys for the result's data. Those that are None are left out.
    """
    options = config.options
    error = _error_message(outcome, options)
    undone = outcome.lost and not is_program
    if undone:
        error = f"{error} Variables are as they were before this cell. Its moves stand."
    texts = {
        "value": outcome.done.value,
        "traceback": outcome.done.traceback or None,
        "error": error,
    }
    secrets = options.secrets

    def redact(text: str) -> str:
        return redaction.redact(text, secrets)

    data: dict[str, Any] = {"output": wire.clip(redact(outcome.output), wire.MAX_TEXT)}
    for name, text in texts.items():
        if text is not None:  # The sandbox has clipped it.
            data[name] = str(Excerpt.of(text).map(redact).centred())
    facts = {
        "stopped_by": outcome.stopped_by,
        "undone": undone or None,
        "episode_finished": outcome.done.episode_finished,
        "calls": len(made),
        **facts,
    }
    if options.feedback == "rich":
        facts |= {name: redact(text) for name, text in rich_facts(made, read).items()}
    if options.hide_success:
        facts["success"] = None
    data |= {name: value for name, value in facts.items() if value is not None}
    images = {} if options.no_images else _images(outcome, options, made, now)
    return CellResult(data, images, memo=config.memo)


def _images(
    outcome: ExecutionOutcome,
    options: Options,
    made: Sequence[MadeCall],
    now: CameraImages,
) -> Mapping[str, Image]:
    """Return the images that the model would want to see: the latest of each kind."""
    frame: CameraImages | None = None
    pictures: Sequence[bytes] = ()
    for tool, _, result in made:
        if isinstance(result.images, CameraImages) and tool != _MEASURING_TOOL:
            cameras, returned = split_pictures(result.images)
            pictures = returned or pictures
            if cameras and (options.images == "on-motion" or tool == _VIEW_TOOL or cameras.labels):
                frame = cameras
    if frame and frame.labels:  # A labelled result has only the camera that was drawn on.
        frame = dataclasses.replace(frame, cameras=now.cameras)
    if outcome.cameras:
        wanted = {*outcome.cameras, *(frame or ())}
        frame = dataclasses.replace(now, cameras=tuple(name for name in now if name in wanted))
    if outcome.shown:  # The code has chosen what to show, in place of a tool's own pictures.
        pictures = [png(image) for image in outcome.shown]
    if pictures:
        return CellImages.of(frame or dataclasses.replace(now, cameras=()), pictures)
    return frame or {}
