"""Read a run directory, whether its run ended, is still going or was killed."""

from __future__ import annotations

import contextlib
import functools
import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter, ValidationError

from rpent_nb._util import files
from rpent_nb._util.arrays import Floats
from rpent_nb._util.sanitize import format_validation_error
from rpent_nb.config.options import Options
from rpent_nb.env.cell_images import CellImages, read_shown
from rpent_nb.env.frame import CameraImages
from rpent_nb.env.image_sources import ImageSource, RedrawnImages, SceneHandle
from rpent_nb.env.interface import Edits
from rpent_nb.env.registry import robot_registry
from rpent_nb.env.render_thread import RenderThread
from rpent_nb.env.robot import Robot, Task
from rpent_nb.env.task_lookup import find_task
from rpent_nb.errors import UsageError, format_error
from rpent_nb.record.branches import Branches
from rpent_nb.record.call_tree import CallTree
from rpent_nb.record.frame_store import FrameStore
from rpent_nb.record.result import SCHEMA_VERSION, Result
from rpent_nb.record.trace import CallRecord, Trace
from rpent_nb.record.transcript import Message, repair_truncated
from rpent_nb.record.writer import (
    ACTIONS,
    ATTEMPT,
    FRAMES,
    IMAGES,
    RESULT,
    ROW_TYPE,
    STATES,
    SWEEP,
    TRACE,
    TRANSCRIPT,
)
from rpent_nb.tools.result import ImageLabel

_MAX_BYTES = 2**30
_LABELS = TypeAdapter(dict[str, list[ImageLabel]])


