"""Run one piece of code in the sandbox: answer its requests, and enforce its limits."""

import dataclasses
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rpent_nb._util.arrays import Image
from rpent_nb.code_mode.readings import SHOW
from rpent_nb.env.clock import PausableClock
from rpent_nb.env.frame import CameraImages
from rpent_nb.errors import ToolError, UsageError
from rpent_nb.sandbox import wire, workspace
from rpent_nb.sandbox.messages import Done, GetImage, GetReading, MakeCall, Show
from rpent_nb.sandbox.process import Lost, SandboxProcess
from rpent_nb.tools.result import ToolResult
from rpent_nb.tools.robo import Read

_GRACE_S = 1.0  # How long code gets to stop by itself before its process is killed.
_DISK_CHECK_S = 0.2  # How often the workspace's size is checked.


class Halted(Exception):  # noqa: N818
    """Raised in place of making a call, to stop the code.

    Attributes:
        why: The result's `stopped_by`, or None if the code ended normally by calling `finish`.
    """

    def __init__(self, why: wire.Stop | None) -> None:
        self.why = why


Answer = Callable[[str, dict[str, Any]], ToolResult]
"""Makes a call for the code, given the tool's name and arguments, or raises `Halted`."""


@dataclass(frozen=True)
class Script:
    """A piece of code to run, as it is sent to the sandbox.

    Attributes:
        code: The source.
        name: The file name for tracebacks.
        is_program: Whether it runs in a fresh process, as opposed to the cells' namespace.
        limit_s: Its time limit in seconds. Time spent in `robo` calls does not count.
        tools: The methods of its `robo`, from `api_reference.for_sandbox`.
        instruction: Its `robo.instruction`.
        pyrua_robot: `Options.pyrua_robot`, which chooses the API of its `robo`.
    """

    code: str
    name: str
    is_program: bool
    limit_s: float
    tools: list[dict[str, Any]]
    instruction: str = ""
    pyrua_robot: str | None = None


@dataclass
class ExecutionOutcome:
    """How a piece of code ended.

    Attributes:
        done: The sandbox's report: the code's value or error.
        output: What the code printed.
        stopped_by: Why it was stopped, if it was.
        lost: Whether its process is no longer usable.
        detail: How the process died, if it did.
        shown: The images that it passed to `show`.
        cameras: The cameras that it passed to `robo.show`.
        duration_s: Its running time in seconds, without its calls.
    """

    done: Done = field(default_factory=Done)
    output: str = ""
    stopped_by: wire.Stop | None = None
    lost: bool = False
    detail: str = ""
    shown: list[Image] = field(default_factory=list)
    cameras: list[str] = field(default_factory=list)
    duration_s: float = 0.0


@dataclass
class Sandbox:
    """A sandbox process, its workspace, and the images that its code may still ask for."""

    process: SandboxProcess
    workspace: Path
    frames: list[CameraImages] = field(default_factory=list)


def _packed(array: NDArray[Any]) -> tuple[dict[str, Any], bytes]:
    return {"type": array.dtype.str, "shape": array.shape}, array.tobytes()


