"""Read a run directory, whether its run ended, is still going or was killed."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from rpent_nb._util import files
from rpent_nb._util.arrays import Floats
from rpent_nb.config.options import Options
from rpent_nb.env import ground_truth
from rpent_nb.env.cell_images import CellImages, read_shown
from rpent_nb.env.frame import CameraImages
from rpent_nb.env.image_sources import ImageSource, RedrawnImages, SceneHandle
from rpent_nb.env.interface import Edits, EnvSpec
from rpent_nb.env.perturbation import SensorNoise
from rpent_nb.env.registry import robot_registry
from rpent_nb.env.render_thread import RenderThread
from rpent_nb.env.robot import Robot, Task
from rpent_nb.env.task_lookup import find_task
from rpent_nb.errors import UsageError, format_error, pluralize
from rpent_nb.record.branches import Branches
from rpent_nb.record.call_tree import CallTree
from rpent_nb.record.frame_store import FrameStore
from rpent_nb.record.migration import V1RunFiles
from rpent_nb.record.result import format_folder
from rpent_nb.record.run_files import RunFiles, damage_error, read_stored_result
from rpent_nb.record.trace import Trace
from rpent_nb.record.transcript import Message
from rpent_nb.record.writer import (
    ACTIONS,
    FRAMES,
    IMAGES,
    ROW_TYPE,
    STATES,
)
from rpent_nb.tools.result import ImageMark
from rpent_nb.tools.schema import ToolSchema

_LABELS = TypeAdapter(dict[str, list[ImageMark]])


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
        stored = read_stored_result(directory)
        self._files = V1RunFiles(stored) if stored.schema_version == 1 else RunFiles(stored)
        self.result = self._files.result()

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

        return self._files.tree(images_of)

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
        """The prompts and the conversation of every run. Losing its end draws a warning."""
        messages, is_whole = self._files.messages()
        if not is_whole:
            why = f"it is cut after {pluralize(len(messages), 'message')}."
            warnings.warn(str(self._damaged(self._files.transcript_name, why)), stacklevel=3)
        return messages

    @functools.cached_property
    def tools(self) -> list[ToolSchema]:
        """The schema of each tool that was offered or called. `Message.tools` indexes this list.

        It is empty for a version 1 directory.
        """
        return self._files.tools()

    @functools.cached_property
    def spec(self) -> EnvSpec | None:
        """The robot's action size, control rate, cameras and arms.

        It is None for a version 1 directory, and if the episode never began.
        """
        return self._files.spec() if self.began else None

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
        count = storage.settling_steps + (0 if storage.actions_outdated else self.result.steps)
        if actions.ndim != 2 or actions.shape[1] != storage.action_size or len(actions) < count:
            raise self._damaged(ACTIONS, f"{count} x {storage.action_size} numbers were expected.")
        if actions.dtype.kind != "f" or not np.isfinite(actions).all():
            raise self._damaged(ACTIONS, "it holds something other than finite numbers.")
        if storage.actions_outdated:
            return np.concatenate([actions[:count], self.stepped_actions()])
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
        edits: list[Edits] = [self.result.storage.start.model_edits] * len(self._rows)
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
        noise = None
        if self.result.perturb:
            noise = SensorNoise.of(self.result.perturbation, self._state(row))
        return CameraImages(source, row, storage.cameras, size, noise=noise)

    @functools.cached_property
    def _frames(self) -> FrameStore:
        folder = self.output_dir / FRAMES
        return FrameStore(lambda: folder, self.result.storage.cameras)

    def _images(self, line: dict[str, Any], edits_by_state: dict[int, Edits]) -> CameraImages:
        stored = line["images"]
        # A cell's images show the state after its calls, which is later than its own `state`.
        known = line["model_edits"] if stored["state"] else self.result.storage.start.model_edits
        edits = edits_by_state.get(stored["state"], known)
        frame = self._frame(stored["state"], stored["size"], edits)
        if shown := tuple(camera for camera in frame if camera in stored.get("cameras", ())):
            frame = replace(frame, cameras=shown)
        if tags := stored.get("tags"):
            frame = replace(frame, cameras=shown, labels=_LABELS.validate_python(tags))
        if not stored.get("pictures"):
            return frame
        pictures = read_shown(self.output_dir / IMAGES, line["id"], stored["pictures"])
        return CellImages.of(frame if stored["cameras"] else replace(frame, cameras=()), pictures)

    def _damaged(self, name: str, why: str) -> UsageError:
        return damage_error(self.output_dir / name, why)

    def __repr__(self) -> str:
        result, folder = self.result, format_folder(self.output_dir)
        return f"<{type(self).__name__} {result.episode}: {result.headline}, {folder}>"
