"""Read a run directory, whether its run ended, is still going or was killed."""

from __future__ import annotations

import contextlib
import functools
import json
import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter, ValidationError

from rpent_nb._util import files
from rpent_nb._util.arrays import Floats
from rpent_nb._util.sanitize import format_validation_error
from rpent_nb.config.options import Options
from rpent_nb.env import ground_truth
from rpent_nb.env.cell_images import CellImages, read_shown
from rpent_nb.env.frame import CameraImages
from rpent_nb.env.image_sources import ImageSource, RedrawnImages, SceneHandle
from rpent_nb.env.interface import Edits, EnvSpec
from rpent_nb.env.registry import robot_registry
from rpent_nb.env.render_thread import RenderThread
from rpent_nb.env.robot import Robot, Task
from rpent_nb.env.task_lookup import find_task
from rpent_nb.errors import UsageError, format_error, pluralize
from rpent_nb.record import migration
from rpent_nb.record.branches import Branches
from rpent_nb.record.call_tree import CallTree
from rpent_nb.record.frame_store import FrameStore
from rpent_nb.record.result import SCHEMA_VERSION, Result, StorageInfo
from rpent_nb.record.trace import CallRecord, Trace
from rpent_nb.record.transcript import Message
from rpent_nb.record.writer import (
    ACTIONS,
    ATTEMPT,
    FRAMES,
    IMAGES,
    LOG,
    RESULT,
    ROW_TYPE,
    SPEC,
    STATES,
    SWEEP,
    TOOLS,
    TRACE,
    TRANSCRIPT,
    V1_TRANSCRIPT,
)
from rpent_nb.tools.result import ImageLabel
from rpent_nb.tools.schema import ToolSchema

_MAX_BYTES = 2**30
_LABELS = TypeAdapter(dict[str, list[ImageLabel]])