class CodeExecution:
    """One execution of a script in a sandbox.

    Args:
        sandbox: Where to run it.
        script: What to run.
        answer: Makes each `robo` call.
        read: Gives each reading of `robo`. That time counts as the code's own.
        halt: Returns whether the code must stop, because the run has ended.
        clock: A new clock, to time the code.
    """

    def __init__(
        self,
        sandbox: Sandbox,
        script: Script,
        answer: Answer,
        read: Read,
        halt: Callable[[], bool],
        clock: PausableClock,
    ) -> None:
        self._sandbox, self._script, self._answer = sandbox, script, answer
        self._read, self._halt, self._clock = read, halt, clock
        self._outcome = ExecutionOutcome()
        self._stop_requested_at: float | None = None
        self._disk_checked_at = time.monotonic()
        self._allowed_fullness = max(workspace.survey(sandbox.workspace).fullness, 1)

    def run(self) -> ExecutionOutcome:
        """Run the code to its end. If an interrupt propagates, the process is no longer usable."""
        process, outcome = self._sandbox.process, self._outcome
        process.freeze(False)
        try:
            process.send(dataclasses.asdict(self._script), b"", self._watch)
            while not isinstance((received := process.receive(self._watch))[0], Done):
                reply, data = self._serve(*received)
                left_s = self._script.limit_s - self._clock.elapsed_s
                process.send({**reply, "left_s": left_s}, data, self._watch)
            process.freeze(True)
            self._check_disk()
            outcome.done = received[0]
            outcome.stopped_by = outcome.stopped_by or outcome.done.stopped_by
            if self._stop_requested_at is not None and outcome.stopped_by is None:
                outcome.done = Done()  # It was stopped after `finish`, which is not an error.
            # Whatever took the memory may still be in the namespace.
            outcome.lost = outcome.stopped_by == "memory"
        except Lost as lost:
            process.kill()
            outcome.stopped_by = outcome.stopped_by or lost.why
            outcome.lost, outcome.detail = True, str(lost)
        outcome.output, outcome.duration_s = process.take_output(), self._clock.elapsed_s
        return outcome

    def _serve(self, message: object, data: bytes) -> tuple[Mapping[str, Any], bytes]:
        try:
            if self._stop_requested_at is None:
                match message:
                    case MakeCall():
                        return self._call(message), b""
                    case GetImage():
                        return self._image(message)
                    case GetReading():
                        return self._reading(message.query)
                    case Show() if len(data) == message.rows * message.cols * 3:
                        return self._show(message, data), b""
                raise Lost("crash", "it sent a malformed message")
        except Halted as halted:
            self._outcome.stopped_by, self._stop_requested_at = halted.why, time.monotonic()
        return {"stop": True}, b""

    def _call(self, message: MakeCall) -> dict[str, Any]:
        self._require_time()
        with self._clock.stopped():
            result = self._answer(message.tool, message.arguments)
        if message.tool == "finish" and not result.error:
            raise Halted(None)
        if result.error:
            return {"error": result.error}
        frames = self._sandbox.frames
        if isinstance(result.images, CameraImages):
            frames.append(result.images)
        return {"data": result.data, "call": len(frames) - 1, "cameras": list(result.images)}

    def _image(self, message: GetImage) -> tuple[dict[str, Any], bytes]:
        frames = self._sandbox.frames
        if not (0 <= message.call < len(frames) and message.camera in frames[message.call]):
            return {"error": "There is no such image."}, b""
        frame = frames[message.call]
        try:
            pixels = frame.depth(message.camera) if message.depth else frame[message.camera]
        except UsageError as error:  # A picture has no depth, and neither have some cameras.
            return {"error": str(error)}, b""
        return _packed(pixels)

    def _reading(self, query: dict[str, Any]) -> tuple[dict[str, Any], bytes]:
        self._require_time()
        if self._halt():
            raise Halted("interrupted")
        try:
            value = self._read(query)
        except ToolError as error:
            return {"error": str(error)}, b""
        if query["what"] == SHOW and value not in self._outcome.cameras:
            self._outcome.cameras.append(value)
        if isinstance(value, np.ndarray):
            return _packed(value)
        return ({}, value) if isinstance(value, bytes) else ({"value": value}, b"")

    def _require_time(self) -> None:
        if self._clock.elapsed_s >= self._script.limit_s:
            raise Halted("timeout")

    def _show(self, message: Show, data: bytes) -> dict[str, Any]:
        shown = self._outcome.shown
        if len(shown) == wire.MAX_SHOWN:
            return {"error": f"At most {wire.MAX_SHOWN} pictures can be shown at a time."}
        shown.append(np.frombuffer(data, np.uint8).reshape(message.rows, message.cols, 3))
        return {}

    def _watch(self) -> None:
        now = time.monotonic()
        if self._stop_requested_at is not None:
            if now > self._stop_requested_at + _GRACE_S:
                raise Lost("interrupted")
        elif self._halt():
            raise Lost("interrupted")
        elif self._clock.elapsed_s > self._script.limit_s + _GRACE_S:
            raise Lost("timeout")
        if now > self._disk_checked_at + _DISK_CHECK_S:
            self._check_disk()

    def _check_disk(self) -> None:
        # Code may run in a workspace that is too full already, so that it can delete files.
        if workspace.survey(self._sandbox.workspace).fullness > self._allowed_fullness:
            raise Lost("disk")
        self._disk_checked_at = time.monotonic()
