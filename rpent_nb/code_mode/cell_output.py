"""From how code ended to the data and the images of its result."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from rpent_nb._util import redaction
from rpent_nb._util.images import png
from rpent_nb.code_mode.execution import ExecutionOutcome
from rpent_nb.config.options import Options
from rpent_nb.env.cell_images import CellImages
from rpent_nb.env.frame import CameraImages
from rpent_nb.record.cell_result import CellResult
from rpent_nb.sandbox import wire, workspace
from rpent_nb.tools.result import ToolResult

_LOOK = "view_env_state"


def _why(outcome: ExecutionOutcome, options: Options) -> str | None:
    words: dict[wire.Stop, str] = {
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
    return words[outcome.stopped_by] if outcome.stopped_by else outcome.done.error


def summarise(
    outcome: ExecutionOutcome,
    options: Options,
    made: Sequence[tuple[str, ToolResult]],
    now: CameraImages,
    *,
    is_program: bool,
    **facts: Any,
) -> CellResult:
    """The result of code that `made` these calls. `facts` join its data."""
    error, undone = _why(outcome, options), outcome.lost and not is_program
    if undone:
        error = f"{error} Variables are as they were before this cell. Its moves stand."
    texts = {
        "output": wire.clip(outcome.output, wire.MAX_TEXT),
        "value": outcome.done.value,
        "traceback": outcome.done.traceback or None,
        "error": error,
    }
    keys = options.secrets
    data: dict[str, Any] = {
        name: redaction.redact(text, keys) for name, text in texts.items() if text is not None
    }
    facts = {
        "stopped_by": outcome.stopped_by,
        "undone": undone or None,
        "calls": len(made),
        **facts,
    }
    data |= {name: value for name, value in facts.items() if value is not None}
    if options.no_images:
        return CellResult(data)
    frames = ((tool, r.images) for tool, r in made[::-1] if isinstance(r.images, CameraImages))
    always = options.images == "on-motion"
    frame = next((one for tool, one in frames if always or tool == _LOOK or one.labels), None)
    if frame and frame.labels:  # It has only the camera that was drawn on.
        frame = dataclasses.replace(frame, cameras=now.cameras)
    if outcome.shown:
        frame = CellImages.of(
            frame or dataclasses.replace(now, cameras=()), map(png, outcome.shown)
        )
    return CellResult(data, frame or {})
