"""Read a run directory, whether its run ended, is still going or was killed."""

import functools
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from rpent_nb import files, registry
from rpent_nb.display import RichDisplay
from rpent_nb.errors import UsageError, describe
from rpent_nb.result import SCHEMA_VERSION, Result
from rpent_nb.robot import Floats, Image, Robot, Task
from rpent_nb.run_directory import ACTIONS, RESULT, ROW_TYPE, STATES, TRACE, TRANSCRIPT
from rpent_nb.stage import Frame, Stage
from rpent_nb.trace import Call, Trace
from rpent_nb.transcript import Message
from rpent_nb.validation import explain

_MAX_BYTES = 2**30


class SavedRun(RichDisplay):
    """A run directory as it was when it was opened. Nothing in it is changed.

    Images are drawn from the saved states; the first one loads the scene.

    Attributes:
        result: The contents of `result.json`.
    """

    def __init__(self, directory: Path, stage: Stage | None = None) -> None:
        self.output_dir, self._stage = directory, stage
        if not (directory / RESULT).is_file():
            raise UsageError(
                f"{files.shown(directory)} is not a run directory: it has no {RESULT}."
            )
        try:
            self.result = Result.model_validate({**self._json(RESULT), "output_dir": directory})
        except ValidationError as error:
            raise self._damaged(RESULT, explain(error)) from None

    @functools.cached_property
    def robot(self) -> Robot:
        """The robot that made the run."""
        return registry.robots.make(self.result.robot)

    @functools.cached_property
    def task(self) -> Task:
        """The run's task."""
        return self.robot.task(self.result.suite, self.result.task, self.result.seed)

    @functools.cached_property
    def trace(self) -> Trace:
        """The current branch, up to its last finished call."""
        lines = {}
        for text in files.read_text(self.output_dir / TRACE, _MAX_BYTES).split("\n"):
            try:
                line = json.loads(text)
                lines[line["id"]] = line
            except (ValueError, TypeError, KeyError):
                continue  # Torn by a kill. If the branch needs it after all, that shows below.
        calls, wanted = [], self.result.storage.head
        try:
            while wanted is not None:
                line = lines.pop(wanted)
                calls.append(Call.from_json(line, self._images(line["images"])))
                wanted = line["parent"]
        except (KeyError, TypeError) as error:
            raise self._damaged(TRACE, f"call {wanted} is missing or incomplete.") from error
        return Trace(reversed(calls))

    @functools.cached_property
    def transcript(self) -> list[Message]:
        """The prompts and the conversation of every run."""
        if not (self.output_dir / TRANSCRIPT).exists():
            return []
        try:
            return [Message.model_validate(item) for item in self._json(TRANSCRIPT)["messages"]]
        except (ValidationError, KeyError, TypeError) as error:
            raise self._damaged(TRANSCRIPT, describe(error)) from error

    @functools.cached_property
    def actions(self) -> Floats:
        """Every action on the current branch, the settling steps first."""
        storage = self.result.storage
        if not self.began:
            return np.empty((0, 0))
        try:
            actions: Floats = np.load(self.output_dir / ACTIONS, allow_pickle=False)
        except (OSError, ValueError, EOFError) as error:
            raise self._damaged(ACTIONS, describe(error)) from error
        count = storage.settling_steps + self.result.steps
        if actions.ndim != 2 or actions.shape[1] != storage.action_size or len(actions) < count:
            raise self._damaged(ACTIONS, f"{count} x {storage.action_size} numbers were expected.")
        if actions.dtype.kind != "f" or not np.isfinite(actions).all():
            raise self._damaged(ACTIONS, "it holds something other than finite numbers.")
        return actions[:count]  # A kill can leave it one call ahead of the result.

    @property
    def began(self) -> bool:
        """False if the process ended while the scene was still loading."""
        return self.result.storage.state_size > 0

    @property
    def last_row(self) -> int:
        """The recorded state that the branch ends in."""
        return self.trace[-1].state if self.trace else 0

    def state(self, row: int) -> Floats:
        """A recorded snapshot."""
        if row >= len(self._rows):
            raise self._damaged(STATES, f"state {row} is missing.")
        return self._rows[row, self.result.storage.action_size :]

    def stepped_actions(self) -> Floats:
        """The actions that are stored beside the branch's states."""
        self.state(self.last_row)
        return self._rows[self.trace.rows(), : self.result.storage.action_size]

    def frame(self, row: int, size: int) -> Frame:
        """The cameras' images of a recorded state."""
        cameras = self.result.storage.cameras
        return Frame(self.robot, self.task, self.state(row), row, cameras, size, self._stage)

    @functools.cached_property
    def _rows(self) -> Floats:
        if not self.began:
            raise UsageError(f"{files.shown(self.output_dir)} ended before its scene had loaded.")
        width = self.result.storage.action_size + self.result.storage.state_size
        try:
            numbers = np.fromfile(self.output_dir / STATES, ROW_TYPE)
        except OSError as error:
            raise self._damaged(STATES, describe(error)) from error
        return numbers[: len(numbers) // width * width].reshape(-1, width)

    def _images(self, shown: Mapping[str, Any] | None) -> Mapping[str, Image]:
        return self.frame(shown["state"], shown["size"]) if shown else {}

    def _json(self, name: str) -> dict[str, Any]:
        text = files.read_text(self.output_dir / name, _MAX_BYTES)
        return files.parse_versioned(text, files.shown(self.output_dir / name), SCHEMA_VERSION)

    def _damaged(self, name: str, why: str) -> UsageError:
        return UsageError(f"{files.shown(self.output_dir / name)} is damaged: {why}")

    def __repr__(self) -> str:
        return f"<SavedRun {self.result.episode}: {self.result.verdict}>"


def load(directory: str | os.PathLike[str]) -> SavedRun:
    """Open a run directory."""
    return SavedRun(Path(os.path.expanduser(directory)).absolute())