class RunReader:
    """A read-only view of a run directory, as it was when it was opened.

    Files other than `result.json` are read on first use, and raise `UsageError` then if they are
    damaged. Images are drawn from the saved states, and the first one loads the scene.

    Args:
        directory: The run directory.
        scene: A render thread that has the run's scene loaded already, to draw with.

    Attributes:
        output_dir: The run directory.
        result: The contents of `result.json`.

    Raises:
        UsageError: If it is not a run directory, or its result is damaged.
    """

    def __init__(self, directory: Path, scene: RenderThread[Any] | None = None) -> None:
        self.output_dir, self._loaded_scene = directory, scene
        name = next((name for name in (RESULT, ATTEMPT) if (directory / name).is_file()), None)
        if name is None:
            shown = files.relative_to_cwd(directory)
            hint = " It is a sweep: see rp.load_sweep." if (directory / SWEEP).is_file() else ""
            raise UsageError(f"{shown} is not a run directory: it has no {RESULT}.{hint}")
        try:
            self.result = Result.model_validate({**self._json(name), "output_dir": directory})
        except ValidationError as error:
            raise self._damaged(name, format_validation_error(error)) from None

    @functools.cached_property
    def robot(self) -> Robot:
        """The robot that made the run."""
        return robot_registry.make(self.result.robot)

    @functools.cached_property
    def task(self) -> Task:
        """The run's task."""
        return find_task(Options.build(**self.result.episode_options))[1]

    @functools.cached_property
    def scene(self) -> SceneHandle:
        """A handle on the task's scene, which is loaded when it is first needed."""
        return SceneHandle(self.robot, self.task).on(self._loaded_scene)

    @functools.cached_property
    def tree(self) -> CallTree:
        """The calls of every branch."""
        storage = self.result.storage
        heads = [head for head in (storage.head, *storage.branches.values()) if head is not None]
        last = max(heads, default=-1)  # Any later call was made after the result was read.
        calls: dict[int, CallRecord] = {}
        edits_by_state: dict[int, Edits] = {}  # The model edits at each call's final state.
        for line in self._lines():
            # Skip a half-written line. If a branch needs it, the check below raises.
            with contextlib.suppress(KeyError, TypeError, ValidationError):
                if line["id"] > last or line["id"] in calls:
                    continue
                inherited = {} if line["parent"] is None else calls[line["parent"]].model_edits
                edits_by_state[line["state"]] = line.setdefault("model_edits", inherited)
                images = self._images(line, edits_by_state) if line["images"] else {}
                calls[line["id"]] = CallRecord.from_json(line, images)
        for head in heads:
            if head not in calls:
                raise self._damaged(TRACE, f"call {head}, or one before it, is missing or torn.")
        return CallTree(storage, calls.values())

    @property
    def trace(self) -> Trace:
        """The current branch's calls, up to the last one that finished."""
        return Trace(self.tree.path)

    @property
    def branches(self) -> Branches:
        """Every branch, by name."""
        return Branches(self.tree, self.result, self.frame)

    @functools.cached_property
    def transcript(self) -> list[Message]:
        """The prompts and the conversation of every run."""
        if not (self.output_dir / TRANSCRIPT).exists():
            return []
        try:
            items = enumerate(self._json(TRANSCRIPT)["messages"])
            return [Message.model_validate({**item, "id": index}) for index, item in items]
        except (ValidationError, KeyError, TypeError) as error:
            raise self._damaged(TRANSCRIPT, format_error(error)) from error

    @functools.cached_property
    def actions(self) -> Floats:
        """The current branch's actions, settling steps first. Shape (count, action_size)."""
        storage = self.result.storage
        if not self.began:
            return np.empty((0, 0))
        try:
            actions: Floats = np.load(self.output_dir / ACTIONS, allow_pickle=False)
        except (OSError, ValueError, EOFError) as error:
            raise self._damaged(ACTIONS, format_error(error)) from error
        count = storage.settling_steps + self.result.steps
        if actions.ndim != 2 or actions.shape[1] != storage.action_size or len(actions) < count:
            raise self._damaged(ACTIONS, f"{count} x {storage.action_size} numbers were expected.")
        if actions.dtype.kind != "f" or not np.isfinite(actions).all():
            raise self._damaged(ACTIONS, "it holds something other than finite numbers.")
        return actions[:count]  # A kill can leave it one call ahead of the result.

    @property
    def began(self) -> bool:
        """Whether the episode began. False if the process ended while the scene was loading."""
        return self.result.storage.state_size > 0

    @property
    def last_row(self) -> int:
        """The index of the recorded state that the current branch ends in."""
        return self.trace[-1].state if self.trace else 0

    def state(self, row: int) -> Floats:
        """Return a recorded simulator state, shape (state_size,).

        Args:
            row: Its index in `states.bin`, such as a call's `state`. 0 is the settled start.

        Raises:
            UsageError: If there is no such state.
        """
        if not 0 <= row < len(self.rows):
            raise self._damaged(STATES, f"state {row} is missing.")
        return self.rows[row, self.result.storage.action_size :]

    def stepped_actions(self) -> Floats:
        """Return the current branch's actions as `states.bin` has them, without settling steps."""
        self.state(self.last_row)  # Raises if the file is too short.
        actions = self.rows[self.trace.rows(), : self.result.storage.action_size]
        return actions[~np.isnan(actions[:, 0])]

    def frame(self, row: int, size: int) -> CameraImages:
        """Return the cameras' images of a recorded state. Each is drawn on first access.

        Args:
            row: The state's index, such as a call's `state`.
            size: The images' longer side, in pixels.
        """
        return self._frame(row, size, self.row_edits[row])

    @functools.cached_property
    def row_edits(self) -> list[Edits]:
        """The edits to the simulator's model that applied at each recorded state, by index."""
        edits: list[Edits] = [{}] * len(self.rows)
        for call in self.tree.calls.values():
            self.state(max(call.state, call.rows[1] - 1))  # Raises if the file is too short.
            edits[slice(*call.rows)] = [call.model_edits] * len(range(*call.rows))
        return edits

    @functools.cached_property
    def rows(self) -> Floats:
        """The table in `states.bin`, shape (count, action_size + state_size).

        Each row is an action (NaN if there was none), then the state that it led to.
        """
        if not self.began:
            raise UsageError(
                f"{files.relative_to_cwd(self.output_dir)} ended before its scene had loaded."
            )
        width = self.result.storage.action_size + self.result.storage.state_size
        try:
            numbers = np.fromfile(self.output_dir / STATES, ROW_TYPE)
        except OSError as error:
            raise self._damaged(STATES, format_error(error)) from error
        return numbers[: len(numbers) // width * width].reshape(-1, width)

    def _frame(self, row: int, size: int, edits: Edits) -> CameraImages:
        storage = self.result.storage
        source: ImageSource
        if "redrawable" in storage.capabilities:
            source = RedrawnImages(self.scene, self.state(row), edits)
        else:
            source = self._frames.source(row)
        return CameraImages(source, row, storage.cameras, size)

    @functools.cached_property
    def _frames(self) -> FrameStore:
        return FrameStore(self.output_dir / FRAMES, self.result.storage.cameras)

    def _images(self, line: dict[str, Any], edits_by_state: dict[int, Edits]) -> CameraImages:
        stored = line["images"]
        # A cell's images show the state after its calls, which is later than its own `state`.
        edits = edits_by_state.get(stored["state"], line["model_edits"] if stored["state"] else {})
        frame = self._frame(stored["state"], stored["size"], edits)
        if tags := stored.get("tags"):
            shown = tuple(camera for camera in frame if camera in stored["cameras"])
            frame = replace(frame, cameras=shown, labels=_LABELS.validate_python(tags))
        if not stored.get("pictures"):
            return frame
        pictures = read_shown(self.output_dir / IMAGES, line["id"], stored["pictures"])
        return CellImages.of(frame if stored["cameras"] else replace(frame, cameras=()), pictures)

    def _lines(self) -> Iterator[dict[str, Any]]:
        for text in files.read_text(self.output_dir / TRACE, _MAX_BYTES).split("\n"):
            with contextlib.suppress(ValueError, RecursionError):
                yield json.loads(text)

    def _json(self, name: str) -> dict[str, Any]:
        text = files.read_text(self.output_dir / name, _MAX_BYTES)
        text = repair_truncated(text) if name == TRANSCRIPT else text
        return files.parse_versioned(
            text, files.relative_to_cwd(self.output_dir / name), SCHEMA_VERSION
        )

    def _damaged(self, name: str, why: str) -> UsageError:
        return UsageError(f"{files.relative_to_cwd(self.output_dir / name)} is damaged: {why}")

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.result.episode}: {self.result.verdict}>"