class RunReader:
    """A read-only view of a run directory, as it was when it was opened.

    Files other than `result.json` are read on first use, and raise `UsageError` then if they are
    damaged. Images are drawn from the saved states, and the first one loads the scene.

    A version 1 directory is migrated in memory.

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
        if self._is_v1:
            self.result = self._migrated_result()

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
        edits_by_state: dict[int, Edits] = {}  # The model edits at each call's final state.

        def images_of(line: dict[str, Any]) -> Mapping[str, Any]:
            edits_by_state[line["state"]] = line["model_edits"]
            if "redrawable" not in self.result.storage.capabilities:
                self._frames.expect(line["state"])
            return self._images(line, edits_by_state) if line["images"] else {}

        return self._read_tree(images_of)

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
        if self._is_v1:
            messages, is_whole = self._v1_transcript
        else:
            messages, is_whole = self._read_transcript()
        if not is_whole:
            name = V1_TRANSCRIPT if self._is_v1 else TRANSCRIPT
            damage = self._damaged(name, f"it is cut after {pluralize(len(messages), 'message')}.")
            warnings.warn(str(damage), stacklevel=3)
        return messages

    @functools.cached_property
    def tools(self) -> list[ToolSchema]:
        """The schema of each tool that was offered or called. `Message.tools` indexes this list.

        It is empty for a version 1 directory.
        """
        try:
            return TypeAdapter(list[ToolSchema]).validate_python(self._all_lines(TOOLS))
        except ValidationError as error:
            raise self._damaged(TOOLS, format_validation_error(error)) from None

    @functools.cached_property
    def spec(self) -> EnvSpec | None:
        """The robot's action size, control rate, cameras and arms.

        It is None for a version 1 directory, and if the episode never began.
        """
        if self._is_v1 or not self.began:
            return None
        try:
            return TypeAdapter(EnvSpec).validate_json(
                files.read_text(self.output_dir / SPEC, _MAX_BYTES)
            )
        except ValidationError as error:
            raise self._damaged(SPEC, format_validation_error(error)) from None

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
        ground_truth.note_read("read a saved state")
        return self._state(row)

    def stepped_actions(self) -> Floats:
        """Return the current branch's actions as `states.bin` has them, without settling steps."""
        self._state(self.last_row)  # Raises if the file is too short.
        actions = self._rows[self.trace.rows(), : self.result.storage.action_size]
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
        edits: list[Edits] = [{}] * len(self._rows)
        for call in self.tree.calls.values():
            self._state(max(call.state, call.rows[1] - 1))  # Raises if the file is too short.
            edits[slice(*call.rows)] = [call.model_edits] * len(range(*call.rows))
        return edits

    @property
    def rows(self) -> Floats:
        """The table in `states.bin`, shape (count, action_size + state_size).

        Each row is an action (NaN if there was none), then the state that it led to.
        """
        ground_truth.note_read("read the saved states")
        return self._rows

    def _state(self, row: int) -> Floats:
        if not 0 <= row < len(self._rows):
            raise self._damaged(STATES, f"state {row} is missing.")
        return self._rows[row, self.result.storage.action_size :]

    @functools.cached_property
    def _rows(self) -> Floats:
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
            source = RedrawnImages(self.scene, self._state(row), edits)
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

    def _read_tree(self, images_of: Callable[[dict[str, Any]], Mapping[str, Any]]) -> CallTree:
        storage = self.result.storage
        heads = [head for head in (storage.head, *storage.branches.values()) if head is not None]
        if self._is_v1:
            text = files.read_text(self.output_dir / TRACE, _MAX_BYTES)
            lines = migration.trace_lines(text, max(heads, default=-1))
            migration.assign_runs(lines, self._v1_messages_if_readable())
        else:
            lines = self._lines(TRACE)
        calls: dict[int, CallRecord] = {}
        try:
            for line in lines:  # A later line with the same id replaces the earlier one.
                inherited = {} if line["parent"] is None else calls[line["parent"]].model_edits
                line.setdefault("model_edits", inherited)
                calls[line["id"]] = CallRecord.from_json(line, images_of(line))
            for head in heads:
                if head not in calls:
                    raise self._damaged(
                        TRACE, f"call {head}, or one before it, is missing or torn."
                    )
            self._require_all(TRACE, lines)
            return CallTree(storage, calls.values())
        except (KeyError, TypeError, ValidationError) as error:
            raise self._damaged(TRACE, f"a call is incomplete ({format_error(error)}).") from error

    def _read_transcript(self) -> tuple[list[Message], bool]:
        """Return the messages, and whether they are all there. Only the last line may be lost."""
        lines = self._lines(TRANSCRIPT)
        missing = self.result.storage.lines.get(TRANSCRIPT, 0) - len(lines)
        if missing > 1:
            self._require_all(TRANSCRIPT, lines)
        by_id: dict[object, dict[str, Any]] = {}
        for line in lines:
            by_id.setdefault(str(line.get("id")), {}).update(line)
        return self._validate_messages(TRANSCRIPT, list(by_id.values())), not missing

    def _validate_messages(self, name: str, items: Any) -> list[Message]:
        try:
            return [Message.model_validate({**item, "id": n}) for n, item in enumerate(items)]
        except (ValidationError, TypeError) as error:
            raise self._damaged(name, format_error(error)) from error

    def _lines(self, name: str) -> list[dict[str, Any]]:
        """Parse the lines of a JSON Lines file that the result counts, or as many as it has."""
        if not (count := self.result.storage.lines.get(name, 0)):
            return []
        texts = files.read_text(self.output_dir / name, _MAX_BYTES).split("\n")
        numbered = [(number, text) for number, text in enumerate(texts, 1) if text.strip()]
        lines = []
        for number, text in numbered[:count]:
            try:
                lines.append({**json.loads(text)})
            except (ValueError, TypeError, RecursionError):
                if number < len(texts):  # Otherwise the file was cut in this line.
                    raise self._damaged(name, f"line {number} is not valid JSON.") from None
        return lines

    def _all_lines(self, name: str) -> list[dict[str, Any]]:
        self._require_all(name, lines := self._lines(name))
        return lines

    def _require_all(self, name: str, lines: list[dict[str, Any]]) -> None:
        if len(lines) < (count := self.result.storage.lines.get(name, 0)):
            raise self._damaged(name, f"it has {len(lines)} of its {count} lines.")

    def _json(self, name: str) -> dict[str, Any]:
        text = files.read_text(self.output_dir / name, _MAX_BYTES)
        shown = files.relative_to_cwd(self.output_dir / name)
        return files.parse_versioned(text, shown, SCHEMA_VERSION)

    # Version 1

    @property
    def _is_v1(self) -> bool:
        return self.result.schema_version == 1

    @functools.cached_property
    def _v1_transcript(self) -> tuple[list[Message], bool]:
        """The messages, and whether they are all there. A kill could cut the last one."""
        path = self.output_dir / V1_TRANSCRIPT
        if self.result.planner is None and not path.exists():
            return [], True
        text = files.read_text(path, _MAX_BYTES)
        repaired = migration.repair_truncated(text)
        content = files.parse_versioned(repaired, files.relative_to_cwd(path), 1)
        messages = self._validate_messages(V1_TRANSCRIPT, content.get("messages"))
        migration.list_calls(messages)
        was_killed = self.result.termination_reason in (None, "stopped")
        return messages, was_killed or repaired == text

    def _v1_messages_if_readable(self) -> list[Message]:
        with contextlib.suppress(UsageError):  # `transcript` raises it.
            return self._v1_transcript[0]
        return []

    def _migrated_result(self) -> Result:
        tree, log = CallTree(StorageInfo(branch=self.result.storage.branch)), ""
        if self.result.planner:
            with contextlib.suppress(UsageError):  # `trace` raises it.
                tree = self._read_tree(lambda _: {})
            with contextlib.suppress(UsageError):
                log = files.read_text(self.output_dir / LOG, _MAX_BYTES)
        try:
            return migration.with_runs(self.result, tree, self._v1_messages_if_readable(), log)
        except ValidationError as error:
            raise self._damaged(TRACE, format_validation_error(error)) from None

    def _damaged(self, name: str, why: str) -> UsageError:
        return UsageError(f"{files.relative_to_cwd(self.output_dir / name)} is damaged: {why}")

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.result.episode}: {self.result.headline}>"
